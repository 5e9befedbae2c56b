"""Comparisons that need only the order of scores, so lost runs and wild scales do no harm."""

from collections.abc import Mapping
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from biconjugate.foundation.errors import InputError
from biconjugate.stats.means import student_quantile
from biconjugate.stats.samples import Interval, Strata, as_scores, as_strata, check_share


def probability_of_improvement(
    first: ArrayLike, second: ArrayLike, *, confidence: float = 0.95, higher_is_better: bool = True
) -> Interval:
    """Return the chance that a run of `first` beats a run of `second`. A tie counts half.

    The interval is Wilson's, at the largest variance that any two distributions can give.
    """
    check_share("confidence", confidence)
    a, b = (
        _oriented(as_scores(runs, higher_is_better), higher_is_better) for runs in (first, second)
    )
    chance = _share_beaten(a, b).mean()
    weight = NormalDist().inv_cdf((1 + confidence) / 2) ** 2 / min(len(a), len(b))
    centre = (chance + weight / 2) / (1 + weight)
    reach = np.sqrt(weight * chance * (1 - chance) + weight**2 / 4) / (1 + weight)
    low, high = np.clip([centre - reach, centre + reach], [0, chance], [chance, 1])
    return Interval(chance, low, high, confidence)


def black_vote(scores: ArrayLike, *, higher_is_better: bool = True) -> int:
    """Return the winner among the candidates of `scores[ballots, candidates]`.

    It is the one that beats each other head to head (Condorcet), or else has the best mean rank
    (Borda). A ballot is one seed of one environment. The first of equals wins.
    """
    ballots = _oriented(as_scores(scores, higher_is_better, dimensions=(2,)), higher_is_better)
    # Only the survivor of a knockout can beat all others, so no table of all pairs is needed.
    survivor = 0
    for rival in range(1, ballots.shape[1]):
        if _margin(ballots[:, rival], ballots[:, survivor]) > 0:
            survivor = rival
    if np.count_nonzero(_margin(ballots[:, [survivor]], ballots) <= 0) == 1:
        return survivor
    return int(np.argmax(sum(_half_points(ballot, ballot) for ballot in ballots)))


def profile_scores(
    scores: Mapping[str, Strata], *, higher_is_better: bool = True
) -> dict[str, dict[Any, np.ndarray]]:
    """Put every run on a scale from 0 to 1: its chance to beat a random algorithm's random run.

    `scores` maps each algorithm to [runs, environments], or to each environment's runs. The result
    maps each algorithm, then each environment, to its runs (Jordan et al., 2020).
    """
    tables = _tables(scores, higher_is_better)
    return {
        algorithm: {
            environment: _mean_share(runs, [rival[environment] for rival in tables.values()])
            for environment, runs in table.items()
        }
        for algorithm, table in tables.items()
    }


def performance_profile(
    scores: Mapping[str, Strata], *, confidence: float = 0.95, higher_is_better: bool = True
) -> dict[str, Interval]:
    """Return each algorithm's mean `profile_scores`, with all environments weighted equally.

    The interval allows for the noise of the rivals' runs too, since they make the scale.
    """
    check_share("confidence", confidence)
    tables = _tables(scores, higher_is_better)
    fewest = min(len(runs) for table in tables.values() for runs in table.values())
    intervals = {}
    for algorithm, table in tables.items():
        estimate = variance = 0.0
        weight = 1 / (len(tables) * len(table))
        for environment, runs in table.items():
            rivals = [other[environment] for other in tables.values() if other is not table]
            wins = 0.5 + len(rivals) * _mean_share(runs, rivals)  # It ties with itself.
            estimate += weight * wins.mean()
            # Each sample adds the variance of its runs' influence (DeLong et al., 1988).
            for influence in [wins, *(_share_beaten(rival, runs) for rival in rivals)]:
                variance += weight**2 * influence.var() / max(len(influence) - 1, 1)
        reach = student_quantile(fewest - 1, confidence) * variance**0.5 if fewest > 1 else 1
        low, high = np.clip([estimate - reach, estimate + reach], 0, 1)
        intervals[algorithm] = Interval(estimate, low, high, confidence)
    return intervals


def _tables(scores: Mapping[str, Strata], higher_is_better: bool) -> dict[str, dict[Any, Any]]:
    if not isinstance(scores, Mapping) or len(scores) < 2:
        raise InputError("Scores must map the names of at least two algorithms to their runs.")
    tables = {
        algorithm: {
            environment: _oriented(runs, higher_is_better)
            for environment, runs in as_strata(table, higher_is_better).items()
        }
        for algorithm, table in scores.items()
    }
    first, *others = tables
    for other in others:
        if tables[other].keys() != tables[first].keys():
            raise InputError(f"{first!r} and {other!r} must have the same environments.")
    return tables


def _oriented(scores: np.ndarray, higher_is_better: bool) -> np.ndarray:
    return scores if higher_is_better else -scores


def _margin(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    return (ours > theirs).sum(axis=0) - (ours < theirs).sum(axis=0)


def _half_points(runs: np.ndarray, rivals: np.ndarray) -> np.ndarray:
    """Give each run two points for every rival that it beats, and one for every tie."""
    ordered = np.sort(rivals)
    return ordered.searchsorted(runs, "left") + ordered.searchsorted(runs, "right")


def _share_beaten(runs: np.ndarray, rivals: np.ndarray) -> np.ndarray:
    return _half_points(runs, rivals) / (2 * len(rivals))


def _mean_share(runs: np.ndarray, groups: list[np.ndarray]) -> np.ndarray:
    return np.mean([_share_beaten(runs, rivals) for rivals in groups], axis=0)
