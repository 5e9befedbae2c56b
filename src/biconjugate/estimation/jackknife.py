"""An interval from fitting again with each group of whole episodes left out."""

from collections.abc import Callable

import numpy as np

from biconjugate.estimation.fixed_point import NoAnswerError
from biconjugate.estimation.model import Basis
from biconjugate.estimation.transitions import Transitions
from biconjugate.stats.means import student_quantile

CONFIDENCE = 0.95

Refit = Callable[[np.ndarray], tuple[Basis, np.ndarray]]

_WILD = 1e6  # A refit this many times the largest reward away has no solution of its own.


def margin(data: Transitions, groups: list[np.ndarray], basis: Basis, refit: Refit) -> float:
    """Return half the interval's width: infinite if the answer hangs on a single group."""
    if len(groups) < 2:
        return np.inf
    firsts, is_lone, values = data.firsts, data.episodes.count == 1, []
    all_firsts = _sum_of_vectors(data, basis, firsts)
    for rows in groups:
        try:
            refitted, weights = refit(rows)
        except NoAnswerError:
            return np.inf
        left_out = firsts[:0] if is_lone else rows[data.episodes.position[rows] == 0]
        total = all_firsts if refitted is basis else _sum_of_vectors(data, refitted, firsts)
        total = total - _sum_of_vectors(data, refitted, left_out)
        values.append(total @ weights / (len(firsts) - len(left_out)))
    if not np.ptp(values) <= _WILD * np.abs(data.rewards).max():
        return np.inf
    freedom = len(groups) - 1
    return float(student_quantile(freedom, CONFIDENCE) * np.sqrt(freedom * np.var(values)))


def _sum_of_vectors(data: Transitions, basis: Basis, rows: np.ndarray) -> np.ndarray:
    total, step = np.zeros(basis.size), basis.encoding.block_rows
    for start in range(0, len(rows), step):
        total += basis.vectors(data.states, data.episodes.order[rows[start : start + step]]).sum(0)
    return total
