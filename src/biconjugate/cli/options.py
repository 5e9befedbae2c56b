"""Options that several commands share."""

import tomllib
from pathlib import Path
from typing import Annotated, Any

import typer

from biconjugate.foundation.errors import InputError

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="A results folder.")]
Workers = Annotated[
    int | None, typer.Option(metavar="N", help="Runs at once. [default: one for each processor]")
]
Shard = Annotated[
    str | None, typer.Option(metavar="I/N", help="Do only part I of N, counting from 0.")
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
]
Preset = Annotated[
    str | None, typer.Option(metavar="NAME", help='"thesis" for the protocol of the thesis.')
]
Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="A setting, such as hidden=[64,64]."),
]


def step_count(text: str) -> int:
    """Read a number of steps, which people also write as 1e6 or 1_000_000."""
    from biconjugate.foundation.settings import whole_number  # Too slow to import for --help.

    try:
        return whole_number("N", float(text), low=1)
    except InputError as error:
        raise typer.BadParameter(str(error)) from None


def parse_settings(assignments: list[str] | None) -> dict[str, Any]:
    """Read each value as TOML does, except that text needs no quotes."""
    settings = {}
    for assignment in assignments or []:
        name, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise InputError(f"--set {assignment}: must be NAME=VALUE, such as stepsize=0.001.")
        try:
            settings[name] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            settings[name] = text
    return settings
