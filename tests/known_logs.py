"""Logs drawn from small decision processes whose true values are known."""

from dataclasses import dataclass

import numpy as np
import polars as pl


@dataclass
class Process:
    moves: np.ndarray  # [states, actions, states + 1]. The last outcome terminates.
    rewards: np.ndarray  # [states, actions]
    behaviour: np.ndarray
    target: np.ndarray
    starts: np.ndarray

    @classmethod
    def random(cls, seed=0, states=6, ending=0.15):
        random = np.random.default_rng(seed)
        ends = ending * random.uniform(0.3, 1.7, (states, 2, 1))
        moves = np.concatenate(
            [(1 - ends) * random.dirichlet(np.ones(states), (states, 2)), ends], 2
        )
        first = random.uniform(0.3, 0.7, states), random.uniform(0.1, 0.9, states)
        behaviour, target = (np.column_stack([chance, 1 - chance]) for chance in first)
        starts = random.dirichlet(np.ones(states))
        return cls(moves, random.normal(1, 1, (states, 2)), behaviour, target, starts)

    def values(self, discount, on_policy=False):
        policy = self.behaviour if on_policy else self.target
        moves = np.einsum("sa,san->sn", policy, self.moves[..., :-1])
        rewards = (policy * self.rewards).sum(axis=1)
        return np.linalg.solve(np.eye(len(moves)) - discount * moves, rewards)

    def value(self, discount, on_policy=False):
        return self.starts @ self.values(discount, on_policy)

    def log(self, seed, episodes, limit=10_000, on_policy=False, with_next=False):
        """`limit` is a time limit, or one for each episode. Episodes come interleaved."""
        random, states = np.random.default_rng(seed), len(self.starts)
        episode, limit = np.arange(episodes), np.broadcast_to(limit, episodes)
        state, steps = random.choice(states, episodes, p=self.starts), []
        thresholds = self.moves.cumsum(axis=2)[..., :-1]
        while len(episode):
            action = (random.random(len(state)) > self.behaviour[state, 0]).astype(int)
            following = (random.random((len(state), 1)) > thresholds[state, action]).sum(axis=1)
            steps.append((episode, np.full(len(state), len(steps)), state, action, following))
            goes_on = (following < states) & (len(steps) < limit[episode])
            episode, state = episode[goes_on], following[goes_on]
        episode, step, state, action, following = map(np.concatenate, zip(*steps, strict=True))
        names = pl.Series([*(f"s{index}" for index in range(states)), None])
        columns = {
            "episode": episode,
            "step": step,
            "state": names.gather(state),
            "action": action,
            "reward": self.rewards[state, action] + random.normal(0, 0.5, len(state)),
            "terminated": following == states,
        }
        if not on_policy:
            columns["behaviour_prob"] = self.behaviour[state, action]
            columns["target_prob"] = self.target[state, action]
        if with_next:
            columns["next_state"] = names.gather(following)
        return pl.DataFrame(columns)


def drifting_log(seed, episodes, steps, features=3, discount=0.9):
    """Return an off-policy log of numbers that decay and are pushed, and the target's value.

    The reward is the features' sum. The target pushes them up with chance 0.7, and the behaviour
    with 0.5. Each step terminates with chance 0.05, and `steps` is the time limit.
    """
    random = np.random.default_rng(seed)
    x, episode, parts = random.normal(1, 1, (episodes, features)), np.arange(episodes), []
    for _ in range(steps):
        up, ended = random.random(len(x)) < 0.5, random.random(len(x)) < 0.05
        parts.append((episode, x, up, ended))
        x = 0.8 * x + np.where(up, 0.2, -0.2)[:, None] + random.normal(0, 0.3, x.shape)
        x, episode = x[~ended], episode[~ended]
    episode, x, up, ended = map(np.concatenate, zip(*parts, strict=True))
    columns = {"episode": episode, **{f"x{index}": x[:, index] for index in range(features)}}
    columns |= {"reward": x.sum(axis=1), "terminated": ended}
    columns |= {"behaviour_prob": np.full(len(x), 0.5), "target_prob": np.where(up, 0.7, 0.3)}
    survives, push = 0.95 * discount, 0.2 * (0.7 - 0.3)
    slope = 1 / (1 - 0.8 * survives)
    return pl.DataFrame(columns), features * slope * (1 + survives * push / (1 - survives))
