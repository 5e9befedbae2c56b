"""Exact bounds from counting runs, which hold for any distribution."""

import numpy as np
from numpy.typing import ArrayLike

from biconjugate.stats.samples import Interval, as_scores, check_share, sorted_quantile, special


def tolerance_interval(
    samples: ArrayLike,
    confidence: float = 0.95,
    coverage: float = 0.9,
    *,
    higher_is_better: bool = True,
) -> Interval:
    """Return a range that holds `coverage` of all future runs, around the median (Wilks, 1941).

    `.confidence` is the confidence really reached. With too few runs (below 46 for the defaults)
    the range is that of the samples, and it falls short of the confidence asked for.
    """
    check_share("confidence", confidence)
    check_share("coverage", coverage)
    ordered = np.sort(as_scores(samples, higher_is_better, dimensions=(1, 2)), axis=0)
    runs = len(ordered)
    # The share between the r-th lowest and the r-th highest run is Beta(runs − 2r + 1, 2r).
    reached = special().bdtr(runs - 2 * np.arange(1, runs // 2 + 1), runs, coverage)
    outside = max(int((reached >= confidence).sum()) - 1, 0)
    return Interval(
        sorted_quantile(ordered, 0.5),
        ordered[outside],
        ordered[-1 - outside],
        reached[outside] if runs > 1 else 0.0,
    )


def quantile_interval(
    samples: ArrayLike,
    quantile: float = 0.5,
    *,
    confidence: float = 0.95,
    higher_is_better: bool = True,
) -> Interval:
    """Bound a quantile by two of the runs. `.confidence` is the confidence really reached."""
    check_share("confidence", confidence)
    check_share("quantile", quantile)
    ordered = np.sort(as_scores(samples, higher_is_better, dimensions=(1, 2)), axis=0)
    # Entry i is the chance that the quantile lies below ordered[i].
    below = special().bdtr(np.arange(len(ordered)), len(ordered), quantile)
    tail = (1 - confidence) / 2
    low = max(int((below <= tail).sum()) - 1, 0)
    high = min(int((below < 1 - tail).sum()), len(ordered) - 1)
    estimate = sorted_quantile(ordered, quantile)
    return Interval(estimate, ordered[low], ordered[high], below[high] - below[low])


def failure_rate(
    samples: ArrayLike,
    threshold: float | None = None,
    *,
    confidence: float = 0.95,
    higher_is_better: bool = True,
) -> Interval:
    """Return the share of failures, with an exact one-sided upper bound (Clopper–Pearson).

    A run fails if it is lost or scores worse than `threshold`. Booleans mark failures directly.
    """
    check_share("confidence", confidence)
    scores = as_scores(samples, higher_is_better)
    failed = scores == 1 if np.asarray(samples).dtype == bool else np.isinf(scores)
    if threshold is not None:
        failed |= scores < threshold if higher_is_better else scores > threshold
    count, runs = np.count_nonzero(failed), len(scores)
    high = special().betaincinv(count + 1, runs - count, confidence) if count < runs else 1.0
    return Interval(count / runs, 0.0, high, confidence)
