"""The report: one HTML page that needs no other file, with CSV tables and PDF figures beside it."""

from pathlib import Path

import jinja2
import polars as pl

from biconjugate import __version__
from biconjugate.analysis import wording
from biconjugate.analysis.comparison import Comparison, compare
from biconjugate.analysis.figures import MAX_LABELS, Picture, draw_task, file_stem
from biconjugate.analysis.plots.style import colour
from biconjugate.analysis.summary import settings_table, summary_table
from biconjugate.analysis.verdict import judge
from biconjugate.experiments.results import Results, load_results
from biconjugate.foundation.files import PathLike, atomic_path
from biconjugate.foundation.spreadsheets import write_csv

# Past these limits the page says what it leaves out. The CSV files always hold everything.
_MAX_TASKS = 100
_MAX_PLOTTED_TASKS = 6
_MAX_ROWS = 50
_MAX_ERRORS = 5


def report(folder: PathLike) -> Path:
    """Write the report of the results in `folder` into it, and return the path of the page."""
    return write_report(load_results(folder), folder)


def write_report(results: Results, folder: PathLike) -> Path:
    folder, tasks = Path(folder), compare(results)
    write_csv(summary_table(tasks), folder / "tables" / "summary.csv")
    write_csv(pl.concat(map(settings_table, tasks)), folder / "tables" / "settings.csv")
    write_csv(results.runs, folder / "tables" / "runs.csv")

    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("biconjugate.analysis"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pictures = _draw(tasks[:_MAX_PLOTTED_TASKS], folder)
    page = pages.get_template("report.html").render(
        sections=[
            (task, judge(task), pictures[index] if index < len(pictures) else [])
            for index, task in enumerate(tasks[:_MAX_TASKS])
        ],
        tasks=len(tasks),
        runs=len(results.runs),
        errors=_common_errors(results.runs),
        max_rows=_MAX_ROWS,
        max_labels=MAX_LABELS,
        version=__version__,
        colour=colour,
        say=wording,
    )
    with atomic_path(folder / "report.html") as temporary:
        temporary.write_text(page, encoding="utf-8")
    return folder / "report.html"


def _draw(tasks: list[Comparison], folder: Path) -> list[list[Picture]]:
    stems = [file_stem(task.title) for task in tasks]
    return [
        draw_task(task, folder, stem if stems.count(stem) == 1 else f"{stem}-{index + 1}")
        for index, (task, stem) in enumerate(zip(tasks, stems, strict=True))
    ]


def _common_errors(runs: pl.DataFrame) -> list[tuple[str, int]]:
    errors = runs.filter(pl.col("status") == "failed").drop_nulls("error").group_by("error").len()
    return errors.sort("len", "error", descending=[True, False]).head(_MAX_ERRORS).rows()
