"""Distributions of a score, over seeds and over settings."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure

from biconjugate.analysis.comparison import Comparison, compare
from biconjugate.analysis.plots.canvas import Scale, Source, axis_or_new, find_task, finish
from biconjugate.analysis.plots.sensitivity import scores_by_level, setting_levels
from biconjugate.analysis.plots.style import FAINT, INK, add_legend, dress, line_styles, plain
from biconjugate.analysis.wording import setting_value
from biconjugate.experiments.results import Results
from biconjugate.foundation.errors import InputError
from biconjugate.foundation.files import PathLike

GRID_ROWS = 12
_BINS = 200
_MAX_DOTS = 200
_BACKING = {"facecolor": "white", "alpha": 0.8, "linewidth": 0, "pad": 1}


def distributions(
    results: Source,
    environment: str | None = None,
    *,
    ax: Axes | None = None,
    save: PathLike | None = None,
) -> Axes:
    """Plot the score of each algorithm's best setting over seeds: a density, and a dot a seed."""
    task, ax = find_task(results, environment), axis_or_new(ax)
    _draw_rows(ax, task, {entry.label: entry.scores for entry in task.entries}, mirrored=False)
    dress(ax, task.title, f"{task.metric_name}, by seed")
    return finish(ax, save)


def violins(
    results: Source,
    environment: str | None = None,
    *,
    ax: Axes | None = None,
    save: PathLike | None = None,
) -> Axes:
    """Plot the mean score over all settings tried. A setting that lost any run counts as lost."""
    task, ax = find_task(results, environment), axis_or_new(ax)
    means = {
        entry.label: task.settings.filter(pl.col("label") == entry.label)["mean"].to_numpy()
        for entry in task.entries
    }
    _draw_rows(ax, task, means, mirrored=True)
    dress(ax, task.title, f"mean {task.metric_name}, by setting")
    return finish(ax, save)


def stepsize_grid(
    results: Results | list[Comparison],
    *,
    setting: str = "stepsize",
    axes: Sequence[Axes] | None = None,
    save: PathLike | None = None,
) -> list[Axes]:
    """Plot the distribution over seeds, with a row a stepsize and an axis an environment.

    Other settings are at their best. Each algorithm's chosen stepsize is drawn bold.
    """
    tasks = results if isinstance(results, list) else compare(results)
    levels = setting_levels(tasks, setting, GRID_ROWS)
    if axes is None:
        figure = Figure((1 + 3.2 * len(tasks), 1.4 + 0.5 * len(levels)), layout="constrained")
        axes = list(figure.subplots(1, len(tasks), squeeze=False)[0])
    if len(axes) != len(tasks):
        raise InputError(f"The grid needs one axis for each of {len(tasks)} environments.")
    styles = line_styles(tasks)
    for ax, task in zip(axes, tasks, strict=True):
        scores = scores_by_level(task, setting, levels)
        groups = [runs for by_level in scores.values() for runs in by_level.values()]
        scale = Scale(groups, is_error=not task.higher_is_better)
        chosen = {entry.label: entry.setting.get(setting) for entry in task.entries}
        for line, (label, by_level) in enumerate(scores.items()):
            for row, runs in by_level.items():
                is_bold = levels[row] == chosen[label]
                _draw_density(ax, scale, runs, row, styles[label], False, is_bold)
                height = row - 0.8 + 0.8 * (line + 0.5) / len(scores)
                _note_missing(ax, task, scale, runs, height, styles[label]["color"])
        names = [plain(setting_value(level), 14) if ax is axes[0] else "" for level in levels]
        _dress_rows(ax, scale, names, top=-0.85, ticks=4)
        dress(ax, task.title, task.metric_name, setting if ax is axes[0] else "")
        add_legend(ax, {label: styles[label] for label in scores})
    finish(axes[0], save)
    return list(axes)


def _draw_rows(ax: Axes, task: Comparison, rows: dict[str, np.ndarray], mirrored: bool) -> None:
    scale = Scale(list(rows.values()), is_error=not task.higher_is_better)
    styles = line_styles([task])
    for row, (label, scores) in enumerate(rows.items()):
        style = styles[label]
        _draw_density(ax, scale, scores, row, style, mirrored, is_bold=True)
        shown = np.sort(scale.within(scores))
        dots = shown[np.linspace(0, len(shown) - 1, min(len(shown), _MAX_DOTS)).round().astype(int)]
        jitter = 0.12 * (np.arange(len(dots)) * 0.618 % 1 - 0.5)
        heights = row + jitter + (0 if mirrored else 0.11)
        ax.plot(dots, heights, "o", markersize=3, alpha=0.7, color=style["color"], mew=0)
        _note_missing(ax, task, scale, scores, row - 0.1, style["color"])
    _dress_rows(ax, scale, [plain(label, 20) for label in rows], top=-0.5 if mirrored else -0.85)
    if mirrored:
        ax.set_ylim(len(rows) - 0.5, -0.5)


def _draw_density(
    ax: Axes,
    scale: Scale,
    scores: np.ndarray,
    row: int,
    style: dict[str, Any],
    mirrored: bool,
    is_bold: bool,
) -> None:
    """Draw a Gaussian density, cut off at the extreme scores, since none lay beyond them."""
    flat = scale.flatten(scale.within(scores))
    if not flat.size:
        return
    counts, edges = np.histogram(flat, _BINS, scale.flat_limits)
    centres, width = (edges[:-1] + edges[1:]) / 2, edges[1] - edges[0]
    lower, upper = np.quantile(flat, [0.25, 0.75])
    spread = min(flat.std(), (upper - lower) / 1.34)
    # Silverman's rule, capped so that two modes are not smoothed into one.
    bandwidth = np.clip(0.9 * spread * len(flat) ** -0.2 / width, 1.5, _BINS / 25)
    offsets = np.arange(-_BINS // 8, _BINS // 8 + 1)
    density = np.convolve(counts, np.exp(-0.5 * (offsets / bandwidth) ** 2), mode="same")
    inside = (centres > flat.min() - 2 * width) & (centres < flat.max() + 2 * width)
    x = scale.restore(centres[inside])
    # Lost runs take their share of the height, so a few survivors do not look like a sound whole.
    height = density[inside] / density.max() * len(flat) / len(scores) * (0.4 if mirrored else 0.75)
    below = height if mirrored else np.zeros_like(height)
    outline = np.column_stack([np.r_[x, x[::-1]], np.r_[row - height, row + below[::-1]]])
    ax.add_collection(
        PolyCollection(
            [outline],
            facecolor=to_rgba(style["color"], 0.35 if is_bold else 0.1),
            edgecolor=to_rgba(style["color"], 1 if is_bold else 0.6),
            linewidth=1.2 if is_bold else 0.7,
            linestyle=style["linestyle"],
        ),
        autolim=False,
    )


def _note_missing(
    ax: Axes, task: Comparison, scale: Scale, scores: np.ndarray, height: float, colour: str = INK
) -> None:
    """Count, at the worst end of a row, the scores that have no place on the axis."""
    lost = np.count_nonzero(~np.isfinite(scores))
    beyond = len(scores) - lost - len(scale.within(scores))
    notes = [f"{n:,} {kind}" for n, kind in ((lost, "lost"), (beyond, "off the scale")) if n]
    if notes:
        x, side = (0.01, "left") if task.higher_is_better else (0.99, "right")
        text = f"{' and '.join(notes)}, of {len(scores):,}"
        where = ax.get_yaxis_transform()
        ax.text(
            x,
            height,
            text,
            transform=where,
            ha=side,
            va="center",
            fontsize=8,
            color=colour,
            bbox=_BACKING,
        )


def _dress_rows(ax: Axes, scale: Scale, names: list[str], top: float, ticks: int = 6) -> None:
    scale.apply(ax.xaxis, ticks)
    ax.set_yticks(range(len(names)), names)
    ax.set_ylim(len(names) - 0.7, top)
    ax.grid(axis="y", color=FAINT)
