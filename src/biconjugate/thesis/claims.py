"""Claims, the numbers that bear on them, and the verdict that follows."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from biconjugate import stats
from biconjugate.stats import Interval

REPRODUCED, NOT_REPRODUCED = "reproduced", "not reproduced"
INCONCLUSIVE = "inconclusive at this scale"
SUPPORTS, CONTRADICTS, OPEN = "supports", "contradicts", "open"

FEWEST_SEEDS = 5  # Fewer can agree by luck, and then an interval has no width.


@dataclass(frozen=True)
class Measure:
    """A number, and the open range in which the claim needs it."""

    name: str
    value: Interval
    above: float = -math.inf
    below: float = math.inf

    @property
    def reading(self) -> str:
        low, high = self.value.low, self.value.high
        if (low > self.above or self.above == -math.inf) and (
            high < self.below or self.below == math.inf
        ):
            return OPEN if math.isnan(low + high) else SUPPORTS
        ruled_out = -math.inf < self.above >= high or math.inf > self.below <= low
        return CONTRADICTS if ruled_out else OPEN


@dataclass(frozen=True)
class Claim:
    """What the thesis says. It needs all of its measures, or with `mostly` over half of them."""

    statement: str
    quantity: str
    measures: list[Measure]
    mostly: bool = False

    @property
    def verdict(self) -> str:
        readings = [measure.reading for measure in self.measures]
        needed = len(readings) // 2 + 1 if self.mostly else len(readings)
        if readings.count(SUPPORTS) >= needed:
            return REPRODUCED
        if len(readings) - readings.count(CONTRADICTS) < needed:
            return NOT_REPRODUCED
        return INCONCLUSIVE


def each(values: Iterable[tuple[str, Interval]], **needs: float) -> list[Measure]:
    """Return measures that all need the same range."""
    return [Measure(name, value, **needs) for name, value in values]


def exactly(value: float) -> Interval:
    return Interval(value, value, value, 1.0)


def mean(samples: np.ndarray) -> Interval:
    return _trusted(stats.mean_interval(samples), samples)


def difference(first: np.ndarray, second: np.ndarray) -> Interval:
    return _trusted(stats.difference(first, second), first, second)


def median(samples: np.ndarray, higher_is_better: bool = True) -> Interval:
    found = stats.quantile_interval(samples, higher_is_better=higher_is_better)
    return found if found.confidence >= 0.95 else _unbounded(found)


def ratio(first: np.ndarray, second: np.ndarray) -> Interval:
    """Bound a ratio of mean errors on the same seeds, by the delta method. NaN is a lost run."""
    top, bottom = (np.nan_to_num(np.mean(x, dtype=float), nan=np.inf) for x in (first, second))
    with np.errstate(divide="ignore", invalid="ignore"):
        estimate = top / bottom
    if not 0 < estimate < np.inf:
        return _trusted(exactly(estimate), first)
    noise = mean((first - estimate * second) / bottom)
    return Interval(estimate, max(estimate + noise.low, 0), estimate + noise.high, noise.confidence)


def scaled(value: Interval, factor: float) -> Interval:
    estimate, low, high = (factor * x for x in (value.estimate, value.low, value.high))
    return Interval(estimate, low, high, value.confidence)


def deviations(scores: np.ndarray) -> np.ndarray:
    """Return each run's distance from the median, whose mean measures spread (Brown–Forsythe)."""
    return np.abs(scores - np.median(scores, axis=0))


def _trusted(value: Interval, *samples: np.ndarray) -> Interval:
    return value if min(map(len, samples)) >= FEWEST_SEEDS else _unbounded(value)


def _unbounded(value: Interval) -> Interval:
    return Interval(value.estimate, -math.inf, math.inf, value.confidence)
