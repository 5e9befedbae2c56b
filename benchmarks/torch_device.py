"""When a GPU pays: a QRC step with compiled layers, and with the same network in PyTorch."""

from functools import partial

import gymnasium
import numpy as np
import torch
from timing import least_seconds
from torch import nn

import biconjugate as bc


class Screens(gymnasium.Env):
    """Random pixels that cost nothing to make, so that only the agent is timed."""

    action_space = gymnasium.spaces.Discrete(4)

    def __init__(self, side):
        self.observation_space = gymnasium.spaces.Box(0, 255, (4, side, side), np.uint8, seed=0)
        self.screens = [self.observation_space.sample() for _ in range(100)]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.screens[0], {}

    def step(self, action):
        return self.screens[self.np_random.integers(100)], float(action == 0), False, False, {}


def convolutions(side, filters, kernel_size, stride):
    """Return an environment, and one network both as settings and as a module."""
    layers = []
    for before, after in zip([4, *filters], filters, strict=False):
        layers += [nn.Conv2d(before, after, kernel_size, stride), nn.ReLU()]
    module = nn.Sequential(*layers, nn.Flatten(), nn.LazyLinear(128), nn.ReLU())
    module(torch.zeros(1, 4, side, side))
    settings = {"convolutions": filters, "kernel_size": kernel_size, "stride": stride}
    return partial(Screens, side), settings | {"hidden": [128], "channel_axis": "first"}, module


def main():
    mlp = nn.Sequential(nn.Linear(4, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU())
    cases = {
        "64×64 MLP": ("CartPole-v1", {"hidden": [64, 64]}, mlp, 500),
        "10×10 screens, 16 filters": (*convolutions(10, [16], 3, 1), 200),
        "84×84 screens, 32, 64 and 64 filters": (*convolutions(84, [32, 64, 64], 4, 2), 30),
    }
    torch.set_num_threads(1)
    print("| Network | Compiled | PyTorch, one core | PyTorch, GPU |\n|---|---|---|---|")
    for name, (env, settings, module, steps) in cases.items():
        forms = [settings, *({"network": module, "device": device} for device in ("cpu", "cuda"))]
        agents = [bc.Agent("qrc", env, preset="thesis", **form).learn(50) for form in forms]
        costs = least_seconds(*(partial(agent.learn, steps) for agent in agents), rounds=5)
        print(f"| {name} |", *(f"{cost / steps * 1e6:,.0f} µs |" for cost in costs), flush=True)


if __name__ == "__main__":
    main()
