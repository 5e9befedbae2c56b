"""The verdict and its table, for a terminal of 80 columns."""

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from biconjugate.analysis import wording
from biconjugate.analysis.comparison import Comparison, Entry, compare
from biconjugate.analysis.verdict import judge
from biconjugate.experiments.results import Results

_MAX_TASKS = 20
_MAX_ROWS = 20


def print_summary(results: Results, console: Console | None = None) -> None:
    console = console or Console()
    comparisons = compare(results)
    for comparison in comparisons[:_MAX_TASKS]:
        _print_task(comparison, console)
    if len(comparisons) > _MAX_TASKS:
        console.print(f"The report has {len(comparisons) - _MAX_TASKS:,} more environments.")


def _print_task(comparison: Comparison, console: Console) -> None:
    def say(text: str, style: str = "") -> None:
        console.print(Text(wording.printable(text), style))  # Text: a label is never markup.

    verdict, shown = judge(comparison), comparison.entries[:_MAX_ROWS]
    direction = "higher" if comparison.higher_is_better else "lower"
    console.print()
    say(f"{comparison.title}: {verdict.headline}", "bold")
    for line in verdict.details:
        say(line)
    console.print()
    say(f"Mean {comparison.metric_name} of {comparison.steps:,} steps ({direction} is better):")
    console.print(_table(shown, console.width))
    if len(comparison.entries) > len(shown):
        say(f"The report's summary.csv has {len(comparison.entries) - len(shown):,} more rows.")
    for entry in shown:
        if entry.swept:
            say(f"{entry.label}: {wording.choice(entry)}.")
    for note in wording.protocol(comparison):
        say(note)


def _table(entries: list[Entry], width: int) -> Table:
    headers = ("mean\n[95% interval]", "median", "90% of runs\nlie in", "with\nconf.", "diverged")
    rows = [
        (
            wording.mean_cell(entry),
            wording.number(entry.tolerance.estimate),
            wording.span(entry.tolerance),
            wording.confidence_cell(entry),
            wording.lost_cell(entry).replace(" +", "\n+"),
        )
        for entry in entries
    ]
    columns = zip(headers, *rows, strict=True)
    taken = sum(2 + max(map(len, "\n".join(column).splitlines())) for column in columns)
    table = Table(
        # Long labels wrap before numbers do.
        Column("algorithm", overflow="fold", max_width=max(9, width - taken - 1)),
        *(Column(header, justify="right", overflow="fold") for header in headers),
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
        collapse_padding=True,
    )
    for entry, cells in zip(entries, rows, strict=True):
        table.add_row(Text(wording.printable(entry.label)), *map(Text, cells))
    return table
