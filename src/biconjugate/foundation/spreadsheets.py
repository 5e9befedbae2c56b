"""CSV files that are safe to open in a spreadsheet."""

from pathlib import Path

import polars as pl

from biconjugate.foundation.files import atomic_path


def write_csv(table: pl.DataFrame, path: Path) -> None:
    table = table.with_columns(
        pl.format("[{}]", pl.col(name).cast(pl.List(pl.String)).list.join(", ")).alias(name)
        for name, kind in table.schema.items()
        if kind == pl.List
    )
    # A spreadsheet would run a label that starts like a formula.
    text = pl.col(pl.String, pl.Categorical).cast(pl.String).str.replace(r"^(\s*[=+\-@])", "'$1")
    with atomic_path(path) as temporary:
        table.with_columns(text).write_csv(temporary)
