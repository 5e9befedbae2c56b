"""What a figure is, and what the studies share in drawing and reading their runs."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas

from biconjugate import plots
from biconjugate.analysis.comparison import Comparison, Entry, compare
from biconjugate.analysis.plots.style import add_legend, dress
from biconjugate.foundation.trials import PERFORMANCE
from biconjugate.stats import Interval
from biconjugate.thesis.claims import Claim
from biconjugate.thesis.jobs import Job, Tasks

Analysis = Callable[..., list[Claim]]


@dataclass(frozen=True)
class Figure:
    """`analyse(canvas, *data)` draws the data of each of `jobs(scale)`, and returns the claims."""

    id: str
    title: str
    jobs: Sequence[Callable[[str], Job]]
    analyse: Analysis
    note: str  # What we had to choose, and what differs from the thesis.
    stand_in: bool  # Whether it rests on a problem whose numbers the thesis does not give.

    @property
    def name(self) -> str:
        return self.id.replace("table-", "Table ") if "table" in self.id else f"Figure {self.id}"


def figure(
    id: str, title: str, *jobs: Callable[[str], Job], stand_in: bool = False
) -> Callable[[Analysis], Figure]:
    """Declare a figure. The function's docstring is its note in the manual."""

    def declare(analyse: Analysis) -> Figure:
        paragraphs = (analyse.__doc__ or "").split("\n\n")
        note = "\n\n".join(" ".join(paragraph.split()) for paragraph in paragraphs)
        return Figure(id, title, jobs, analyse, note, stand_in)

    return declare


def grid(canvas: Canvas, rows: int, columns: int, height: float = 2.9) -> np.ndarray:
    canvas.set_size_inches(max(3.5 * columns, 5.5), height * rows)
    return canvas.subplots(rows, columns, squeeze=False)


def panels(canvas: Canvas, tasks: Tasks, height: float = 2.9) -> Iterator[tuple[Axes, Comparison]]:
    """Pair each environment with an axis, in rows of up to four."""
    columns = len(tasks) if len(tasks) <= 4 else 3
    axes = grid(canvas, -(-len(tasks) // columns), columns, height).ravel()
    for spare in axes[len(tasks) :]:
        spare.remove()
    return zip(axes, tasks.values(), strict=False)


def bars(
    ax: Axes,
    groups: Sequence[str],
    series: Mapping[str, Sequence[Interval]],
    colours: Sequence[Any],
    quantity: str,
) -> np.ndarray:
    """Draw a bar with its interval for each series and group, and return their positions."""
    width = 0.8 / len(series)
    places = np.arange(len(groups)) + width * (np.arange(len(series))[:, None] + 0.5) - 0.4
    for x, values, shade in zip(places, series.values(), colours, strict=True):
        estimate, low, high = np.array([(v.estimate, v.low, v.high) for v in values]).T
        ax.bar(x, np.minimum(estimate, 1e9), width, color=shade)
        ax.vlines(x, low, high, color="black", linewidth=0.8)
    ax.set_xticks(range(len(groups)), groups)
    dress(ax, "", "", quantity)
    shades = zip(series, colours, strict=True)
    add_legend(ax, {name: {"color": shade, "linewidth": 6} for name, shade in shades})
    return places


def draw_sensitivity(ax: Axes, task: Comparison) -> dict[str, Any]:
    """Plot against the stepsize in a small panel. Return its legend, for panels to share."""
    legend = plots.sensitivity(task, ax=ax).get_legend()
    assert legend is not None
    legend.remove()
    ax.set_title(task.title, fontsize=10)
    ax.tick_params(axis="x", labelrotation=45)
    names = (text.get_text() for text in legend.get_texts())
    return dict(zip(names, legend.legend_handles, strict=True))


def entry(task: Comparison, label: str) -> Entry:
    return next(entry for entry in task.entries if entry.label == label)


def scores(task: Comparison, label: str) -> np.ndarray:
    """Return the scores of a label's chosen setting, in order of seed. NaN is a lost run."""
    return entry(task, label).scores


def best_label(task: Comparison, labels: Iterable[str]) -> str:
    """Return the label that did best in the search, so that its fresh seeds stay unbiased."""
    ranked = task.settings["label"]
    return str(ranked.filter(ranked.is_in(list(labels)))[0])


def curves(task: Comparison, label: str, name: str = PERFORMANCE) -> tuple[np.ndarray, np.ndarray]:
    steps, values = task.results.curve_matrix(entry(task, label).runs["run_id"], name)
    return steps, values.astype(float)


def searched(task: Comparison, label: str, per: str = "config_id") -> np.ndarray:
    """Return the search's scores, [seeds, values of `per`], with other settings at their best."""
    best = task.settings.filter(label=label).unique(per, keep="first", maintain_order=True)
    runs = task.search.filter(pl.col("config_id").is_in(best["config_id"].to_list()), label=label)
    return runs.sort("seed", per)[task.metric].to_numpy().reshape(-1, len(best))


def only(task: Comparison, *labels: str) -> Comparison:
    """Keep these labels, in this order."""
    return replace(task, entries=[entry(task, label) for label in labels])


def by_auc(tasks: Tasks) -> Tasks:
    """Judge control runs by their whole curves. Plots otherwise show the last quarter."""
    found = {}
    for name, task in tasks.items():
        results = copy(task.results)
        results.runs = results.runs.with_columns(final="auc")
        found[name] = replace(compare(results)[0], metric="auc")
    return found
