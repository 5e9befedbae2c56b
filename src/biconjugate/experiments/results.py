"""A results folder as tables."""

import json
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from biconjugate.experiments.labels import label_runs
from biconjugate.experiments.store import CURVE_PREFIX, RUN_KEY, Store
from biconjugate.foundation.errors import InputError, unknown_name
from biconjugate.foundation.files import PathLike
from biconjugate.foundation.trials import PERFORMANCE

_BEFORE_SETTINGS = ["run_id", "config_id", "algorithm", "label", "environment", "seed", "steps"]
_AFTER_SETTINGS = ["status", "auc", "final", "error", "measure", "higher_is_better", "stage"]
_RUN_ID = pl.format("{}-{}", *RUN_KEY).alias("run_id")


def load_results(folder: PathLike) -> Results:
    """Read every run in a folder that `run` or `compare` wrote."""
    return Results.of(open_store(folder))


def open_store(folder: PathLike) -> Store:
    if not Path(folder).exists():
        raise InputError(f"There is no folder {folder}.")
    store = Store(folder)
    if not store.studies and store.configs().is_empty():
        raise InputError(f"{folder} holds no results. Give the folder that --out named.")
    return store


class Results:
    """Stored runs. `runs` has a row for each; their curves stay on disk until asked for."""

    def __init__(
        self, folder: Path, runs: pl.DataFrame, setting_names: Sequence[str], places: pl.DataFrame
    ) -> None:
        self.folder = folder
        self.runs = runs
        self.setting_names = list(setting_names)
        self._places = places  # The file and row of each run.

    @classmethod
    def of(cls, store: Store, only: pl.DataFrame | None = None) -> Results:
        """Return the runs in `store`, or only those with the given configurations and seeds."""
        outcomes, configs = store.outcomes(), store.configs()
        if only is not None:
            outcomes = outcomes.join(only, on=RUN_KEY, how="semi")
            configs = configs.join(only, on="config_id", how="semi")
        settings = _settings_table(configs["settings"])
        # Polars sorts both NaN and null ahead of the best run, and its means skip nulls.
        worst = pl.when("higher_is_better").then(-np.inf).otherwise(np.inf)
        scores = pl.when(pl.col("status") == "ok").then(pl.col("auc", "final")).otherwise(worst)
        runs = (
            label_runs(outcomes.drop("file", "row"), configs.hstack(settings), store.studies)
            .with_columns(_RUN_ID, scores)
            .select(*_BEFORE_SETTINGS, *(column.name for column in settings), *_AFTER_SETTINGS)
        )
        places = outcomes.select(_RUN_ID, "config_id", "file", "row")
        return cls(store.folder, runs, [column.name for column in settings], places)

    def filter(self, *predicates: pl.Expr, **values: Any) -> Results:
        """Keep some runs, as `DataFrame.filter` does: `results.filter(label="qrc").curves`."""
        runs = self.runs.filter(*predicates, **values)
        return Results(self.folder, runs, self.setting_names, self._places)

    @cached_property
    def curve_names(self) -> list[str]:
        """The performance curve's name, then those of the recorded diagnostics."""
        names: set[str] = set()
        for file, rows in self._rows_by_file():
            for column in set(_columns_of(file)) - {CURVE_PREFIX + name for name in names}:
                if column.startswith(CURVE_PREFIX) and column != CURVE_PREFIX + PERFORMANCE:
                    # The file may hold this diagnostic only for runs that were filtered out.
                    curves = pl.read_parquet(file, columns=[column], glob=False)[column]
                    if curves.gather(rows).is_not_null().any():
                        names.add(column.removeprefix(CURVE_PREFIX))
        return [PERFORMANCE, *sorted(names)]

    @cached_property
    def curves(self) -> pl.DataFrame:
        """A row for each point of each run, with a column for each curve."""
        keys = ["run_id", "algorithm", "label", "environment", "seed"]
        columns = {CURVE_PREFIX + name: name for name in self.curve_names}
        schema = dict.fromkeys(columns, pl.List(pl.Float32))
        empty: dict[str, Any] = {"run_id": pl.String, "curve_steps": pl.List(pl.Int64)}
        parts = [pl.DataFrame(schema=empty | schema)]
        for file, rows in self._rows_by_file():
            stored = pl.read_parquet(file, glob=False)
            stored = stored.with_columns(pl.col("curve_steps").forward_fill())[rows]
            if CURVE_PREFIX + PERFORMANCE in stored:  # A run whose process died has no curve.
                stored = stored.drop_nulls(CURVE_PREFIX + PERFORMANCE)
                parts.append(
                    stored.select(_RUN_ID, "curve_steps", *(schema.keys() & stored.schema))
                )
        # A run without some diagnostic has null for the whole list, which must become a list.
        nulls = pl.lit(None, pl.Float32).repeat_by(pl.col("curve_steps").list.len())
        table = pl.concat(parts, how="diagonal").select(
            "run_id",
            pl.col("curve_steps").alias("step"),
            *(pl.coalesce(stored, nulls).alias(name) for stored, name in columns.items()),
        )
        table = self.runs.select(keys).join(table, on="run_id", maintain_order="left")
        return table.explode("step", *self.curve_names)

    def curve_matrix(
        self, run_ids: Iterable[str], name: str = PERFORMANCE
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the steps, and a curve's values with a row for each run, in the order given."""
        asked = pl.DataFrame({"run_id": pl.Series(list(run_ids), dtype=pl.String)})
        places = asked.with_row_index("position").join(self._places, on="run_id", how="left")
        if places["file"].has_nulls():
            raise InputError(f"There is no run {places.filter(pl.col('file').is_null())[0, 1]!r}.")
        steps, values = np.empty(0, np.int64), np.empty((len(asked), 0), np.float32)
        for (file,), part in places.group_by("file"):
            stored = _read_curve(str(file), name)
            if stored is None:
                continue
            grids, curves = stored
            found = part.with_columns(curve=curves.gather(part["row"])).drop_nulls("curve")
            for grid in grids.join(found, on="config_id", how="semi")["curve_steps"].unique():
                if not len(steps):
                    steps = grid.to_numpy()
                    values = np.full((len(asked), len(steps)), np.nan, np.float32)
                if not np.array_equal(steps, grid.to_numpy()):
                    raise InputError("These runs differ in length, so they fit no one matrix.")
            if len(found):
                values[found["position"]] = found["curve"].list.to_array(len(steps)).to_numpy()
        if not len(steps) and name not in self.curve_names:
            raise unknown_name("curve", name, self.curve_names)
        return steps, values

    def _rows_by_file(self) -> list[tuple[str, pl.Series]]:
        wanted = self._places.join(self.runs, on="run_id", how="semi")
        return [(str(file), places["row"]) for (file,), places in wanted.group_by("file")]

    def __repr__(self) -> str:
        return f"<Results: {len(self.runs):,} runs in {self.folder}>"


def _columns_of(file: str) -> list[str]:
    return pl.scan_parquet(file, glob=False).collect_schema().names()


@lru_cache(maxsize=4)  # Safe to keep, because a file's name follows its contents.
def _read_curve(file: str, name: str) -> tuple[pl.DataFrame, pl.Series] | None:
    """Return the steps of each configuration in a file, and one curve of each run."""
    column = CURVE_PREFIX + name
    if column not in _columns_of(file):
        return None
    stored = pl.read_parquet(file, columns=["config_id", "curve_steps", column], glob=False)
    return stored.select("config_id", "curve_steps").drop_nulls(), stored[column]


def _settings_table(texts: pl.Series) -> list[pl.Series]:
    """Return a column for each setting, with null where a configuration does not use it."""
    rows = [json.loads(text) for text in texts]
    columns = []
    for name in sorted({name for row in rows for name in row}):
        values = [row.get(name) for row in rows]
        is_list = any(isinstance(value, list) for value in values)
        dtype = pl.List(pl.Int64) if is_list else None
        columns.append(pl.Series(name, values, dtype=dtype, strict=False))
    return columns
