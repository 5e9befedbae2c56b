"""How performance depends on one setting."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from biconjugate import stats
from biconjugate.analysis.comparison import Comparison
from biconjugate.analysis.plots.canvas import Scale, Source, axis_or_new, find_task, finish
from biconjugate.analysis.plots.style import FAINT, add_legend, dress, line_styles, plain
from biconjugate.analysis.wording import setting_value
from biconjugate.foundation.errors import unknown_name
from biconjugate.foundation.files import PathLike

_MAX_LEVELS = 200
_MAX_TICKS = 7


def sensitivity(
    results: Source,
    environment: str | None = None,
    *,
    setting: str = "stepsize",
    ax: Axes | None = None,
    save: PathLike | None = None,
) -> Axes:
    """Plot the mean and its 95% interval at each value of a setting, with the others at their best.

    A value that lost runs has no mean: the line breaks, and a cross at the worst edge marks it.
    """
    task = find_task(results, environment)
    levels = setting_levels([task], setting, _MAX_LEVELS)
    scores = scores_by_level(task, setting, levels)
    scores = {label: found for label, found in scores.items() if len(found) > 1} or scores
    is_numeric = task.settings[setting].dtype.is_numeric()
    positions = np.array(levels, dtype=float) if is_numeric else np.arange(len(levels))
    lines, reach = {}, []
    for label, by_level in scores.items():
        means = [
            stats.mean_interval(runs, higher_is_better=task.higher_is_better)
            for runs in by_level.values()
        ]
        rows = np.array([[mean.estimate, mean.low, mean.high] for mean in means]).T
        lines[label] = positions[list(by_level)], rows
        # As for curves, an interval that reaches beyond every run does not set the scale.
        seen = np.concatenate(list(by_level.values()))
        reach.append(
            np.clip(rows, np.fmin.reduce(seen), np.fmax.reduce(seen))[:, np.isfinite(rows[0])]
        )

    ax, styles = axis_or_new(ax), line_styles([task])
    scale = Scale(reach, is_error=not task.higher_is_better)
    legend = {label: styles[label] for label in lines}
    for index, (label, (x, rows)) in enumerate(lines.items()):
        style, lost, shown = styles[label], np.isinf(rows[0]), np.abs(rows[0]) <= scale.ceiling
        mean, low, high = scale.clip(np.where(shown & np.isfinite(rows), rows, np.nan))
        ax.plot(x, mean, marker="o", markersize=4, **style)
        ax.vlines(x, low, high, color=style["color"], linewidth=1)
        edge = 0.03 * (index + 1) if task.higher_is_better else 1 - 0.03 * (index + 1)
        for name, marker, marked in (
            ("runs lost", "x", lost),
            ("off the scale", "d", ~shown & ~lost),
        ):
            if marked.any():
                legend[name] = {"color": "grey", "marker": marker, "linestyle": ""}
                points = x[marked], np.full(marked.sum(), edge)
                ax.plot(*points, marker, color=style["color"], transform=ax.get_xaxis_transform())
    if is_numeric and positions[0] > 0 and positions[-1] >= 4 * positions[0]:
        ax.set_xscale("log")
        ax.xaxis.set_minor_locator(NullLocator())
    ticks = range(0, len(levels), 1 + (len(levels) - 1) // _MAX_TICKS)
    ax.set_xticks(positions[ticks], [plain(setting_value(levels[i]), 14) for i in ticks])
    dress(ax, task.title, setting, task.metric_name)
    scale.apply(ax.yaxis)
    ax.grid(axis="y", color=FAINT)
    add_legend(ax, legend)
    return finish(ax, save)


def setting_levels(tasks: list[Comparison], setting: str, limit: int) -> list:
    """Return a setting's values in order, evenly thinned to at most `limit`."""
    names = [
        name
        for name in tasks[0].results.setting_names
        if any(task.settings[name].is_not_null().any() for task in tasks)
    ]
    if setting not in names:
        raise unknown_name("setting", setting, names)
    values = pl.concat([task.settings[setting] for task in tasks]).drop_nulls().unique().sort()
    picks = np.linspace(0, len(values) - 1, min(limit, len(values))).round().astype(int)
    return values[picks].to_list()


def scores_by_level(
    task: Comparison, setting: str, levels: list
) -> dict[str, dict[int, np.ndarray]]:
    """For each label and each index into `levels`, return the runs of the best setting there."""
    keys = pl.DataFrame({setting: levels}, {setting: task.settings[setting].dtype})
    best = (
        task.settings.unique(["label", setting], keep="first", maintain_order=True)
        .join(keys.with_row_index("level"), on=setting)
        .select("label", "config_id", "level")
    )
    runs = task.search.select("label", "config_id", task.metric).join(
        best, on=["label", "config_id"]
    )
    scores: dict[str, dict[int, np.ndarray]] = {entry.label: {} for entry in task.entries}
    grouped = runs.group_by("label", "level").agg(task.metric).sort("level")
    for label, level, values in grouped.iter_rows():
        if label in scores:
            scores[label][level] = np.array(values, dtype=float)
    return {label: by_level for label, by_level in scores.items() if by_level}
