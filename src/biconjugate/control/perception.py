"""From an environment's observation to stored bytes, and from those to the network's input.

Scaling happens on the way out of storage, so replay never holds a stale scale.
"""

import math
from typing import NamedTuple

import numpy as np

from biconjugate.environments.observations import Encoding
from biconjugate.environments.port import HAS_MASK, Port
from biconjugate.foundation.compilation import inline
from biconjugate.foundation.program import Program
from biconjugate.networks.arrays import LANES, padded, staggered, zeros
from biconjugate.networks.simd import keep_rolled, load, store, where_less, zero_block

# A feature that has hardly varied yet would otherwise enter the network as an enormous number.
STANDARD_LIMIT = 10.0


class BadFeedback(Exception):
    """What is in the port cannot be used. The caller looks there for the cause."""


class Records(NamedTuple):
    """Observations at rest, one to a row."""

    numbers: np.ndarray
    cells: np.ndarray
    categories: np.ndarray  # The index of each one among the network's inputs.
    forbidden: np.ndarray  # Nonzero where an action is masked.
    any_forbidden: np.ndarray  # One flag, so that tasks without masks never touch them.

    @classmethod
    def allocate(cls, encoding: Encoding, actions: int, rows: int) -> Records:
        def with_slack(width: int, kind: type) -> np.ndarray:
            # Rows are read a whole vector at a time, which runs past the end of the last.
            return np.zeros(rows * width + LANES, kind)[: rows * width].reshape(rows, width)

        return cls(
            with_slack(encoding.numbers, np.float32),
            with_slack(encoding.cells, np.uint8),
            np.zeros((rows, encoding.categories), np.uint32),
            np.zeros((rows, actions), np.uint8),
            np.zeros(1, np.uint8),
        )


class Bounds(NamedTuple):
    low: np.ndarray
    high: np.ndarray
    first_inputs: np.ndarray  # Where each category's one-hot run starts.
    numbers: int


class Perception:
    def __init__(self, encoding: Encoding, standardise: bool) -> None:
        self.encoding, self.standardises = encoding, standardise and encoding.numbers > 0
        numbers, plain = encoding.numbers, encoding.numbers + encoding.cells
        first_inputs = (plain + np.cumsum(encoding.choices) - encoding.choices).astype(np.int64)
        self.bounds = Bounds(encoding.low, encoding.high, first_inputs, numbers)
        # An input is (stored − shift) × scale. Rows: shift, scale.
        self.number_scaling = zeros(2, padded(numbers))
        self.number_scaling[1, :numbers] = 1
        low, high = encoding.low[numbers:plain], encoding.high[numbers:plain]
        self.cell_scaling = zeros(2, padded(encoding.cells))
        self.cell_scaling[:, : encoding.cells] = low, 1 / np.maximum(high - low, 1)
        self._moments = np.zeros((3, numbers))  # Count, mean and summed squared deviation.

    def state(self) -> dict[str, np.ndarray]:
        if not self.standardises:
            return {}
        scaling = self.number_scaling[:, : self.encoding.numbers]
        return {"observations.moments": self._moments, "observations.scaling": scaling}

    def add_tracking(self, program: Program, port: Port) -> None:
        """Let the observation in `port` move the running statistics."""
        if self.standardises:
            program.add(_track, self._moments, self.number_scaling, port.observation)

    def add_inputs(self, program: Program, records: Records, rows: np.ndarray) -> np.ndarray:
        """Return the network's input for some rows of `records`."""
        encoding, unlimited = self.encoding, np.float32(math.inf)
        # Each kind writes whole vectors, over the start of the next kind and past the last.
        overrun = LANES if encoding.numbers and encoding.cells else 0
        inputs = staggered(len(rows), encoding.inputs + overrun)[:, : padded(encoding.inputs)]
        if encoding.numbers:
            limit = np.float32(STANDARD_LIMIT) if self.standardises else unlimited
            program.add(_read_scaled, inputs, records.numbers, rows, self.number_scaling, limit)
        if encoding.cells:
            after_numbers = inputs[:, encoding.numbers :]
            program.add(
                _read_scaled, after_numbers, records.cells, rows, self.cell_scaling, unlimited
            )
        if encoding.categories:
            start = encoding.numbers + encoding.cells
            program.add(_read_categories, inputs, records.categories, rows, start)
        return inputs


@inline
def check_observation(port: Port, bounds: Bounds) -> None:
    fits = True
    for index in range(len(port.observation)):
        value = port.observation[index]
        fits &= (bounds.low[index] <= value) & (value <= bounds.high[index])
        fits &= (index < bounds.numbers) | (value == np.floor(value))
    if not fits:
        raise BadFeedback


@inline
def write_record(records: Records, row: int, port: Port, bounds: Bounds) -> None:
    """Store the checked observation and the mask that are in `port`."""
    observation, plain = port.observation, bounds.numbers + records.cells.shape[1]
    for index in range(bounds.numbers):
        records.numbers[row, index] = observation[index]
    for index in range(records.cells.shape[1]):
        records.cells[row, index] = observation[bounds.numbers + index]
    for index in range(records.categories.shape[1]):
        choice = observation[plain + index] - bounds.low[plain + index]
        records.categories[row, index] = bounds.first_inputs[index] + int(choice)
    if port.feedback[HAS_MASK]:
        records.any_forbidden[0] = 1
    if records.any_forbidden[0]:
        for action in range(len(port.mask)):
            records.forbidden[row, action] = port.feedback[HAS_MASK] and not port.mask[action]


@inline
def forbid(values: np.ndarray, records: Records, rows: np.ndarray) -> None:
    """Set the [action, sample] values of masked actions to −∞."""
    if records.any_forbidden[0]:
        for sample in range(len(rows)):
            for action in range(len(values)):
                if records.forbidden[rows[sample], action]:
                    values[action, sample] = -math.inf


@inline
def _track(moments: np.ndarray, scaling: np.ndarray, observation: np.ndarray) -> None:
    for index in range(moments.shape[1]):
        value = np.float64(np.float32(observation[index]))
        count, surprise = moments[0, index] + 1, value - moments[1, index]
        mean = moments[1, index] + surprise / count
        squares = moments[2, index] + surprise * (value - mean)
        moments[0, index], moments[1, index], moments[2, index] = count, mean, squares
        # No ε is added to the variance, because any ε would be a choice of units.
        scaling[0, index] = mean
        scaling[1, index] = min(math.sqrt(count / squares), 1e30) if squares > 0 else 0.0


@inline
def _read_scaled(
    inputs: np.ndarray, stored: np.ndarray, rows: np.ndarray, scaling: np.ndarray, limit: np.float32
) -> None:
    for sample in range(len(rows)):
        row, column = rows[sample], 0
        while column == 0 or column < scaling.shape[1]:
            keep_rolled()
            shift, scale = load(scaling, 0, column, 1, 1), load(scaling, 1, column, 1, 1)
            # Lanes past the row's end hold its neighbours, and have a scale of zero.
            block = (load(stored, row, column, 1, 1) - shift) * scale
            block = where_less(block, -limit, -limit, where_less(limit, block, limit, block))
            store(inputs, sample, column, block)
            column += LANES


@inline
def _read_categories(
    inputs: np.ndarray, categories: np.ndarray, rows: np.ndarray, start: int
) -> None:
    aligned = start + -start % LANES
    for sample in range(len(rows)):
        for column in range(start, aligned):
            inputs[sample, column] = 0
        for column in range(aligned, inputs.shape[1], LANES):
            store(inputs, sample, column, zero_block(1, 1))
        for index in range(categories.shape[1]):
            inputs[sample, categories[rows[sample], index]] = 1
