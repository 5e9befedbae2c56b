"""Intervals for a mean, and for a difference of two means."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from biconjugate.foundation.errors import InputError, unknown_name
from biconjugate.stats.samples import (
    Interval,
    as_scores,
    central_range,
    check_share,
    resample,
    special,
)

Method = Literal["t", "bootstrap-t"]


def mean_interval(
    samples: ArrayLike,
    *,
    method: Method = "t",
    confidence: float = 0.95,
    higher_is_better: bool = True,
    resamples: int = 10_000,
    seed: int = 0,
) -> Interval:
    """Bound the mean. With `method="t"`, samples may be curves [runs, points].

    A single lost run makes the mean infinitely bad: any finite stand-in could reward diverging.
    """
    _check(method, confidence)
    scores = as_scores(samples, higher_is_better, dimensions=(1, 2) if method == "t" else (1,))
    lost = np.isinf(scores).any(axis=0)
    bounds = _bound([np.where(lost, 0.0, scores)], method, confidence, resamples, seed)
    worst = -np.inf if higher_is_better else np.inf
    estimate, low, high = (np.where(lost, worst, bound) for bound in bounds)
    return Interval(estimate, low, high, confidence)


def difference(
    first: ArrayLike,
    second: ArrayLike,
    *,
    paired: bool = False,
    method: Method = "t",
    confidence: float = 0.95,
    higher_is_better: bool = True,
    resamples: int = 10_000,
    seed: int = 0,
) -> Interval:
    """Bound mean(first) − mean(second). Unpaired, "t" is Welch's interval.

    With lost runs the interval is unbounded; `probability_of_improvement` still compares them.
    """
    _check(method, confidence)
    a, b = as_scores(first, higher_is_better), as_scores(second, higher_is_better)
    if paired and len(a) != len(b):
        raise InputError(f"Paired samples must be equally long, but have {len(a)} and {len(b)}.")
    if np.isinf(a).any() or np.isinf(b).any():
        return Interval(float(a.mean()) - float(b.mean()), -np.inf, np.inf, confidence)
    terms = [a - b] if paired else [a, -b]
    return Interval(*_bound(terms, method, confidence, resamples, seed), confidence)


def student_quantile(freedom: ArrayLike, confidence: float) -> np.ndarray:
    """Return how many standard errors a two-sided t interval reaches to each side."""
    return special().stdtrit(freedom, (1 + confidence) / 2)


def _check(method: str, confidence: float) -> None:
    check_share("confidence", confidence)
    if method not in ("t", "bootstrap-t"):
        raise unknown_name("method", method, ("t", "bootstrap-t"))


def _bound(
    terms: list[np.ndarray], method: Method, confidence: float, resamples: int, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the sum of the means of independent samples, and its bounds."""
    # Shifting keeps constant data exact, and scaling lets huge errors be squared.
    shifted = [term - term[0] for term in terms]
    scale = np.max([np.abs(term).max(axis=0) for term in shifted], axis=0)
    scaled = [term / np.where(scale > 0, scale, 1) for term in shifted]
    centre = sum(term.mean(axis=0) for term in scaled)
    estimate = sum(term[0] for term in terms) + scale * centre
    if min(map(len, terms)) == 1:
        return estimate, np.full_like(estimate, -np.inf), np.full_like(estimate, np.inf)

    variances = [term.var(axis=0, ddof=1) / len(term) for term in scaled]
    total = np.sum(variances, axis=0)

    def studentise(drawn: list[np.ndarray]) -> np.ndarray:
        shift = sum(rows.mean(axis=1) for rows in drawn) - centre
        error = np.sqrt(sum(rows.var(axis=1, ddof=1) / rows.shape[1] for rows in drawn))
        # A resample without spread is infinitely surprising, unless it hits the estimate.
        return np.where(np.abs(shift) < 1e-12, 0, shift / np.where(error < 1e-12, 0, error))

    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        if method == "t":
            shares = sum(v**2 / (len(term) - 1) for v, term in zip(variances, terms, strict=True))
            above = student_quantile(np.where(total > 0, total**2 / shares, 1), confidence)
            below = -above
        else:
            below, above = central_range(resample(scaled, studentise, resamples, seed), confidence)
        error = scale * np.sqrt(total)
        return estimate, estimate - above * error, estimate - below * error
