"""The classes of functions that h ranges over, and the errors that they define.

Bellman residuals are `rewards − slopes @ weights`. Each class finds the h that maximises the loss's
conjugate on such residuals, and the weights that minimise that maximum.
"""

from typing import Any

import numpy as np
import scipy

from biconjugate import rules
from biconjugate.foundation.errors import BiconjugateError

RANK_TOLERANCE = 1e-12


class Partition:
    """Any function that is constant within groups of states. Each group then has its own h."""

    def __init__(self, groups: np.ndarray, weighting: np.ndarray) -> None:
        self._groups = groups
        self._mass = np.bincount(groups, weighting)
        # A group without weight adds nothing to the error, but its h is still of interest.
        shares = np.where(self._mass[groups] > 0, weighting, 1.0)
        shares = shares / np.bincount(groups, shares)[groups]
        self._average = scipy.sparse.csr_array((shares, (groups, np.arange(len(groups)))))

    def coordinates(self, columns: np.ndarray) -> np.ndarray:
        """Return the projections of `columns`, in coordinates whose length is the weighted norm."""
        return np.sqrt(self._mass)[:, None] * (self._average @ columns)

    def maximiser(self, residuals: np.ndarray, loss: int, threshold: float) -> np.ndarray:
        return rules.constrain(loss, threshold, self._average @ residuals)[self._groups]

    def minimiser(
        self, slopes: np.ndarray, rewards: np.ndarray, loss: int, threshold: float
    ) -> np.ndarray:
        kept = self._mass > 0
        slopes, rewards = (self._average @ slopes)[kept], (self._average @ rewards)[kept]
        mass = self._mass[kept] / self._mass.sum()
        root = np.sqrt(mass)
        weights = least_squares(root[:, None] * slopes, root * rewards)
        if loss == rules.SQUARE:
            return weights
        # The robust solvers start from the square solution, in orthonormal coordinates.
        basis = orthonormal_basis(root[:, None] * slopes)
        residuals = rewards - slopes @ weights
        if basis.shape[1] in (0, len(mass)) or not residuals.any():
            return weights
        if loss == rules.HUBER:
            shift = _huber_regression(basis / root[:, None], residuals, mass, threshold)
        else:
            scale = abs(residuals).max()
            # The linear programme finds h; the multipliers of its constraints are the weights.
            programme = _linear_programme(
                c=-mass * residuals / scale,
                A_eq=(basis * root[:, None]).T,
                b_eq=np.zeros(basis.shape[1]),
                bounds=(-1, 1),
            )
            shift = -programme.eqlin.marginals * scale
        return weights + least_squares(root[:, None] * slopes, basis @ shift)


class Span:
    """The linear functions of some features. A bound on h holds in every state that has weight."""

    def __init__(self, features: np.ndarray, weighting: np.ndarray, beta: float = 0.0) -> None:
        self._features, self._kept = features, weighting > 0
        self._root = np.sqrt(weighting[self._kept])[:, None]
        self._weighted = self._root * features[self._kept]
        if beta > 0:
            left, singular, _ = np.linalg.svd(self._weighted, full_matrices=False)
            self._basis = left * singular / np.sqrt(singular**2 + beta)
        else:
            self._basis = orthonormal_basis(self._weighted)

    def coordinates(self, columns: np.ndarray) -> np.ndarray:
        """Return the projections of `columns`, in coordinates whose length is the weighted norm."""
        return self._basis.T @ (self._root * columns[self._kept])

    def maximiser(self, residuals: np.ndarray, loss: int, threshold: float) -> np.ndarray:
        functions = self._basis / self._root
        target = self.coordinates(residuals[:, None])[:, 0]
        h = functions @ (target - _excess(functions, target, loss, threshold)[0])
        if self._kept.all():
            return h
        return self._features @ least_squares(self._weighted, self._root[:, 0] * h)

    def minimiser(
        self, slopes: np.ndarray, rewards: np.ndarray, loss: int, threshold: float
    ) -> np.ndarray:
        slopes, target = self.coordinates(slopes), self.coordinates(rewards[:, None])[:, 0]
        if loss != rules.SQUARE:
            # Swap the minimum and the maximum: h must be orthogonal to all that weights can change.
            free = scipy.linalg.null_space(orthonormal_basis(slopes).T)
            functions = self._basis / self._root
            multipliers = _excess(functions @ free, free.T @ target, loss, threshold)[1]
            target = target - functions.T @ multipliers
        return least_squares(slopes, target)


def least_squares(matrix: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the shortest of the solutions."""
    if len(matrix) == matrix.shape[1] > 0:  # Elimination is several times as fast, if it is safe.
        factors, _, solution, failed = scipy.linalg.lapack.dgesv(matrix, target)
        if not failed and scipy.linalg.lapack.dgecon(factors, np.linalg.norm(matrix, 1))[0] > 1e-9:
            return solution
    return scipy.linalg.lstsq(matrix, target, cond=RANK_TOLERANCE, lapack_driver="gelsy")[0]


def orthonormal_basis(matrix: np.ndarray) -> np.ndarray:
    basis, triangle, _ = scipy.linalg.qr(matrix, mode="economic", pivoting=True)
    pivots = abs(triangle.diagonal())
    return basis[:, pivots > RANK_TOLERANCE * pivots.max(initial=0)]


def _excess(
    functions: np.ndarray, target: np.ndarray, loss: int, threshold: float
) -> tuple[np.ndarray, np.ndarray]:
    """Maximise the conjugate over h = functions @ θ, within the loss's bounds on h.

    Returns target − θ, and the multiplier of the bound in each state.
    """
    states, size = functions.shape
    scale = np.linalg.norm(target)
    if loss == rules.SQUARE or scale == 0:
        return np.zeros(size), np.zeros(states)
    bounds = np.vstack([functions, -functions])
    if loss == rules.ABSOLUTE:
        programme = _linear_programme(
            c=-target / scale, A_ub=bounds, b_ub=np.ones(2 * states), bounds=(None, None)
        )
        excess, multipliers = target - programme.x, -programme.ineqlin.marginals * scale
    else:
        # The nearest point of a polyhedron, by Lawson and Hanson's reduction to non-negative
        # least squares. Unlike a general solver, it ends on the exact answer.
        overshoot = (bounds @ target - threshold) / scale
        goal = np.append(np.zeros(size), 1)
        shares = scipy.optimize.nnls(np.vstack([bounds.T, overshoot]), goal, maxiter=100 * states)[
            0
        ]
        multipliers = scale * shares / (1 - overshoot @ shares)
        excess = bounds.T @ multipliers
    return excess, multipliers[:states] - multipliers[states:]


def _huber_regression(
    columns: np.ndarray, residuals: np.ndarray, mass: np.ndarray, threshold: float
) -> np.ndarray:
    """Minimise the Huber error by Newton steps, which end exactly once on the right piece."""
    shift, largest = np.zeros(columns.shape[1]), float(abs(residuals).max())
    rounding = 1e-13 * min(threshold, largest) + 1e-15 * largest
    for _ in range(1000 + 20 * len(shift)):
        errors = residuals - columns @ shift
        gradient = columns.T @ (mass * errors.clip(-threshold, threshold))
        if np.linalg.norm(gradient) <= rounding:
            return shift
        curvature = (columns.T * (mass * (abs(errors) <= threshold))) @ columns
        direction = np.linalg.solve(curvature + 1e-9 * np.eye(len(shift)), gradient)
        change = columns @ direction

        def slope(length: float, errors: Any = errors, change: Any = change) -> float:
            return (mass * change) @ (errors - length * change).clip(-threshold, threshold)

        if slope(0) <= 0:
            return shift
        longest = 2.0
        while slope(longest) > 0:
            longest *= 4
        moved = shift + direction * scipy.optimize.brentq(slope, 0, longest, xtol=1e-24, disp=False)
        if np.linalg.norm(moved - shift) <= 1e-15 * np.linalg.norm(shift):
            return moved
        shift = moved
    raise BiconjugateError("The Huber solver did not converge. Try a larger threshold.")


def _linear_programme(**programme: Any) -> Any:
    tolerances: Any = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
    result = scipy.optimize.linprog(**programme, options=tolerances)
    if not result.success:
        raise BiconjugateError(f"The linear programme was not solved: {result.message}")
    return result
