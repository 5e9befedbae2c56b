"""The interquartile mean, and percentile bootstrap intervals of any statistic."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from biconjugate.foundation.errors import unknown_name
from biconjugate.stats.samples import (
    Interval,
    Strata,
    as_scores,
    as_strata,
    central_range,
    check_share,
    resample,
)

Statistic = str | Callable[..., Any]


def iqm(samples: ArrayLike, *, higher_is_better: bool = True) -> float:
    """Return the mean of the middle half. It hides failure in up to a quarter of the runs."""
    return float(_iqm(as_scores(samples, higher_is_better, dimensions=(1, 2)).ravel(), axis=0))


def bootstrap_interval(
    samples: ArrayLike,
    statistic: Statistic = "mean",
    *,
    confidence: float = 0.95,
    higher_is_better: bool = True,
    resamples: int = 10_000,
    seed: int = 0,
) -> Interval:
    """Return the percentile bootstrap interval.

    `statistic` is "mean", "median", "iqm", or a function with an `axis` argument, like NumPy's.
    """
    scores = as_scores(samples, higher_is_better)
    return _percentile_interval([scores], statistic, confidence, resamples, seed)


def stratified_bootstrap_interval(
    scores: Strata,
    statistic: Statistic = "iqm",
    *,
    confidence: float = 0.95,
    higher_is_better: bool = True,
    resamples: int = 10_000,
    seed: int = 0,
) -> Interval:
    """Bound a statistic of all runs, resampling within each environment (Agarwal et al., 2021).

    `scores` is [runs, environments], or maps each environment to its runs. Put the environments on
    one scale first, for instance with `profile_scores`.
    """
    strata = list(as_strata(scores, higher_is_better).values())
    return _percentile_interval(strata, statistic, confidence, resamples, seed)


def _iqm(scores: np.ndarray, axis: int) -> np.ndarray:
    runs = scores.shape[axis]
    middle = np.arange(runs // 4, runs - runs // 4)
    return np.sort(scores, axis=axis).take(middle, axis=axis).mean(axis=axis)


_NAMED: dict[str, Callable[..., Any]] = {"mean": np.mean, "median": np.median, "iqm": _iqm}


def _percentile_interval(
    strata: list[np.ndarray], statistic: Statistic, confidence: float, resamples: int, seed: int
) -> Interval:
    check_share("confidence", confidence)
    if statistic is iqm:
        statistic = "iqm"
    if not callable(statistic) and statistic not in _NAMED:
        raise unknown_name("statistic", statistic, _NAMED)
    function = statistic if callable(statistic) else _NAMED[statistic]
    estimate = function(np.concatenate(strata), axis=0)
    if min(map(len, strata)) == 1:  # One run says nothing about the spread.
        return Interval(estimate, -np.inf, np.inf, confidence)
    values = resample(strata, lambda drawn: function(np.hstack(drawn), axis=1), resamples, seed)
    return Interval(estimate, *central_range(values, confidence), confidence)
