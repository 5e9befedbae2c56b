"""The tasks on which the defaults are measured, and wrappers that change their units."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces, wrappers


@dataclass(frozen=True)
class Task:
    env: str | Callable[[], gymnasium.Env]
    steps: int = 100_000
    target: float | None = None
    episodes: int = 20
    max_steps: int | None = None  # For evaluating where the environment has no time limit.
    reward_unit: float = 1.0  # Returns are divided by this, to be comparable.


class NoisyRewards(gymnasium.RewardWrapper):
    """Adds Gaussian noise with three times the size of CartPole's reward."""

    def reward(self, reward: Any) -> float:
        return reward + 3 * self.np_random.normal()


def noisy_cartpole() -> gymnasium.Env:
    return NoisyRewards(gymnasium.make("CartPole-v1"))


def pendulum_with_many_actions() -> gymnasium.Env:
    return wrappers.DiscretizeAction(gymnasium.make("Pendulum-v1"), bins=41)


class PaidAtTheGoal(gymnasium.Wrapper):
    def step(self, action: Any) -> Any:
        observation, _, terminated, truncated, info = self.env.step(action)
        return observation, float(terminated), terminated, truncated, info


def sparse_mountain_car() -> gymnasium.Env:
    return PaidAtTheGoal(gymnasium.make("MountainCar-v0"))


def with_rewards_times(name: str, unit: float) -> gymnasium.Env:
    return wrappers.TransformReward(gymnasium.make(name), lambda reward: unit * reward)


def with_other_observation_units(name: str) -> gymnasium.Env:
    """Scale the entries by 0.001 to 1,000, and shift each by ten of its old units."""
    env = gymnasium.make(name)
    shape = env.observation_space.shape
    scale = np.geomspace(1000, 0.001, shape[0], dtype=np.float32)
    space = spaces.Box(-np.inf, np.inf, shape, np.float32)
    return wrappers.TransformObservation(env, lambda seen: scale * (seen + 10), space)


TARGETS = {
    "CartPole-v1": Task("CartPole-v1", target=475),
    "Acrobot-v1": Task("Acrobot-v1", target=-100),
    "MountainCar-v0": Task("MountainCar-v0", target=-120),
    "LunarLander-v3": Task("LunarLander-v3", 200_000, target=200),
    "CliffWalking-v1": Task("CliffWalking-v1", target=-17, max_steps=200),
}

HELD_OUT = {
    "Taxi-v4": Task("Taxi-v4", episodes=100),
    "FrozenLake-v1": Task("FrozenLake-v1", episodes=500),
    "FrozenLake8x8-v1": Task("FrozenLake8x8-v1", episodes=200),
    "Blackjack-v1": Task("Blackjack-v1", 50_000, episodes=10_000),
    "Pendulum, 41 actions": Task(pendulum_with_many_actions, 50_000),
    "CartPole, noisy rewards": Task(noisy_cartpole),
    "MinAtar/SpaceInvaders-v1": Task("MinAtar/SpaceInvaders-v1", max_steps=5000),
}


def _in_other_units(name: str, target: float) -> dict[str, Task]:
    changed = {
        f"{name}, rewards × {unit:g}": Task(
            partial(with_rewards_times, name, unit), target=target, reward_unit=unit
        )
        for unit in (0.001, 1000)
    }
    moved = Task(partial(with_other_observation_units, name), target=target)
    return {name: TARGETS[name], **changed, f"{name}, observations moved": moved}


UNITS = _in_other_units("CartPole-v1", 475) | _in_other_units("MountainCar-v0", -120)
_SPARSE = {"MountainCar, sparse": Task(sparse_mountain_car, target=0.95)}
TASKS = TARGETS | HELD_OUT | UNITS | _SPARSE
ABLATED = ("CartPole-v1", "MountainCar-v0", *_SPARSE, "LunarLander-v3", "FrozenLake8x8-v1")
