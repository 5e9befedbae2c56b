"""The nonlinear projected Bellman error, whose h is linear in the gradient of the values."""

from collections.abc import Callable

import numpy as np
import scipy
from numpy.typing import ArrayLike

from biconjugate.exact import checks
from biconjugate.exact.duals import Span
from biconjugate.exact.processes import RewardProcess
from biconjugate.foundation.errors import BiconjugateError
from biconjugate.rules import SQUARE

ValueFunction = Callable[[np.ndarray], tuple[ArrayLike, ArrayLike]]


class NonlinearObjective:
    """The square projected error of any differentiable value function. Call it with weights.

    `function(weights)` returns the value of each state, and its gradient as [states, weights].
    """

    def __init__(
        self, process: RewardProcess, function: ValueFunction, weighting: ArrayLike | None = None
    ) -> None:
        self.process, self._function = process, function
        weighting = process.visitation if weighting is None else weighting
        self.weighting = checks.frozen(checks.state_weighting(weighting, process.states))

    def __call__(self, weights: ArrayLike) -> float:
        return float(self.weighting @ self.maximiser(weights) ** 2)

    def maximiser(self, weights: ArrayLike) -> np.ndarray:
        """Return the best h for these weights, in each state."""
        process, weights = self.process, checks.numbers("weights", weights, (None,))
        given_values, given_gradients = self._function(weights)
        values = checks.numbers("values", given_values, (process.states,))
        gradients = checks.numbers("gradients", given_gradients, (process.states, len(weights)))
        residuals = process.rewards + process.discounted @ values - values
        return Span(gradients, self.weighting).maximiser(residuals, SQUARE, 1.0)

    def minimiser(self, initial_weights: ArrayLike) -> np.ndarray:
        """Return a local minimiser, found by descending from `initial_weights`."""

        def weighted_h(weights: np.ndarray) -> np.ndarray:
            return np.sqrt(self.weighting) * self.maximiser(weights)

        result = scipy.optimize.least_squares(
            weighted_h,
            checks.numbers("initial_weights", initial_weights, (None,)),
            ftol=1e-14,
            xtol=1e-14,
            gtol=1e-14,
        )
        if not result.success:
            raise BiconjugateError(f"No minimiser was found: {result.message}")
        return result.x
