"""Whether a linear algorithm converges, from the mean of the same rule that its learner runs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from biconjugate import rules
from biconjugate.exact import algorithms, checks
from biconjugate.exact.duals import orthonormal_basis
from biconjugate.exact.problem import Problem
from biconjugate.foundation.errors import InputError

_MARGIN = 1e-12  # A real part within this share of the largest eigenvalue counts as zero.


@dataclass(frozen=True)
class Stability:
    """The mean update is `matrix @ u + offset`, for u = w, or (w, θ) if the algorithm has an h.

    `eigenvalues` are those of `matrix` on the span of the features that the behaviour meets;
    outside it the weights never move.
    """

    matrix: np.ndarray
    offset: np.ndarray
    eigenvalues: np.ndarray

    @property
    def growth_rate(self) -> float:
        """The distance to the fixed point changes as exp(growth_rate × stepsize × steps)."""
        return float(self.eigenvalues.real.max())

    @property
    def stable(self) -> bool:
        """Whether the mean path converges from every start, if the stepsize is small enough."""
        return bool(self.growth_rate < -_MARGIN * abs(self.eigenvalues).max())

    @property
    def largest_stepsize(self) -> float:
        """Where the mean path stops converging. Sampling noise can call for a smaller stepsize."""
        if not self.stable:
            return 0.0
        return float((-2 * self.eigenvalues.real / abs(self.eigenvalues) ** 2).min())


@dataclass(frozen=True)
class Guarantee:
    """The sufficient conditions of Theorem 2 for TDRC, on the span of the features.

    With H the symmetric part of A, condition (ii) is AAᵀ + βH ≻ 0 and ηC + H ≻ 0. The thesis's
    own bound on β is negative whenever H has a positive eigenvalue, and so can never be met.
    """

    positive_definite: bool  # Condition (i).
    beta_below: float
    eta_above: float

    def covers(self, eta: float = 1.0, beta: float = 1.0) -> bool:
        return eta > self.eta_above and 0 <= beta < self.beta_below


def stability(problem: Problem, algorithm: str, **settings: Any) -> Stability:
    """Return the mean dynamics under the behaviour policy.

    The settings are `eta`, `beta`, `trace_decay` and `emphatic`, with the learners' defaults.
    """
    row = algorithms.find(algorithm)
    if row.loss != rules.SQUARE:
        raise InputError(f"The mean update of {algorithm} is not linear, so it has no such check.")
    for name in settings.keys() - set(row.settings):
        raise InputError(f"The stability of {algorithm} does not depend on a setting {name!r}.")
    eta = checks.non_negative("eta", settings.get("eta", 1), ())
    beta = checks.non_negative("beta", settings.get("beta", int("beta" in row.settings)), ())
    decay = checks.fractions("trace_decay", settings.get("trace_decay", 0), ())

    table, features = problem.experience, problem.features
    rule, ratios = rules.Rule(row.form), np.minimum(problem.ratios, row.ratio_limit)
    weighting = problem.weigh("behaviour")
    if row.emphatic or settings.get("emphatic"):
        weighting = decay * weighting + (1 - decay) * problem.weigh("emphatic")
    weighted = weighting[:, None] * features
    # The mean trace on arriving in each state. Without traces, it is the weighted features.
    traces = weighted
    if decay:
        traces = np.linalg.solve(
            np.eye(len(features)) - decay * problem.process.discounted.T, traces
        )

    def on_error(coefficient: np.ndarray) -> np.ndarray:
        """The mean of coefficient × δ × trace, as a function of (w, 1)."""
        change = table.matrix(coefficient * table.discount) @ features
        change -= table.mean(coefficient)[:, None] * features
        return traces.T @ np.column_stack([change, table.mean(coefficient * table.reward)])

    def on_h(now: np.ndarray, then: np.ndarray) -> np.ndarray:
        """The mean of h × (now × x + then × x′), as a function of θ."""
        current = features.T @ (table.mean(now)[:, None] * weighted)
        return current + (table.matrix(then) @ features).T @ traces

    # A square-loss rule is linear in δ and h, so its answers to (1, 0) and (0, 1) describe it.
    ones, discounts = np.ones(len(ratios)), table.discount * (1 - decay)
    primary, _, secondary = rules.coefficients(rule, ones, 0 * ones, discounts, ratios)
    now, then, regression = rules.coefficients(rule, 0 * ones, ones, discounts, ratios)
    system, span = on_error(primary), _span(problem)
    matrix, offset = system[:, :-1], system[:, -1]
    if row.form != rules.SEMI_GRADIENT and eta > 0:
        bootstrap = rules.next_secondary_coefficient(rule, ones, discounts)
        shrinking = on_h(regression, bootstrap) - beta * np.eye(len(matrix))
        system = eta * on_error(secondary)
        matrix = np.block([[matrix, on_h(now, then)], [system[:, :-1], eta * shrinking]])
        offset, span = np.append(offset, system[:, -1]), np.kron(np.eye(2), span)
    return Stability(matrix, offset, np.linalg.eigvals(span.T @ matrix @ span))


def tdrc_guarantee(problem: Problem) -> Guarantee:
    """Return the settings for which Theorem 2 proves that TDRC converges. Others may work too."""
    features = problem.features @ _span(problem)
    weighted = features.T * problem.weigh("behaviour")
    a = weighted @ (features - problem.process.discounted @ features)
    symmetric = (a + a.T) / 2
    if np.linalg.eigvalsh(symmetric)[0] > 0:
        return Guarantee(True, np.inf, 0.0)
    eta = -scipy.linalg.eigvalsh(symmetric, weighted @ features)[0]
    if np.linalg.matrix_rank(a) < len(a):
        return Guarantee(False, 0.0, float(eta))
    # AAᵀ + βH ≻ 0 is I + βA⁻¹HA⁻ᵀ ≻ 0.
    lowest = np.linalg.eigvalsh(np.linalg.solve(a, np.linalg.solve(a, symmetric).T))[0]
    return Guarantee(False, float(-1 / lowest) if lowest < 0 else np.inf, float(eta))


def _span(problem: Problem) -> np.ndarray:
    span = orthonormal_basis(problem.features[problem.weigh("behaviour") > 0].T)
    if span.size == 0:
        raise InputError("The features are zero in every state that the behaviour keeps visiting.")
    return span
