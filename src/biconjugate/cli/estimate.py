"""Commands on logged data."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from biconjugate.foundation.errors import InputError


def _option(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


Decimal = Annotated[str | None, _option("MARK", "'.' or ',', if the file leaves it in doubt.")]
Renamed = Annotated[str | None, _option("COLUMN", "If the column has another name.")]


def estimate(
    log: Annotated[
        str, typer.Argument(metavar="LOG", help="A CSV or Parquet file, or a local Minari dataset.")
    ],
    discount: Annotated[float, _option("G", "From 0 to 1.")],
    features: Annotated[str | None, _option("A,B", "The columns that describe a state.")] = None,
    json: Annotated[bool, typer.Option("--json", help="Print JSON, not the report.")] = False,
    out: Annotated[Path | None, _option("DIR", "Save the report, values and model.")] = None,
    categorical: Annotated[str | None, _option("A,B", "Features whose numbers are names.")] = None,
    tiles: Annotated[int | None, _option("N", "Tile-code numbers, with N tiles for each.")] = None,
    hidden: Annotated[str | None, _option("32,32", "Fit a network with these layers.")] = None,
    target: Annotated[Path | None, _option("FILE", "Value this agent's greedy policy.")] = None,
    on_policy: Annotated[
        bool, typer.Option("--on-policy", help="Value the policy that made the log.")
    ] = False,
    seed: Annotated[int, _option("N", "Of the resampling and any network.")] = 0,
    decimal: Decimal = None,
    next_features: Annotated[
        str | None, _option("A,B", "Next-state columns. [default: next_A,next_B if present]")
    ] = None,
    episode: Renamed = None,
    reward: Renamed = None,
    terminated: Renamed = None,
    truncated: Renamed = None,
    step: Renamed = None,
    action: Renamed = None,
    behaviour_prob: Annotated[
        str | None, _option("COLUMN", "If it has another name; or one number for every row.")
    ] = None,
    target_prob: Renamed = None,
) -> None:
    """Estimate a policy's value from a log with a row for each step."""
    from biconjugate.estimation import estimator
    from biconjugate.estimation.result import FILES

    if out is not None:
        if out.is_file():
            raise InputError(f"{out} is a file. --out needs a folder.")
        _keep_safe([out / name for name in FILES], [Path(log), target])
    result = estimator.estimate(
        log,
        features,
        discount=discount,
        target=target,
        on_policy=on_policy,
        categorical=categorical,
        tiles=tiles,
        hidden=None if hidden is None else list(map(_number, hidden.strip("[]").split(","))),
        seed=seed,
        decimal=decimal,
        next_features=next_features,
        episode=episode,
        reward=reward,
        terminated=terminated,
        truncated=truncated,
        step=step,
        action=action,
        behaviour_prob=None if behaviour_prob is None else _number(behaviour_prob),
        target_prob=target_prob,
    )
    print(result.to_json() if json else result)
    if json:
        for concern in result.concerns:
            typer.echo(f"Warning: {concern}", err=True)
    if out is not None:
        result.save(out)
        typer.echo(f"Wrote {', '.join(FILES)} to {out}.", err=json)


def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A model that estimate saved.")],
    rows: Annotated[str, typer.Argument(metavar="ROWS", help="A file with its features.")],
    out: Annotated[Path, _option("FILE", "The CSV file of values.")],
    decimal: Decimal = None,
) -> None:
    """Value new rows with a model that estimate saved."""
    import polars as pl

    from biconjugate.estimation.model import ValueModel
    from biconjugate.foundation.spreadsheets import write_csv

    _keep_safe([out], [model, Path(rows)])
    numbers, values = ValueModel.load(model).numbered_values(rows, decimal)
    write_csv(pl.DataFrame({"row": numbers, "value": values}), out)
    print(f"Wrote {len(values):,} values to {out}.")


def _number(text: str) -> Any:
    try:
        return float(text)
    except ValueError:
        return text


def _keep_safe(outputs: Iterable[Path], inputs: Iterable[Path | None]) -> None:
    existing = [path for path in inputs if path is not None and path.exists()]
    for output in outputs:
        if output.exists() and any(map(output.samefile, existing)):
            raise InputError(f"{output} is an input. Choose another place for the output.")
