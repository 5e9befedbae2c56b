"""QRC on MinAtar's Breakout with a convolutional PyTorch network, on a GPU if there is one."""

import sys

from torch import nn

import biconjugate as bc


class Screens(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(4, 16, 3), nn.ReLU(), nn.Flatten(), nn.Linear(16 * 8 * 8, 128), nn.ReLU()
        )

    def forward(self, screens):  # [batch, 10, 10, 4], as in the observation space.
        return self.layers(screens.permute(0, 3, 1, 2))


if __name__ == "__main__":
    agent = bc.Agent("qrc", "MinAtar/Breakout-v0", network=Screens(), preset="thesis")
    agent.learn(int(sys.argv[1]) if sys.argv[1:] else 100_000, progress=True)
    print(f"Greedy return: {agent.evaluate(100).mean():.2f}. Random actions earn about 0.5.")
