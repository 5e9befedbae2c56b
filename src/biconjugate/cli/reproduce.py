from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from biconjugate.cli.options import Scheduler, Shard, Workers
from biconjugate.cli.output import print_table, resumable

if TYPE_CHECKING:
    from biconjugate.thesis.figures import Figure
    from biconjugate.thesis.findings import Finding


def reproduce(
    ids: Annotated[
        list[str],
        typer.Argument(
            metavar="ID...",
            help="3.1, 3.2, 4.1 to 4.6, 5.1 to 5.10, 6.1 to 6.10, table-6.1 or all.",
        ),
    ],
    scale: Annotated[
        Literal["quick", "standard", "full"],
        typer.Option(help="A minute each, hours in all, or the thesis's whole protocol."),
    ] = "quick",
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="The folder for runs and figures.")
    ] = Path("results/thesis"),
    publish: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also update DIR/thesis.md and its figures.")
    ] = None,
    workers: Workers = None,
    shard: Shard = None,
    scheduler: Scheduler = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only estimate the cost.")] = False,
) -> None:
    """Redo a figure of the thesis, and test its claims."""
    from biconjugate.experiments.progress import describe_seconds
    from biconjugate.thesis import catalogue, reproduction
    from biconjugate.thesis.jobs import Lab
    from biconjugate.thesis.page import Page

    figures, lab = catalogue.find(ids), Lab(out, workers, shard, scheduler)
    page, published = Page(out / scale), publish and Page(publish)
    total = 0.0
    for figure in figures:
        total += (seconds := reproduction.core_seconds(figure, scale, lab))
        if len(figures) > 1 and seconds:
            print(f"{figure.name}: {describe_seconds(seconds)}", flush=True)
    cost = (
        f"about {describe_seconds(total)} on one core of this machine" if total else "no new runs"
    )
    print(f"Estimated cost at the {scale} scale: {cost}.", flush=True)
    if dry_run:
        return
    for figure in figures:
        with resumable():
            outcome = reproduction.reproduce(figure, scale, lab)
        if outcome:
            page.add(figure.id, *outcome)
            _print_finding(figure, outcome[0])
            print(f"\nPicture: {page.image(figure.id)}", flush=True)
            if published and not published.add(figure.id, *outcome):
                print(f"{published.path} keeps its version, which has a larger scale.")
    if shard is None:
        print(f"Page: {(published or page).path}")
    else:
        print("This shard is done. Once all are, repeat the command without --shard for figures.")


def _print_finding(figure: Figure, finding: Finding) -> None:
    from biconjugate.thesis.page import caption, cells

    print(f"\n{figure.name}: {figure.title}\nScale: {finding.scale}, {finding.size}.")
    if figure.stand_in:
        print("The thesis does not give this problem's numbers, so ours stand in for them.")
    if finding.shortened:
        print("These runs are shorter than the thesis's, so they settle nothing.")
    for claim in finding.claims:
        print(f"\nClaim: {claim.statement}\nVerdict: {finding.verdict(claim)}. {caption(claim)}")
        print_table(["", "Ours [95% interval]", "Needed", ""], map(cells, claim.measures))
