"""Which plots a report shows, and their files."""

import base64
import io
import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from matplotlib import style
from matplotlib.figure import Figure
from matplotlib.layout_engine import TightLayoutEngine

from biconjugate.analysis import plots
from biconjugate.analysis.comparison import Comparison
from biconjugate.analysis.plots.canvas import FONTS, SIZE, save_figure
from biconjugate.analysis.plots.curves import has_curve
from biconjugate.analysis.wording import printable
from biconjugate.foundation.trials import PERFORMANCE

MAX_LABELS = 8
_MAX_SETTINGS = 2
_MAX_DIAGNOSTICS = 4
_ONE_FONT = {"axes.unicode_minus": False}  # A true minus would embed the font twice in each PDF.
_SEARCH = "These are the seeds that chose the settings."


@dataclass(frozen=True)
class Picture:
    svg: str  # In base 64. Inside an <img>, nothing in it can run or clash with the page.
    pdf: str  # Relative to the report.
    caption: str


def draw_task(task: Comparison, folder: Path, stem: str) -> list[Picture]:
    """Save the plots of one task as PDFs, and return them for the page."""
    task = replace(task, entries=task.entries[:MAX_LABELS])
    pictures = []
    with style.context(["default", FONTS, _ONE_FONT]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser has its own fonts.
        for name, draw, caption in _plan(task):
            figure = Figure(SIZE)
            draw(task, ax=figure.add_subplot())
            TightLayoutEngine(pad=0.5).execute(figure)  # Once, and not again for each format.
            pdf = f"figures/{stem}-{file_stem(name)}.pdf"
            save_figure(figure, folder / pdf)
            svg = io.BytesIO()
            figure.savefig(svg, format="svg", metadata={"Date": None})
            pictures.append(Picture(base64.b64encode(svg.getvalue()).decode(), pdf, caption))
    return pictures


def file_stem(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[:60].strip("-") or "task"


def _plan(task: Comparison) -> Iterator[tuple[str, Callable[..., object], str]]:
    curves = [name for name in task.results.curve_names if has_curve(task, name)]
    if PERFORMANCE in curves:
        yield "curves", plots.learning_curves, "The average run, and how well it is known."
    yield "distribution", plots.distributions, "Where the runs scored. Narrow is reliable."
    if PERFORMANCE in curves:
        tolerance = partial(plots.learning_curves, band="tolerance")
        yield "tolerance", tolerance, "Where nine in ten runs lie at each step."
        caption = "Single runs, evenly spaced from the worst to the best."
        if len(task.entries) <= 2:
            for place, entry in enumerate(task.entries, 1):
                runs = partial(plots.individual_runs, runs=10, label=entry.label)
                yield f"runs-{place}", runs, caption
        else:
            yield "runs", partial(plots.individual_runs, runs=3), caption

    swept = {name for entry in task.entries for name in entry.swept}
    for setting in sorted(swept, key=lambda name: (name != "stepsize", name))[:_MAX_SETTINGS]:
        caption = f"Sensitivity to {setting}, with other settings at their best. {_SEARCH}"
        yield f"sensitivity-{setting}", partial(plots.sensitivity, setting=setting), caption
    if "stepsize" in swept:
        caption = f"The runs at each stepsize, with the chosen one bold. {_SEARCH}"
        yield "stepsizes", lambda task, ax: plots.stepsize_grid([task], axes=[ax]), caption
    if swept:
        yield "violins", plots.violins, f"Every setting tried, a dot each. {_SEARCH}"

    for name in [n for n in curves if n not in (PERFORMANCE, "max_return")][:_MAX_DIAGNOSTICS]:
        against = "max_return" if name == "max_value" and "max_return" in curves else None
        caption = (
            "The largest value estimate. Above the largest possible return, it is soft divergence."
            if against
            else f"Diagnostic: {printable(name)}."
        )
        yield name, partial(plots.learning_curves, name=name, against=against), caption
