"""Choosing an action from one state's values, in which −∞ marks a masked action."""

import math
from typing import NamedTuple

import numpy as np

from biconjugate.control.replay import HEAD, Replay, previous_slot
from biconjugate.environments.port import ACTION, EXPLORATORY
from biconjugate.foundation.compilation import inline
from biconjugate.foundation.streams import below, uniform

# Entries of `held`: steps left to repeat the last action, random actions begun, and their steps.
_LEFT, _BEGUN, _STEPS = range(3)


class Schedule(NamedTuple):
    """ε is 1 while warming up, then moves linearly from `start` to `end`."""

    warmup_steps: int
    start: float
    end: float
    steps: int
    temperature: float  # Above zero, a softmax replaces ε-greedy after the warm-up.
    persistence: int  # The most steps for which a random action is held.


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
    held: np.ndarray,
) -> None:
    """Choose an action. While `held` counts down, it is the last one again, if that is allowed."""
    last = choice[ACTION]
    greedy(choice, values)
    top, learned = values[choice[ACTION]], steps[0] - schedule.warmup_steps
    if learned >= 0 and schedule.temperature > 0:
        _draw_softmax(choice, values, top, schedule.temperature, stream)
    elif held[_LEFT] > 0 and values[last] != -math.inf:
        choice[ACTION] = last
        held[_LEFT] -= 1
        held[_STEPS] += 1
    else:
        epsilon = 1.0 if learned < 0 else schedule.end
        if 0 <= learned < schedule.steps:
            epsilon = schedule.start + (schedule.end - schedule.start) * learned / schedule.steps
        if schedule.persistence > 1:
            # Begin fewer, so that ε is still the share of steps that are random.
            epsilon /= epsilon + (1 - epsilon) * (held[_STEPS] + 1) / (held[_BEGUN] + 1)
        is_random, candidates = uniform(stream) < epsilon, 0
        for action in range(len(values)):
            if values[action] == top or (is_random and values[action] != -math.inf):
                candidates += 1
                if candidates == 1 or below(stream, candidates) == 0:  # A reservoir of one.
                    choice[ACTION] = action
        held[_LEFT] = 0
        if is_random and schedule.persistence > 1:
            # It lasts n steps or more with chance 1/n, which covers every time scale.
            held[_LEFT] = int(min(1 / (1 - uniform(stream)), schedule.persistence)) - 1
            held[_BEGUN] += 1
            held[_STEPS] += 1
    choice[EXPLORATORY] = values[choice[ACTION]] < top


@inline
def release_if_stuck(held: np.ndarray, replay: Replay, episode_steps: np.ndarray) -> None:
    """Let go of a held action in a new episode, or when it has changed nothing, as at a wall."""
    if held[_LEFT] > 0:
        records, now, before = replay.records, replay.cursor[HEAD], previous_slot(replay)
        moved = (
            _differ(records.numbers, now, before)
            or _differ(records.cells, now, before)
            or _differ(records.categories, now, before)
        )
        if episode_steps[0] == 0 or not moved:
            held[_LEFT] = 0


@inline
def _differ(rows: np.ndarray, one: int, other: int) -> bool:
    differ = False
    for index in range(rows.shape[1]):
        differ |= rows[one, index] != rows[other, index]
    return differ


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
