from pathlib import Path
from typing import Annotated

import typer

from biconjugate.cli.options import Scheduler, Shard, Workers
from biconjugate.cli.output import command_for, print_failures, resumable


def run(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The study, in TOML.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The results folder.")] = Path("results"),
    workers: Workers = None,
    shard: Shard = None,
    scheduler: Scheduler = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only count the runs and estimate their time.")
    ] = False,
) -> None:
    """Run a sweep, or whatever is missing of it."""
    from biconjugate.experiments.sweep import Sweep

    sweep = Sweep(file, out, workers=workers, shard=shard, scheduler=scheduler)
    if dry_run:
        print(sweep.estimate())
        return
    with resumable():
        sweep.run()
    results = sweep.results()
    diverged = len(results.runs.filter(status="diverged"))
    print(
        f"{f'Ran {sweep.new_runs:,} runs' if sweep.new_runs else 'Nothing to do'}. {out} holds "
        f"{len(results.runs):,} runs of this study, of which {diverged:,} diverged."
    )
    print_failures(results)
    print(f"For the report: {command_for('report', out)}")
