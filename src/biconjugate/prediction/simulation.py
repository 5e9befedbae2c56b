"""Whole runs of a linear learner on a finite problem, in compiled code."""

import math
from typing import NamedTuple

import numpy as np

from biconjugate.exact.problem import Problem
from biconjugate.foundation.compilation import inline
from biconjugate.foundation.streams import ENVIRONMENT, next_bits, seed_stream
from biconjugate.prediction import linear
from biconjugate.prediction.linear import Method, State

MEASURE_EVERY = 10  # The error is taken after updates 1, 11, 21, …
MAX_POINTS = 500  # Longer runs keep only some of those errors in their curves.
DIVERGED = 1e30  # An error beyond this counts as infinite. Curves are single precision.
DIAGNOSTICS = ("h", "h_norm", "weight_norm")

# Metric: its label, the objective that it measures, and whether it is that objective's root.
METRICS = {
    "rmspbe": ("RMSPBE", {"dual": "features"}, True),
    "rmsbe": ("RMSBE", {"dual": "all"}, True),
    "rmsve": ("RMSVE", {"error": "value"}, True),
    "msve": ("MSVE", {"error": "value"}, False),
}

# Draws are whole numbers of this many bits, which is quicker than converting floats to indices.
_DRAW_BITS = 40

# Where a batch of runs has got to, so that it can return to Python and go on.
RUN, STEP, POSITION = range(3)


class Simulator(NamedTuple):
    """A problem as flat arrays. One more state, with no features, stands for an ending.

    Its outcomes are the starts, so that starting an episode is a draw like any other.
    """

    first_outcome: np.ndarray  # [states + 2]
    keep: np.ndarray  # Walker's alias tables: the chance to keep an outcome drawn evenly,
    alias: np.ndarray  # and the outcome that replaces it otherwise.
    next_state: np.ndarray
    reward: np.ndarray
    discount: np.ndarray
    ratio: np.ndarray
    indices: np.ndarray  # A row for each state: its active features, padded with zeros.
    values: np.ndarray
    initial_weights: np.ndarray
    weighting: np.ndarray
    slopes: np.ndarray  # The metric is ‖targets − slopes @ weights‖², or its root.
    targets: np.ndarray
    is_root: int


class Record(NamedTuple):
    totals: np.ndarray  # [runs, 2]: sums of the error over the whole run and its last quarter.
    curves: np.ndarray  # [curves, runs, points]
    stride: int  # Errors per point of a curve.
    final_from: int  # The first error of the last quarter.


def simulator_of(problem: Problem, metric: str, reward_scale: float) -> Simulator:
    table, states = problem.experience, problem.process.states
    starts = np.flatnonzero(problem.process.start)
    first = np.searchsorted(table.state, np.arange(states + 1))
    first = np.append(first, len(table.state) + len(starts))
    chances = np.append(table.probability, problem.process.start[starts])

    features = np.vstack([problem.features, np.zeros_like(problem.initial_weights)])
    width = max(int(np.count_nonzero(features, axis=1).max()), 1)
    indices = np.argsort(features == 0, axis=1, kind="stable")[:, :width]

    _, choices, is_root = METRICS[metric]
    slopes, targets = problem.objective(**choices).as_distance()
    return Simulator(
        first.astype(np.uint64),
        *_alias_tables(first, chances),
        np.append(table.next_state, starts).astype(np.uint64),
        table.reward * reward_scale,
        np.array(table.discount),
        problem.ratios,
        indices.astype(np.uint32),
        np.take_along_axis(features, indices, axis=1),
        problem.initial_weights,
        problem.weighting / problem.weighting.sum(),
        slopes,
        targets * reward_scale,
        int(is_root),
    )


def _alias_tables(first: np.ndarray, chances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    counts = np.diff(first)
    keep = (chances * np.repeat(counts, counts)).tolist()
    alias = list(range(len(keep)))
    for begin, count in zip(first.tolist(), counts.tolist(), strict=False):
        rare = [outcome for outcome in range(begin, begin + count) if keep[outcome] < 1]
        common = [outcome for outcome in range(begin, begin + count) if keep[outcome] >= 1]
        while rare and common:
            outcome = rare.pop()
            alias[outcome] = common[-1]
            keep[common[-1]] -= 1 - keep[outcome]
            if keep[common[-1]] < 1:
                rare.append(common.pop())
    return np.rint(np.array(keep) * 2**_DRAW_BITS).astype(np.uint64), np.array(
        alias, dtype=np.uint64
    )


@inline
def advance(
    method: Method,
    memory: np.ndarray,
    simulator: Simulator,
    stream: np.ndarray,
    seeds: np.ndarray,
    steps: int,
    record: Record,
    cursor: np.ndarray,
    budget: int,
) -> None:
    """Go on through the runs for `budget` steps."""
    state = linear.state_of(memory, len(simulator.initial_weights))
    ending = np.uint64(len(simulator.weighting))
    run, step, position = cursor[RUN], cursor[STEP], np.uint64(cursor[POSITION])
    while run < len(seeds) and budget > 0:
        if step == 0:
            _reset(memory, state, simulator.initial_weights)
            seed_stream(stream, seeds[run], ENVIRONMENT)
            position = ending
        # Go as far as the next measurement.
        count = min(-step % MEASURE_EVERY + 1, steps - step)
        visited = position
        for _ in range(count):
            if position == ending:
                position = simulator.next_state[_draw(simulator, stream, ending)]
            outcome = _draw(simulator, stream, position)
            visited, position = position, simulator.next_state[outcome]
            linear.step(
                method,
                state,
                _features(simulator, visited),
                simulator.reward[outcome],
                simulator.discount[outcome],
                _features(simulator, position),
                simulator.ratio[outcome],
            )
        step, budget = step + count, budget - count
        error = _error(simulator, state.weights)
        if not error < DIVERGED:
            record.totals[run, 0] = record.totals[run, 1] = math.nan
            step = steps
        elif step % MEASURE_EVERY == 1:
            _note(record, run, step // MEASURE_EVERY, error, simulator, state, visited)
        if step == steps:
            run, step = run + 1, 0
    cursor[RUN], cursor[STEP], cursor[POSITION] = run, step, position


@inline
def _reset(memory: np.ndarray, state: State, initial_weights: np.ndarray) -> None:
    for index in range(len(memory)):
        memory[index] = 0.0
    for index in range(len(initial_weights)):
        state.weights[index] = initial_weights[index]
    state.scalars[linear.SCALE] = 1.0


@inline
def _draw(simulator: Simulator, stream: np.ndarray, position: np.uint64) -> np.uint64:
    first = simulator.first_outcome[position]
    count = simulator.first_outcome[position + np.uint64(1)] - first
    spot = (next_bits(stream) >> np.uint64(64 - _DRAW_BITS)) * count
    outcome, fraction = first + (spot >> np.uint64(_DRAW_BITS)), spot & np.uint64(2**_DRAW_BITS - 1)
    replacement = simulator.alias[outcome]
    return outcome if fraction < simulator.keep[outcome] else replacement


@inline
def _features(simulator: Simulator, position: np.uint64) -> linear.Features:
    return simulator.indices[position], simulator.values[position]


@inline
def _error(simulator: Simulator, weights: np.ndarray) -> float:
    total = 0.0
    for row in range(len(simulator.targets)):
        residual = simulator.targets[row]
        for column in range(np.uint64(row), np.uint64(len(weights))):  # It is upper triangular.
            residual -= simulator.slopes[row, column] * weights[column]
        total += residual * residual
    return math.sqrt(total) if simulator.is_root else total


@inline
def _note(
    record: Record,
    run: int,
    measurement: int,
    error: float,
    simulator: Simulator,
    state: State,
    visited: np.uint64,
) -> None:
    record.totals[run, 0] += error
    if measurement >= record.final_from:
        record.totals[run, 1] += error
    point = np.uint64(measurement) // np.uint64(record.stride)
    if point * np.uint64(record.stride) != np.uint64(measurement):
        return
    record.curves[0, run, point] = error
    if len(record.curves) > 1:
        square = 0.0
        for position in range(len(simulator.weighting)):
            h = linear.expected_error(state, _features(simulator, np.uint64(position)))
            square += simulator.weighting[position] * h * h
        record.curves[1, run, point] = linear.expected_error(state, _features(simulator, visited))
        record.curves[2, run, point] = math.sqrt(square)
        record.curves[3, run, point] = math.sqrt(linear.dot(state.weights, None, state.weights))
