import re
from pathlib import Path
from typing import Annotated, Any

import typer

from biconjugate.cli.options import Assignments, Preset, Workers, parse_settings, step_count
from biconjugate.cli.output import console, print_failures, print_report, resumable


def compare(
    environment: Annotated[
        str, typer.Argument(metavar="ENV", help="A built-in name, a Gymnasium id or file.py:name.")
    ],
    algorithms: Annotated[
        str | None,
        typer.Option(metavar="A,B", help="[default: qrc,dqn; for prediction, tdrc,tdc,gtd2,td]"),
    ] = None,
    seeds: Annotated[int, typer.Option(metavar="N", help="Fresh seeds for each winner.")] = 50,
    steps: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            parser=step_count,
            help="Steps of a run. [default: 100000; for prediction, 3000]",
        ),
    ] = None,
    preset: Preset = None,
    assignments: Assignments = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The results folder. [default: results/ENV]")
    ] = None,
    workers: Workers = None,
) -> None:
    """Tune algorithms, and compare them on fresh seeds."""
    from biconjugate.experiments.comparison import comparison_study
    from biconjugate.experiments.sweep import Sweep

    settings = {"preset": preset} | parse_settings(assignments)
    study = comparison_study(environment, algorithms, seeds, steps, settings)
    folder = out or Path("results", re.sub(r"[^\w-]+", "-", environment).strip("-"))
    sweep = Sweep(study, folder, workers=workers)
    console().print(_announcement(study, settings["preset"], [v.configs for v in sweep.variants]))
    with resumable():
        sweep.run()
    results = sweep.results()
    print_failures(results)
    print_report(results, folder)


def _announcement(study: dict[str, Any], preset: str | None, grids: list[Any]) -> str:
    tried = (
        f"{len(grid)} of {name}" for name, grid in zip(study["algorithms"], grids, strict=True)
    )
    protocol = f"the {preset} preset" if preset else "default settings (no preset)"
    return (
        f"{study['environments'][0]}, {study['steps']:,} steps a run, with {protocol}.\n"
        f"Settings to try: {', '.join(tried)}.\n"
        f"Seeds: {study['selection']['seeds']} to choose "
        f"among them, then {study['seeds']:,} fresh ones for each winner."
    )
