"""What every statistic shares: checked scores, intervals and resampling."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from biconjugate.foundation.errors import InputError

# Scores by environment: a matrix [runs, environments], or each environment's name and its runs.
Strata = ArrayLike | Mapping[str, ArrayLike]

MAX_RESAMPLES = 10_000_000
_BLOCK = 2**20  # Numbers resampled at once, which bounds the memory.


@dataclass(frozen=True)
class Interval:
    """An estimate and its bounds: floats, or arrays with one entry for each column of samples."""

    estimate: Any
    low: Any
    high: Any
    confidence: float

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if np.ndim(value) == 0:
                object.__setattr__(self, name, float(value))


def special() -> ModuleType:
    """Import SciPy only for the statistics that need it: a vote should not wait for it."""
    import scipy.special

    return scipy.special


def as_scores(
    samples: ArrayLike, higher_is_better: bool = True, dimensions: Sequence[int] = (1,)
) -> np.ndarray:
    """Return a float64 copy in which lost runs have the worst possible score."""
    try:
        scores = np.array(samples, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"Scores must be an array of numbers ({error}).") from None
    if scores.ndim not in dimensions or scores.size == 0:
        allowed = " or ".join(map(str, dimensions))
        raise InputError(
            f"Scores must be a {allowed}-dimensional array that is not empty, "
            f"but have shape {scores.shape}."
        )
    lost = ~np.isfinite(scores)
    if np.ma.isMaskedArray(samples):
        lost |= np.ma.getmaskarray(samples)
    scores[lost] = -np.inf if higher_is_better else np.inf
    return scores


def as_strata(scores: Strata, higher_is_better: bool) -> dict[Any, np.ndarray]:
    if not isinstance(scores, Mapping):
        return dict(enumerate(as_scores(scores, higher_is_better, dimensions=(2,)).T))
    if not scores:
        raise InputError("Scores must hold at least one environment.")
    return {name: as_scores(runs, higher_is_better) for name, runs in scores.items()}


def check_share(name: str, value: float) -> None:
    if not (isinstance(value, Real) and 0 < value < 1):
        raise InputError(f"{name} = {value!r}: must lie between 0 and 1, such as 0.95.")


def sorted_quantile(ordered: np.ndarray, share: float) -> np.ndarray:
    """Interpolate as NumPy does, but give infinity, not NaN, next to a lost run."""
    index, weight = divmod(share * (len(ordered) - 1), 1)
    below = ordered[int(index)]
    if weight == 0:
        return below
    above = ordered[int(index) + 1]
    return np.where(below == above, below, (1 - weight) * below + weight * above)


def resample(
    groups: Sequence[np.ndarray],
    statistic: Callable[[list[np.ndarray]], np.ndarray],
    resamples: int,
    seed: int,
) -> np.ndarray:
    """Return the sorted values of a statistic that takes [resamples, runs] for each group."""
    if not (isinstance(resamples, int | np.integer) and 100 <= resamples <= MAX_RESAMPLES):
        raise InputError(
            f"resamples = {resamples!r}: must be a whole number from 100 to {MAX_RESAMPLES:,}."
        )
    random = np.random.default_rng(seed)
    rows = max(1, _BLOCK // sum(map(len, groups)))
    blocks = [
        statistic([random.choice(g, (min(rows, resamples - done), len(g))) for g in groups])
        for done in range(0, resamples, rows)
    ]
    return np.sort(np.concatenate(blocks), axis=0)


def central_range(ordered: np.ndarray, confidence: float) -> tuple[np.ndarray, np.ndarray]:
    outside = int((1 - confidence) / 2 * (len(ordered) - 1))
    return ordered[outside], ordered[-1 - outside]
