"""QRC on CartPole with your own PyTorch network: python examples/torch_qrc.py [STEPS]

Needs the torch extra.
"""

import sys

import gymnasium
import numpy as np
import torch
from torch import nn

from biconjugate.integrations.torch import h_penalty, qrc_loss

DISCOUNT, EPSILON, BATCH_SIZE, BUFFER_SIZE = 0.99, 0.1, 32, 4000


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.torso = nn.Sequential(nn.Linear(4, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU())
        self.q = nn.Linear(64, 2)
        self.h = nn.Linear(64, 2, bias=False)
        nn.init.zeros_(self.h.weight)

    def forward(self, observation):
        features = self.torso(torch.as_tensor(observation))
        return self.q(features), self.h(features.detach())  # h must not train the features.


def loss(network, observation, action, reward, discount, next_observation):
    q, h = network(observation)
    next_q, _ = network(next_observation)  # Unlike DQN's, this pass keeps its gradient.
    losses = qrc_loss(q, h, action, reward, discount, next_q)
    return losses.mean() + h_penalty(network.h.parameters())


def train(steps, seed=0):
    """Return the return of each training episode."""
    environment, random = gymnasium.make("CartPole-v1"), np.random.default_rng(seed)
    torch.manual_seed(seed)
    network = Network()
    optimizer = torch.optim.Adam(network.parameters(), 2**-9, fused=True)
    replay, returns = [], [0.0]
    observation, _ = environment.reset(seed=seed)
    for _ in range(steps):
        explore = random.random() < EPSILON
        with torch.no_grad():
            action = int(random.integers(2) if explore else network(observation)[0].argmax())
        after, reward, terminated, truncated, _ = environment.step(action)
        # Only termination ends the bootstrap. A time limit does not.
        replay.append((observation, action, reward, DISCOUNT * (not terminated), after))
        del replay[:-BUFFER_SIZE]
        observation = after
        returns[-1] += reward
        if terminated or truncated:
            observation, _ = environment.reset()
            returns.append(0.0)
        if len(replay) > BATCH_SIZE:
            rows = [replay[i] for i in random.integers(len(replay), size=BATCH_SIZE)]
            optimizer.zero_grad()
            loss(network, *[np.array(column) for column in zip(*rows, strict=True)]).backward()
            optimizer.step()
    return returns[:-1]


if __name__ == "__main__":
    torch.set_num_threads(1)  # More only slow a network this small.
    returns = train(int(sys.argv[1]) if len(sys.argv) > 1 else 20_000)
    print(f"Mean return of the first 10 episodes: {np.mean(returns[:10]):.0f}")
    print(f"Mean return of the last 10 episodes: {np.mean(returns[-10:]):.0f}")
