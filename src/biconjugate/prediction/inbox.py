"""Buffers that compiled code is bound to once, so that an update from Python only fills them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from biconjugate.foundation.program import Program
from biconjugate.prediction.transitions import Rows, Transitions, learn_if_valid

Learning = Callable[[Transitions, np.ndarray], Program]


class Inbox:
    """Holds one transition: dense, or sparse with up to `capacity` active features."""

    def __init__(
        self, size: int, outputs: int, capacity: int | None, learning: Learning, progress: Any
    ) -> None:
        self.capacity = capacity
        self.rows = [self._allocate(size), self._allocate(size)]
        self.x, self.x_next = (rows.values for rows in self.rows)
        numbers = np.zeros(3 * outputs + 2)  # The signals, then `terminated` and `truncated`.
        self.signals = numbers[:-2].reshape(3, outputs)  # Rewards, discounts and ratios.
        self.numbers = numbers.data  # A memoryview takes a float faster than an array does.
        rewards, discounts, ratios = self.signals[:, None]
        transition = Transitions(
            self.rows[0], self.rows[1], rewards, discounts, ratios, np.zeros(1)
        )
        program = Program()
        learn = learning(transition, np.zeros(1, dtype=np.int64))
        program.add(learn_if_valid, transition, numbers[-2:], progress, learn)
        self.run = program.run

    def _allocate(self, size: int) -> Rows:
        if self.capacity is None:
            return Rows(None, None, np.zeros(size), size, size)
        indices = np.zeros(self.capacity, dtype=np.uint64)
        return Rows(np.zeros(2, dtype=np.int64), indices, np.zeros(self.capacity), size)

    def put_active(self, side: int, indices: Any, values: Any) -> None:
        rows, indices = self.rows[side], np.asarray(indices)
        rows.starts[1] = count = len(indices)
        if indices.dtype.kind not in "iu" or not (type(values) is float or len(values) == count):
            raise ValueError
        rows.indices[:count], rows.values[:count] = indices, values
