"""Numbers and phrases, as the terminal, the plots and the report all show them."""

import math
from typing import Any

from biconjugate.analysis.comparison import Comparison, Entry
from biconjugate.stats import Interval

_SEEDS = {
    "fresh": "settings were chosen on other seeds, so these seeds are fresh.",
    "reused": "the best setting is shown on the seeds that chose it, which flatters it.",
    "untuned": "one setting was run, so no choice was made on these seeds.",
}


def printable(text: object) -> str:
    """Keep users' text from steering a terminal or breaking an SVG file."""
    return "".join(character if character.isprintable() else " " for character in str(text))


def number(value: float) -> str:
    if not math.isfinite(value):
        return "lost"
    size = abs(value)
    if 1000 <= size < 1e6:
        return f"{value:.0f}"
    return f"{value + 0.0:.{4 if 1 <= size < 1000 else 3 if 1e-3 <= size < 1 else 2}g}"


def percent(share: float) -> str:
    """Round, but never to 0% or 100%, which would claim certainty."""
    if 0 < share < 0.005 or 0.995 <= share < 1:
        return "<1%" if share < 0.5 else ">99%"
    return f"{share:.0%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: list[str]) -> str:
    if len(names) > 5:
        names = [*names[:4], f"{len(names) - 4:,} others"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def span(interval: Interval) -> str:
    return f"[{number(interval.low)}, {number(interval.high)}]"


def mean_cell(entry: Entry) -> str:
    if entry.lost:
        return "none: runs lost"
    bounds = f" {span(entry.mean)}" if len(entry.scores) > 1 else ""
    return number(entry.mean.estimate) + bounds


def confidence_cell(entry: Entry) -> str:
    return f"{math.floor(1000 * entry.tolerance.confidence) / 10:g}%"


def lost_cell(entry: Entry) -> str:
    failed = entry.count("failed")
    return f"{entry.lost - failed}/{len(entry.scores)}" + (f" +{failed} failed" if failed else "")


def setting_value(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else printable(value)


def chosen_setting(entry: Entry) -> str:
    chosen = [name for name in entry.swept if name in entry.setting]
    return ", ".join(f"{name} {setting_value(entry.setting[name])}" for name in chosen)


def choice(entry: Entry) -> str:
    """Describe the search. A stepsize at the end of its range hints at a better one beyond."""
    edge = f"; the {entry.stepsize_edge} stepsize tried" if entry.stepsize_edge else ""
    return f"{chosen_setting(entry) or 'defaults'} (best of {entry.tried:,}{edge})"


def protocol(comparison: Comparison) -> list[str]:
    """Say which preset ran and whether the seeds are fresh."""
    notes: dict[str, list[str]] = {}
    for entry in comparison.entries:
        preset = entry.setting.get("preset")
        notes.setdefault(f"Preset: {preset or 'none (the defaults)'}.", []).append(entry.label)
    for entry in comparison.entries:
        notes.setdefault(f"Seeds: {_SEEDS[entry.seeds]}", []).append(entry.label)
    everyone = len(comparison.entries)
    return [
        printable(note if len(labels) == everyone else note.replace(":", f" of {listed(labels)}:"))
        for note, labels in notes.items()
    ]
