"""Performance and diagnostics over the steps of learning."""

from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import EngFormatter, MaxNLocator

from biconjugate import stats
from biconjugate.analysis.comparison import Comparison, Entry
from biconjugate.analysis.plots.canvas import Scale, Source, axis_or_new, find_task, finish
from biconjugate.analysis.plots.style import FAINT, INK, add_legend, dress, line_styles
from biconjugate.analysis.wording import confidence_cell, percent
from biconjugate.foundation.errors import InputError, unknown_name
from biconjugate.foundation.files import PathLike
from biconjugate.foundation.settings import whole_number
from biconjugate.foundation.trials import PERFORMANCE

Band = Literal["confidence", "tolerance"]

_MEDIAN_SEEDS = 6  # The fewest that bound a median with 95% confidence.
_BLOCK = 2**18  # Numbers summarised at once, which bounds the memory.


def learning_curves(
    results: Source,
    environment: str | None = None,
    *,
    band: Band = "confidence",
    name: str = PERFORMANCE,
    against: str | None = None,
    ax: Axes | None = None,
    save: PathLike | None = None,
) -> Axes:
    """Plot each algorithm's best setting, with a 95% confidence band or a band for 90% of runs.

    `name` picks a diagnostic, and `against` adds the median of another as a thin dashed line. If
    any run was lost there is no mean, so every line is a median.
    """
    if band not in ("confidence", "tolerance"):
        raise unknown_name("band", band, ("confidence", "tolerance"))
    task = find_task(results, environment)
    styles = line_styles([task])
    use_median = band == "tolerance" or any(entry.lost for entry in task.entries)
    lines, reach = [], []
    for entry in _recording(task, name):
        steps, values = task.results.curve_matrix(entry.runs["run_id"], name)
        rows = _centre_and_band(values, band, use_median, _higher_is_better(task, name))
        lines.append((entry, steps, rows))
        # A t interval of few or wild runs reaches beyond every run, and must not set the scale.
        reach.append(np.clip(rows, np.fmin.reduce(values), np.fmax.reduce(values)))
        del values  # Or two large matrices would be held at once.
    references = []
    for entry in _recording(task, against) if against else []:
        steps, values = task.results.curve_matrix(entry.runs["run_id"], str(against))
        median = _centre_and_band(values, "tolerance", True, False)[0]
        references.append((steps, np.where(np.isinf(median), np.nan, median)))

    ax = axis_or_new(ax)
    scale = Scale([*reach, *(line for _, line in references)], not _higher_is_better(task, name))
    legend: dict[str, dict[str, Any]] = {}
    for entry, steps, rows in reversed(lines):
        style = styles[entry.label]
        centre, low, high = scale.clip(rows)
        if len(entry.scores) > 1:
            ax.fill_between(steps, low, high, color=style["color"], alpha=0.2, linewidth=0)
        ax.plot(steps, centre, linewidth=1.5, marker="o" if len(steps) == 1 else "", **style)
        notes = [f"{confidence_cell(entry)} confidence"] if band == "tolerance" else []
        if band == "confidence" and use_median and len(entry.scores) < _MEDIAN_SEEDS:
            notes.append(f"only {percent(stats.quantile_interval(entry.scores).confidence)}")
        legend = {_named(entry, notes): style} | legend
    for steps, line in references:
        legend[str(against)] = {"color": INK, "linestyle": (0, (4, 3)), "linewidth": 0.8}
        ax.plot(steps, scale.clip(line), **legend[str(against)])
    shaded = "90% of runs" if band == "tolerance" else "95% interval"
    label = f"{_quantity(task, name)} ({'median' if use_median else 'mean'}, {shaded})"
    _dress_steps(ax, task, scale, label, legend)
    return finish(ax, save)


def individual_runs(
    results: Source,
    environment: str | None = None,
    *,
    runs: int = 20,
    label: str | None = None,
    name: str = PERFORMANCE,
    ax: Axes | None = None,
    save: PathLike | None = None,
) -> Axes:
    """Plot single runs, evenly spaced from worst to best. A cross marks where one was lost."""
    task, runs = find_task(results, environment), whole_number("runs", runs, low=1)
    entries = {entry.label: entry for entry in _recording(task, name)}
    if label is not None and label not in entries:
        raise unknown_name("label", label, entries)
    drawn = []
    for entry in entries.values():
        sign = 1 if task.higher_is_better else -1
        order = np.argsort(np.nan_to_num(sign * entry.scores, nan=-np.inf))
        picks = order[np.linspace(0, len(order) - 1, min(runs, len(order))).round().astype(int)]
        drawn.append((entry, *task.results.curve_matrix(entry.runs["run_id"][picks], name)))

    ax, styles = axis_or_new(ax), line_styles([task])
    scale = Scale([values for _, _, values in drawn], not _higher_is_better(task, name))
    # The scale is that of all labels, so that plots of single labels can stand side by side.
    drawn = [group for group in drawn if label in (None, group[0].label)]
    for entry, steps, values in reversed(drawn):
        style, shown = styles[entry.label], scale.clip(values.astype(float))
        paths = [np.column_stack([steps, row]) for row in shown]
        ax.add_collection(LineCollection(paths, linewidth=0.7, alpha=0.55, **style))
        stopped = shown[np.isnan(shown[:, -1]) & ~np.isnan(shown[:, 0])]
        last = np.isnan(stopped).argmax(axis=1) - 1
        heights = np.clip(stopped[np.arange(len(last)), last], *scale.limits)
        ax.plot(steps[last], heights, "x", color=style["color"], clip_on=len(last) == 0)
    legend = {
        _named(entry, [f"{len(values)} of {len(entry.scores):,} runs"]): styles[entry.label]
        for entry, _, values in drawn
    }
    _dress_steps(ax, task, scale, _quantity(task, name), legend)
    return finish(ax, save)


def has_curve(task: Comparison, name: str) -> bool:
    return name in task.results.curve_names and any(_records(task, e, name) for e in task.entries)


def _records(task: Comparison, entry: Entry, name: str) -> bool:
    soundest = entry.runs["run_id"][int((entry.runs["status"] == "failed").to_numpy().argmin())]
    return len(task.results.curve_matrix([soundest], name)[0]) > 0


def _recording(task: Comparison, name: str) -> list[Entry]:
    entries = [entry for entry in task.entries if _records(task, entry, name)]
    if not entries:
        raise InputError(f"No run on {task.title} recorded the curve {name!r}.")
    return entries


def _higher_is_better(task: Comparison, name: str) -> bool:
    return task.higher_is_better and name == PERFORMANCE  # Diagnostics blow up as a run diverges.


def _quantity(task: Comparison, name: str) -> str:
    return task.measure if name == PERFORMANCE else name


def _named(entry: Entry, notes: list[str]) -> str:
    notes = [*notes, f"{entry.lost:,} lost"] if entry.lost else notes
    return f"{entry.label} ({', '.join(notes)})" if notes else entry.label


def _centre_and_band(
    values: np.ndarray, band: Band, use_median: bool, higher_is_better: bool
) -> np.ndarray:
    """Return three rows: the centre, the low edge and the high edge."""
    statistic: Any = stats.quantile_interval if use_median else stats.mean_interval
    if band == "tolerance":
        statistic = stats.tolerance_interval
    blocks = np.array_split(values, min(1 + values.size // _BLOCK, values.shape[1]), axis=1)
    intervals = [statistic(block, higher_is_better=higher_is_better) for block in blocks]
    rows = np.hstack([[part.estimate, part.low, part.high] for part in intervals])
    return np.where(
        np.isnan(np.fmin.reduce(values)), np.nan, rows
    )  # A line ends with its last run.


def _dress_steps(
    ax: Axes, task: Comparison, scale: Scale, label: str, legend: dict[str, dict[str, Any]]
) -> None:
    dress(ax, task.title, "steps", label)
    scale.apply(ax.yaxis)
    ax.set_xlim(0, task.steps)
    ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10], integer=True))
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
    ax.grid(axis="y", color=FAINT)
    add_legend(ax, legend)
