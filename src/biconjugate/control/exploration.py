"""Choosing an action from one state's values, in which −∞ marks a masked action."""

import math
from typing import NamedTuple

import numpy as np

from biconjugate.environments.port import ACTION, EXPLORATORY
from biconjugate.foundation.compilation import inline
from biconjugate.foundation.streams import below, uniform


class Schedule(NamedTuple):
    """ε is 1 while warming up, then moves linearly from `start` to `end`."""

    warmup_steps: int
    start: float
    end: float
    steps: int
    temperature: float  # Above zero, a softmax replaces ε-greedy after the warm-up.


@inline
def greedy(choice: np.ndarray, values: np.ndarray) -> None:
    """Take the first best action, so that a trained agent is a function of its observation."""
    best = 0
    for action in range(1, len(values)):
        if values[action] > values[best]:
            best = action
    choice[ACTION] = best


@inline
def explore(
    choice: np.ndarray,
    values: np.ndarray,
    schedule: Schedule,
    steps: np.ndarray,
    stream: np.ndarray,
) -> None:
    greedy(choice, values)
    top, learned = values[choice[ACTION]], steps[0] - schedule.warmup_steps
    if learned >= 0 and schedule.temperature > 0:
        _draw_softmax(choice, values, top, schedule.temperature, stream)
    else:
        epsilon = 1.0 if learned < 0 else schedule.end
        if 0 <= learned < schedule.steps:
            epsilon = schedule.start + (schedule.end - schedule.start) * learned / schedule.steps
        is_random, candidates = uniform(stream) < epsilon, 0
        for action in range(len(values)):
            if values[action] == top or (is_random and values[action] != -math.inf):
                candidates += 1
                if candidates == 1 or below(stream, candidates) == 0:  # A reservoir of one.
                    choice[ACTION] = action
    choice[EXPLORATORY] = values[choice[ACTION]] < top


@inline
def _draw_softmax(
    choice: np.ndarray, values: np.ndarray, top: float, temperature: float, stream: np.ndarray
) -> None:
    total = 0.0
    for action in range(len(values)):
        weight = math.exp((values[action] - top) / temperature)
        total += weight
        if uniform(stream) * total < weight:
            choice[ACTION] = action
