"""How often each interval holds the truth. Run this file for the table in docs/statistics.md."""

from functools import cache
from statistics import NormalDist

import numpy as np
from scipy.special import ndtr

from biconjugate import stats

RESAMPLES = 500
SHIFT = 0.5  # Of a rival's scores, so that differences are not zero by symmetry.


def normal(random, size):
    return random.normal(size=size)


def skewed(random, size):
    """A long tail of bad runs: minus a log-normal."""
    return -random.lognormal(size=size)


def bimodal(random, size):
    """One run in five fails, ten deviations below the rest."""
    return random.normal(size=size) - 10 * (random.random(size) < 0.2)


SHAPES = {"normal": normal, "skewed": skewed, "bimodal": bimodal}
MEANS = {normal: 0.0, skewed: -np.exp(0.5), bimodal: -2.0}


@cache
def population(shape):
    """A million sorted scores, which stand for the distribution where no formula is at hand."""
    return np.sort(shape(np.random.default_rng(99), 1_000_000))


def share_below(shape, score):
    return population(shape).searchsorted(score) / len(population(shape))


@cache
def true_iqm(shape, strata):
    pooled = np.sort(np.concatenate([population(shape) + SHIFT * i for i in range(strata)]))
    return pooled[len(pooled) // 4 : -len(pooled) // 4].mean()


@cache
def true_improvement(shape):
    """The chance that a run beats a rival that scores Normal(SHIFT, 1)."""
    return ndtr(population(shape) - SHIFT).mean()


def holds(interval, truth):
    return interval.low <= truth <= interval.high


def _mean(method):
    def check(shape, random, seeds):
        interval = stats.mean_interval(shape(random, seeds), method=method, resamples=RESAMPLES)
        return holds(interval, MEANS[shape])

    return check


def _percentile(statistic):
    def check(shape, random, seeds):
        interval = stats.bootstrap_interval(shape(random, seeds), statistic, resamples=RESAMPLES)
        return holds(interval, MEANS[shape] if statistic == "mean" else true_iqm(shape, 1))

    return check


def _stratified(shape, random, seeds):
    scores = shape(random, (seeds, 3)) + SHIFT * np.arange(3)
    interval = stats.stratified_bootstrap_interval(scores, resamples=RESAMPLES)
    return holds(interval, true_iqm(shape, 3))


def _difference(method, paired):
    def check(shape, random, seeds):
        luck = 3 * normal(random, seeds) * paired
        first, second = shape(random, seeds) + luck, normal(random, seeds) + SHIFT + luck
        interval = stats.difference(
            first, second, paired=paired, method=method, resamples=RESAMPLES
        )
        return holds(interval, MEANS[shape] - SHIFT)

    return check


def _improvement(shape, random, seeds):
    interval = stats.probability_of_improvement(shape(random, seeds), normal(random, seeds) + SHIFT)
    return holds(interval, true_improvement(shape))


def _profile(shape, random, seeds):
    scores = {"ours": shape(random, (seeds, 3)), "rival": normal(random, (seeds, 3)) + SHIFT}
    return holds(stats.performance_profile(scores)["ours"], (0.5 + true_improvement(shape)) / 2)


def _median(shape, random, seeds):
    return holds(stats.quantile_interval(shape(random, seeds)), population(shape)[500_000])


def _failure_rate(shape, random, seeds):
    threshold = NormalDist().inv_cdf(0.05)
    return holds(stats.failure_rate(shape(random, seeds), threshold), share_below(shape, threshold))


def _tolerance(shape, random, seeds):
    interval = stats.tolerance_interval(shape(random, seeds))
    return share_below(shape, interval.high) - share_below(shape, interval.low) >= 0.9


INTERVALS = {
    "Mean, t": _mean("t"),
    "Mean, bootstrap-t": _mean("bootstrap-t"),
    "Mean, percentile": _percentile("mean"),
    "IQM, percentile": _percentile("iqm"),
    "IQM, stratified": _stratified,
    "Unpaired, t": _difference("t", paired=False),
    "Unpaired, bootstrap-t": _difference("bootstrap-t", paired=False),
    "Paired, t": _difference("t", paired=True),
    "Paired, bootstrap-t": _difference("bootstrap-t", paired=True),
    "Improvement": _improvement,
    "Profile": _profile,
    "Median": _median,
    "Failure rate": _failure_rate,
    "Tolerance": _tolerance,
}


def coverage(name, shape, seeds, studies):
    random = np.random.default_rng(seeds)
    return np.mean([INTERVALS[name](SHAPES[shape], random, seeds) for _ in range(studies)])


if __name__ == "__main__":
    for name in INTERVALS:
        cells = (
            " / ".join(f"{100 * coverage(name, shape, n, 2000):.0f}" for n in (10, 30, 100))
            for shape in SHAPES
        )
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
