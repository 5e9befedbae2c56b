"""Linear values for a `Predictor`."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from biconjugate.foundation.compilation import inline
from biconjugate.foundation.program import Program
from biconjugate.prediction import linear
from biconjugate.prediction.linear import Method
from biconjugate.prediction.transitions import BEGIN, END, NOT_FINITE, TROUBLE, Transitions, row_of


class LinearModel:
    """An independent learner for each output."""

    def __init__(self, method: Method, size: int, outputs: int, initial: np.ndarray) -> None:
        self.size, self.cost = size, outputs * (1 if linear.is_lazy(method) else size)
        self._memory = np.zeros((outputs, linear.memory_size(method, size)))
        self._memory[:, linear.SCALE] = 1
        self.weights = self._memory[:, linear.SCALARS : linear.SCALARS + size]
        self.weights[:] = initial

    def state(self) -> Mapping[str, np.ndarray]:
        return {"memory": self._memory}

    def secondary_weights(self, columns: Any = ...) -> np.ndarray:
        states = (linear.state_of(memory, self.size) for memory in self._memory)
        return np.array([linear.secondary_weights(state, columns) for state in states])

    def learning(
        self,
        method: Method,
        transitions: Transitions,
        order: np.ndarray,
        progress: np.ndarray,
        errors: np.ndarray,
    ) -> Program:
        """Return a program that learns from the transitions in part of `order`."""
        program = Program()
        program.add(_learn, method, self._memory.reshape(-1), transitions, order, progress, errors)
        return program

    def end_episode(self) -> None:
        linear.end_episode(self._memory.T)

    def evaluate(self, matrix: Any, secondary: bool, columns: Any = ...) -> np.ndarray:
        """Return v or h of each row of `matrix`, which holds the features named by `columns`."""
        weights = self.secondary_weights(columns) if secondary else self.weights[:, columns]
        with np.errstate(all="ignore"):
            if isinstance(matrix, np.ndarray):
                return matrix @ weights.T
            # Row by row, because a transposed copy would cost more than a sparse product.
            return np.column_stack([matrix @ row for row in weights])


@inline
def _learn(
    method: Method,
    memory: np.ndarray,
    transitions: Transitions,
    order: np.ndarray,
    progress: np.ndarray,
    errors: np.ndarray,
) -> None:
    length = len(memory) // len(errors)
    for output in range(len(errors)):
        state = linear.state_of(memory[output * length : (output + 1) * length], transitions.x.size)
        for position in range(progress[BEGIN], progress[END]):
            index = order[position]
            errors[output] = linear.step(
                method,
                state,
                row_of(transitions.x, index),
                transitions.rewards[index, output],
                transitions.discounts[index, output],
                row_of(transitions.x_next, index),
                transitions.ratios[index, output],
            )
            if transitions.ends[index]:
                linear.end_episode(state.scalars)
            if not abs(errors[output]) < math.inf:
                progress[TROUBLE] = NOT_FINITE
