"""Printing tables and outcomes. Users' text is never read as markup."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from biconjugate.foundation.errors import BiconjugateError

if TYPE_CHECKING:
    from rich.console import Console

    from biconjugate.experiments.results import Results


def console() -> Console:
    from rich.console import Console

    return Console(markup=False, emoji=False, highlight=False)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    from rich import box
    from rich.table import Column, Table

    columns = (Column(header, overflow="fold") for header in headers)
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, collapse_padding=True)
    for row in rows:
        table.add_row(*(f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row))
    console().print(table)


def print_report(results: Results, folder: Path) -> None:
    from biconjugate.analysis.report import write_report
    from biconjugate.analysis.terminal import print_summary

    print_summary(results, console())
    print(f"\nReport: {write_report(results, folder)}")


def command_for(name: str, folder: Path) -> str:
    return shlex.join(["biconjugate", name, str(folder)])


@contextmanager
def resumable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        print("\nFinished runs are saved. Repeat the command to go on.")
        raise


def print_failures(results: Results) -> None:
    """Say why runs failed. It is an error only if they all did."""
    failed = results.runs.filter(status="failed")
    if failed.is_empty():
        return
    first = failed.row(0, named=True)
    reason = str(first["error"]).strip().splitlines()[-1]
    message = (
        f"{len(failed):,} of {len(results.runs):,} runs failed, first {first['label']} on "
        f"{first['environment']} with seed {first['seed']} ({reason}). The error column has the "
        "tracebacks; repeating the command tries these runs again."
    )
    if len(failed) == len(results.runs):
        raise BiconjugateError(message)
    print(message)
