"""Tables whose columns have types, and the choice of a source for what the user gave."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from biconjugate.estimation.reading.csv_file import CsvFile
from biconjugate.estimation.reading.source import Block, Source
from biconjugate.foundation.errors import InputError


class Table(Source):
    """Columns by name: a pandas table, a mapping of arrays, or a structured array."""

    def __init__(self, columns: Any) -> None:
        keys = columns.dtype.names if isinstance(columns, np.ndarray) else list(columns.keys())
        self._columns, self._keys = columns, keys
        self.names = list(map(str, keys))

    def blocks(self, names: Sequence[str]) -> Iterator[Block]:
        block = {
            name: _series(name, self._columns[self._keys[self.names.index(name)]]) for name in names
        }
        count = len(block[names[0]])
        for name, cells in block.items():
            if len(cells) != count:
                raise InputError(
                    f"Column {name!r} has {len(cells):,} rows, but {names[0]!r} has {count:,}."
                )
        yield np.arange(count), block


class PolarsTable(Source):
    def __init__(self, table: pl.LazyFrame, title: str = "The table") -> None:
        self._table, self._title = table, title
        self.names = self._collect(table.head(0)).columns

    def blocks(self, names: Sequence[str]) -> Iterator[Block]:
        table = self._collect(self._table.select(pl.nth(list(map(self.names.index, names)))))
        yield np.arange(len(table)), table.to_dict()

    def _collect(self, table: pl.LazyFrame) -> pl.DataFrame:
        try:
            return table.collect()
        except pl.exceptions.PolarsError as error:
            raise InputError(f"{self._title} cannot be read ({error}).") from None


def open_source(log: Any, expected: Iterable[str]) -> Source:
    """`expected` are the likely names of columns, by which a CSV file's header is found."""
    if isinstance(log, pl.DataFrame | pl.LazyFrame):
        return PolarsTable(log.lazy())
    if isinstance(log, np.ndarray) and log.dtype.names:
        return Table(log)
    if isinstance(log, Mapping) or hasattr(log, "iloc"):
        return Table(log)
    if isinstance(log, str | os.PathLike) and (path := Path(log)).is_file():
        if path.suffix.lower() in (".parquet", ".pq"):
            return PolarsTable(pl.scan_parquet(path.absolute(), glob=False), str(path))
        return CsvFile(path, expected)
    if isinstance(log, str | os.PathLike) or hasattr(log, "iterate_episodes"):
        from biconjugate.estimation.reading.minari_dataset import MinariLog

        return MinariLog(log)
    raise InputError(
        "Give a CSV or Parquet file, a Polars or pandas table, a dictionary of arrays by column "
        f"name or a Minari dataset, not a {type(log).__name__}."
    )


def _series(name: str, column: Any) -> pl.Series:
    if isinstance(column, pl.Series):
        return column
    if np.ma.is_masked(column):
        column = column.astype(float).filled(np.nan)
    try:
        array = np.asarray(column)
    except ValueError:
        raise InputError(f"The rows of column {name!r} differ in length.") from None
    if array.ndim == 0:
        raise InputError(f"Column {name!r} must have a value for each row.")
    if array.dtype == object and len(array) and np.ndim(array[0]):  # A vector in each cell.
        return _series(name, array.tolist())
    if array.dtype.kind in "OS":
        missing = np.asarray(column.isna()) if hasattr(column, "isna") else np.equal(array, None)  # type: ignore[call-overload]
        array = np.where(missing, "", array).astype(str)
    width = math.prod(array.shape[1:])
    if width == 0:
        raise InputError(f"Column {name!r} must have a value for each row.")
    cells = pl.Series(array.reshape(-1) if width == 1 else array.reshape(-1, width))
    is_category = getattr(getattr(column, "dtype", None), "name", "") == "category"
    return cells.cast(pl.String).cast(pl.Categorical) if is_category else cells
