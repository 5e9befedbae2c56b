"""The plain-language verdict on one task. It names a winner only when the data show one."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from biconjugate import stats
from biconjugate.analysis.comparison import Comparison, Entry
from biconjugate.analysis.wording import counted, listed, number, percent, printable, span
from biconjugate.stats.samples import special

MIN_SEEDS = 5
_FALSE_ALARMS = 0.05
_DETAILED_RIVALS = 3


@dataclass(frozen=True)
class Verdict:
    headline: str
    details: list[str]
    winner: str | None  # The label that is clearly better than every other.


def judge(comparison: Comparison) -> Verdict:
    leader, *rivals = comparison.entries
    winner = None
    if leader.lost_share == 1:
        headline = "Every run diverged or failed."
    elif not rivals:
        headline = f"Only {leader.label} was run, so there is nothing to compare."
    elif (seeds := min(len(entry.scores) for entry in (leader, rivals[0]))) < MIN_SEEDS:
        headline = (
            f"No clear difference: {counted(seeds, 'seed')} cannot show one. "
            f"Run at least {MIN_SEEDS}, and better 50."
        )
    else:
        headline, winner = _headline(leader, rivals)
    details = [_duel(leader, rival) for rival in rivals[:_DETAILED_RIVALS]]
    details.append(_reliability(comparison.entries[: 1 + _DETAILED_RIVALS]))
    details += [_losses(comparison.entries), _losses_in_search(comparison)]
    return Verdict(printable(headline), [printable(line) for line in details if line], winner)


def _headline(leader: Entry, rivals: list[Entry]) -> tuple[str, str | None]:
    # The data chose the leader, so the risk is shared among two tests of every possible pair.
    risk = _FALSE_ALARMS / (len(rivals) * (len(rivals) + 1))
    beaten, level, mixed = [], [], []
    for rival in rivals:
        if min(len(leader.scores), len(rival.scores)) < MIN_SEEDS:
            level.append(rival.label)
            continue
        chance = _chance(leader, rival, 1 - risk)
        if chance.high < 0.5:
            mixed.append(rival)
        elif chance.low > 0.5 or _is_better_overall(leader, rival, risk):
            beaten.append(rival.label)
        else:
            level.append(rival.label)

    if len(beaten) == len(rivals):
        return f"{leader.label} did better than {listed(beaten)}.", leader.label
    sentences = []
    if mixed:
        fewer = any(rival.lost_share > leader.lost_share for rival in mixed)
        merit = "lost runs less often" if fewer else "had the better mean"
        sentences.append(
            f"No clear winner: a typical run of {listed([rival.label for rival in mixed])} did "
            f"better, but {leader.label} {merit}."
        )
    if level:
        sentences.append(f"No clear difference between {listed([leader.label, *level])}.")
    if beaten:
        sentences.append(f"{leader.label} did better than {listed(beaten)}.")
    return " ".join(sentences), None


def _chance(leader: Entry, rival: Entry, confidence: float = 0.95) -> stats.Interval:
    return stats.probability_of_improvement(
        leader.scores, rival.scores, confidence=confidence, higher_is_better=leader.higher_is_better
    )


def _lead(leader: Entry, rival: Entry, confidence: float = 0.95) -> stats.Interval:
    ordered = (leader, rival) if leader.higher_is_better else (rival, leader)
    return stats.difference(*(entry.scores for entry in ordered), confidence=confidence)


def _is_better_overall(leader: Entry, rival: Entry, risk: float) -> bool:
    """Compare means. Where lost runs leave none, compare how many were lost (Fisher's test)."""
    if not (leader.lost or rival.lost):
        return bool(_lead(leader, rival, 1 - risk).low > 0)
    ours, theirs, lost = len(leader.scores), len(rival.scores), leader.lost + rival.lost
    counts = np.arange(max(0, lost - theirs), leader.lost + 1)
    ways = _log_choose(ours, counts) + _log_choose(theirs, lost - counts)
    return bool(np.exp(ways - _log_choose(ours + theirs, lost)).sum() < risk / 2)


def _log_choose(total: int, chosen: np.ndarray | int) -> np.ndarray:
    return -np.log(total + 1) - special().betaln(chosen + 1, total - chosen + 1)


def _duel(leader: Entry, rival: Entry) -> str:
    if min(len(leader.scores), len(rival.scores)) < MIN_SEEDS or leader.lost_share == 1:
        return ""
    chance = _chance(leader, rival)
    sentence = (
        f"A run of {leader.label} beats a run of {rival.label} {percent(chance.estimate)} of the "
        f"time [{percent(chance.low)}, {percent(chance.high)}]"
    )
    if leader.lost or rival.lost:
        return f"{sentence}."
    lead = _lead(leader, rival)
    return f"{sentence}, and its mean leads by {number(lead.estimate)} {span(lead)}."


def _reliability(entries: list[Entry]) -> str:
    reached = [
        f"{number(entry.worst_tenth)} with {entry.label}"
        for entry in entries
        if len(entry.scores) >= 10 and np.isfinite(entry.worst_tenth)  # `_losses` tells the rest.
    ]
    if not reached:
        return ""
    bound = "at least" if entries[0].higher_is_better else "at most"
    return f"Nine in ten of these runs reached {bound} {listed(reached)}."


def _losses(entries: list[Entry]) -> str:
    losses = [
        f"{entry.lost:,} of {len(entry.scores):,} with {entry.label}"
        for entry in entries
        if entry.lost
    ]
    if losses:
        return f"Runs lost (diverged or failed), which rank last: {listed(losses)}."
    fewest = min(entries, key=lambda entry: len(entry.scores))
    bound = stats.failure_rate(fewest.scores).high
    return f"None of these runs diverged to infinity, which bounds each rate at {100 * bound:.3g}%."


def _losses_in_search(comparison: Comparison) -> str:
    """Count the lost runs that showing only the best settings would hide."""
    counts = (
        comparison.settings.group_by("label")
        .agg(pl.col("runs").sum(), lost=(pl.col("diverged") + pl.col("failed")).sum())
        .filter(pl.col("lost") > 0)
        .rows_by_key("label", unique=True)
    )
    losses = [
        "{1:,} of {0:,} with {2}".format(*counts[entry.label], entry.label)
        for entry in comparison.entries
        if entry.tried > 1 and entry.label in counts
    ]
    return f"Runs lost over all settings tried: {listed(losses)}." if losses else ""
