"""The weights at which linear TD and TDRC come to rest, from their equations.

They solve Aw = b, where A = Σ ρ x (x − γx′)ᵀ and b = Σ ρ r x. Both are sums over rows, so leaving
some episodes out is a subtraction, and memory does not grow with the number of episodes.
"""

from typing import Any

import numpy as np
import scipy

from biconjugate.estimation.model import Basis
from biconjugate.estimation.transitions import Transitions
from biconjugate.foundation.errors import BiconjugateError

MOST_DIRECT = 2000  # Weights. Beyond this the equations stay sparse, and are solved by iteration.

# Among the solutions that redundant features allow, a vanishing ridge picks the smallest.
_RIDGE = 1e-11
# Rare tiles would otherwise take any value that fits their few rows. In units of one row.
_TILE_RIDGE = 0.3
_LONGEST_HORIZON = 1e7  # Values beyond this many times the largest reward come from the ridge.
_TOLERANCE = 1e-10
_MOST_RESTARTS = 300


class NoAnswerError(BiconjugateError, ArithmeticError):
    """The log does not determine the value, or the fit has not converged."""


class FixedPoint:
    def __init__(self, data: Transitions, basis: Basis, rows: np.ndarray | None = None) -> None:
        self.data, self.basis = data, basis
        self._rows = np.arange(len(data.rewards)) if rows is None else rows
        self._is_direct = basis.size <= MOST_DIRECT or not basis.encoding.is_sparse
        self._matrix, self._vector, self._covariance = self._sums(self._rows, with_covariance=True)
        scale = self._covariance.diagonal()
        self._scale = np.where(scale > 0, scale, 1.0)
        self._ridge = _RIDGE * self._scale
        self._ridge[basis.encoding.untiled_size : basis.encoding.size] = _TILE_RIDGE
        self._ridge[0] = 0  # So a state that was never left gets the mean value, not zero.
        self.weights = self._solve(self._matrix, self._vector)

    @property
    def affordable_groups(self) -> int:
        return 100 if self.basis.size <= 500 else 20

    def weights_without(self, rows: np.ndarray) -> np.ndarray:
        matrix, vector, _ = self._sums(rows)
        return self._solve(self._matrix - matrix, self._vector - vector, self.weights)

    def check_values(self, values: np.ndarray) -> None:
        if not np.abs(values).max() <= _LONGEST_HORIZON * np.abs(self.data.rewards).max():
            raise self._no_solution()

    def chance_of_unknown_states(self) -> float:
        """Return the discounted chance that the target policy meets a state with no data.

        Such a state has a direction of its own, which no fitted row has, so its value is a guess.
        """
        data, basis = self.data, self.basis
        probe = np.random.default_rng(0).uniform(1, 2, basis.size)
        probe[basis.encoding.untiled_size :] = 0
        unseen = probe - self._solve(self._covariance, self._covariance @ probe)
        seen_at = np.abs(data.values(basis, unseen))
        limit = max(1e-4, 2 * seen_at[data.weights > 0].max())
        unknown_first = seen_at[data.firsts] > limit
        enters = data.discounts * (np.abs(data.next_values(basis, unseen)) > limit)
        rows = np.flatnonzero(enters * data.weights)
        if not len(rows):
            return float(unknown_first.mean())
        # The chance is itself a value: that of a reward of 1 on entering such a state, and no more.
        matrix, vector = self._matrix, np.zeros(basis.size)
        for part, x, x_next in data.blocks(basis, rows):
            weighted = _scaled(x, data.weights[part] * enters[part])
            matrix = matrix + self._stored(weighted.T @ x_next)
            vector += weighted.sum(axis=0)
        chances = data.values(basis, self._solve(matrix, vector), data.firsts)
        return float(np.clip(np.where(unknown_first, 1, chances).mean(), 0, 1))

    def _sums(self, rows: np.ndarray, with_covariance: bool = False) -> tuple[Any, Any, Any]:
        data, matrix, vector, covariance = self.data, 0, 0, 0
        for part, x, x_next in data.blocks(self.basis, rows):
            weighted = _scaled(x, data.weights[part]).T
            matrix = matrix + self._stored(weighted @ (x - _scaled(x_next, data.discounts[part])))
            vector = vector + weighted @ data.rewards[part]
            if with_covariance:
                covariance = covariance + self._stored(weighted @ x)
        return matrix, vector, covariance

    def _stored(self, matrix: Any) -> Any:
        if isinstance(matrix, np.ndarray):
            return matrix
        return matrix.toarray() if self._is_direct else matrix.tocsr()

    def _solve(self, matrix: Any, vector: np.ndarray, start: Any = None) -> np.ndarray:
        if self._is_direct:
            try:
                return np.linalg.solve(matrix + np.diag(self._ridge), vector)
            except np.linalg.LinAlgError:
                raise self._no_solution() from None
        sparse = scipy.sparse
        weights, unfinished = sparse.linalg.lgmres(
            matrix + sparse.diags_array(self._ridge),
            vector,
            start,
            rtol=_TOLERANCE,
            maxiter=_MOST_RESTARTS,
            M=sparse.diags_array(1 / (self._scale + self._ridge)),
        )
        if unfinished:
            raise NoAnswerError(
                f"The fit of {self.basis.size:,} weights has not converged. Use fewer categories "
                "or tiles, or a smaller discount."
            )
        return weights

    def _no_solution(self) -> NoAnswerError:
        cause = (
            "from some states the log shows no way to an ending. Use a discount below 1"
            if self.data.discount == 1
            else "the features extrapolate without bound. Use other features"
        )
        return NoAnswerError(f"No finite values fit this log: {cause}.")


def _scaled(vectors: Any, factors: np.ndarray) -> Any:
    if isinstance(vectors, np.ndarray):
        return vectors * factors[:, None]
    scaled = vectors.copy()
    scaled.data *= np.repeat(factors, np.diff(vectors.indptr))
    return scaled
