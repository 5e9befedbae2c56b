"""The objectives for linear values, with their minimisers."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from biconjugate import rules
from biconjugate.exact import checks
from biconjugate.exact.duals import Partition, Span, least_squares
from biconjugate.exact.processes import RewardProcess
from biconjugate.foundation.errors import InputError, unknown_name

ERRORS = ("bellman", "value", "return", "td")
DUALS = ("all", "features", "identifiable", "observations")


class Objective:
    """A weighted sum over states of a loss on an error. Call it with weights to get its value.

    - `error`: "bellman", "value", or the sampled "return" and "td" errors.
    - `loss`: "square", "huber" (x² up to `threshold`, then straight) or "absolute".
    - `dual`: what h, the estimate of the Bellman error, may be. "all" functions of the state give
      the Bellman error itself. Linear functions of the "features", or of another feature matrix,
      give a projected error. Any function of the features gives the "identifiable" error, and any
      function of the "observations" its counterpart.
    - `beta`: TDRC's penalty β‖θ‖² on a linear h.

    The weighting is the process's own visitation unless given.
    """

    def __init__(
        self,
        process: RewardProcess,
        features: ArrayLike,
        weighting: ArrayLike | None = None,
        *,
        error: str = "bellman",
        loss: str = "square",
        threshold: float = 1.0,
        dual: str | ArrayLike = "all",
        beta: float = 0.0,
    ) -> None:
        if not isinstance(process, RewardProcess):
            raise InputError(
                f"Expected a RewardProcess, not {type(process).__name__}. "
                "Use mdp.process(policy), or problem.objective(...)."
            )
        if error not in ERRORS:
            raise unknown_name("error", error, ERRORS)
        if loss not in rules.LOSSES:
            raise unknown_name("loss", loss, rules.LOSSES)
        if error in ("return", "td") and loss != "square":
            raise InputError(f"The {error} error is defined for the square loss only.")
        if error != "bellman" and not (isinstance(dual, str) and dual == "all"):
            raise InputError(f"dual applies to the Bellman error, not to the {error} error.")
        if checks.numbers("threshold", threshold, ()) <= 0:
            raise InputError(f"threshold is {threshold}, but must be above 0.")
        self.process, self.features = process, checks.frozen(process.state_features(features))
        weighting = process.visitation if weighting is None else weighting
        self.weighting = checks.frozen(checks.state_weighting(weighting, process.states))
        self._error, self._loss, self._threshold = error, rules.LOSSES[loss], float(threshold)
        self._beta = float(checks.non_negative("beta", beta, ()))
        self._dual = self._dual_class(dual)
        if beta and not (loss == "square" and isinstance(self._dual, Span)):
            raise InputError("beta needs the square loss and a dual that is linear in features.")
        # The errors, or their expectations, are targets − slopes @ weights.
        if error in ("value", "return"):
            self._slopes, self._targets = self.features, process.values
        else:
            self._slopes = self.features - process.discounted @ self.features
            self._targets = process.rewards

    def __call__(self, weights: ArrayLike) -> float:
        weights = self._checked(weights)
        if self._error == "td":
            table, values = self.process.table, np.append(self.features @ weights, 0)
            errors = table.reward + table.discount * values[table.next_state] - values[table.state]
            return float(self.weighting @ table.mean(errors**2))
        residuals = self._targets - self._slopes @ weights
        if self._loss == rules.SQUARE and isinstance(self._dual, Span):
            return float(np.sum(self._dual.coordinates(residuals[:, None]) ** 2))
        h = self._dual.maximiser(residuals, self._loss, self._threshold)
        conjugate = h * residuals if self._loss == rules.ABSOLUTE else h * (2 * residuals - h)
        if self._error == "return":
            conjugate = conjugate + self.process.return_variances
        return max(float(self.weighting @ conjugate), 0.0)

    def maximiser(self, weights: ArrayLike) -> np.ndarray:
        """Return the best h for these weights, in each state."""
        if self._error != "bellman":
            raise InputError(f"Only the Bellman error has an h, not the {self._error} error.")
        residuals = self._targets - self._slopes @ self._checked(weights)
        return self._dual.maximiser(residuals, self._loss, self._threshold)

    def minimiser(self) -> np.ndarray:
        """Return the best weights. Directions that change no error are left at zero."""
        if self._error == "td":
            return self._td_minimiser()
        return self._dual.minimiser(self._slopes, self._targets, self._loss, self._threshold)

    def as_distance(self) -> tuple[np.ndarray, np.ndarray]:
        """Return (M, c) such that a square Bellman or value error is ‖c − M @ weights‖².

        M is upper triangular, with no more rows than it needs.
        """
        system = np.column_stack([self._slopes, self._targets])
        if self._loss != rules.SQUARE or self._error not in ("bellman", "value"):
            raise InputError("Only the square Bellman and value errors are distances.")
        triangle: Any = np.linalg.qr(self._dual.coordinates(system), mode="r")
        return triangle[:, :-1], triangle[:, -1]

    def _checked(self, weights: ArrayLike) -> np.ndarray:
        return checks.numbers("weights", weights, self.features.shape[1:])

    def _dual_class(self, dual: Any) -> Partition | Span:
        if not isinstance(dual, str):
            return Span(self.process.state_features(dual, "dual"), self.weighting, self._beta)
        if dual == "features":
            return Span(self.features, self.weighting, self._beta)
        if dual not in DUALS:
            raise unknown_name("dual", dual, DUALS)
        groups = np.arange(self.process.states)
        if dual == "identifiable":
            groups = np.unique(self.features, axis=0, return_inverse=True)[1].ravel()
        elif dual == "observations" and self.process.observations is not None:
            groups = self.process.observations
        return Partition(groups, self.weighting)

    def _td_minimiser(self) -> np.ndarray:
        """Solve the normal equations, which need no row for each of a dense process's moves."""
        table, weighting, features = self.process.table, self.weighting, self.features
        crossed = features.T @ (weighting[:, None] * (features - self._slopes))
        squares = weighting + weighting @ table.matrix(table.discount**2)
        curvature = (features.T * squares) @ features - crossed - crossed.T
        pull = weighting * self._targets - weighting @ table.matrix(table.discount * table.reward)
        return least_squares(curvature, features.T @ pull)


def solve(
    process: RewardProcess, features: ArrayLike, weighting: ArrayLike | None = None, **choices: Any
) -> np.ndarray:
    """Return the weights that minimise `Objective(process, features, weighting, **choices)`."""
    return Objective(process, features, weighting, **choices).minimiser()
