"""Statistics of reliability on plain arrays, with runs along the first axis.

A score that is not finite stands for a run that diverged or failed. It is never dropped: it ranks
below every other, as minus infinity (plus infinity with `higher_is_better=False`).
"""

from biconjugate.stats.bootstrap import bootstrap_interval, iqm, stratified_bootstrap_interval
from biconjugate.stats.means import difference, mean_interval
from biconjugate.stats.order import failure_rate, quantile_interval, tolerance_interval
from biconjugate.stats.ranks import (
    black_vote,
    performance_profile,
    probability_of_improvement,
    profile_scores,
)
from biconjugate.stats.samples import Interval

__all__ = [
    "Interval",
    "black_vote",
    "bootstrap_interval",
    "difference",
    "failure_rate",
    "iqm",
    "mean_interval",
    "performance_profile",
    "probability_of_improvement",
    "profile_scores",
    "quantile_interval",
    "stratified_bootstrap_interval",
    "tolerance_interval",
]
