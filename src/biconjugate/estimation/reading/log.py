"""Reading a whole log into checked arrays."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from biconjugate.estimation.reading.cells import Column, Kind, Numerals, Values, flags, spread
from biconjugate.estimation.reading.layout import Layout
from biconjugate.estimation.reading.source import Source
from biconjugate.foundation.errors import InputError

States = dict[str, Values]  # Each feature's value in each row.

MAX_FEATURE_COLUMNS = 2000


@dataclass(frozen=True)
class Log:
    """Every array has the rows in the order in which they were given."""

    source: Source
    layout: Layout
    rows: np.ndarray  # As messages number them.
    states: States
    next_states: States | None  # Under the features' own names. An ending repeats its state.
    terminated: np.ndarray
    truncated: np.ndarray
    columns: dict[str, Any]  # The other parts of the layout that the log has.

    def fault(self, index: Any, part: str, complaint: str) -> InputError:
        return self.source.fault(self.rows[index], getattr(self.layout, part), complaint)


class Gatherer:
    """Gathers several columns from blocks of rows, a column of vectors as one for each entry."""

    def __init__(self, kinds: Mapping[str, Kind], numerals: Numerals) -> None:
        self._kinds, self._numerals = kinds, numerals
        self._columns: dict[str, Column] = {}

    def add(self, block: Mapping[str, pl.Series], rows: np.ndarray) -> None:
        for name, kind in self._kinds.items():
            for entry, cells in spread(name, block[name]):
                if entry not in self._columns:
                    self._columns[entry] = Column(entry, kind, self._numerals)
                if len(self._columns) > MAX_FEATURE_COLUMNS:
                    raise InputError(f"A log may have up to {MAX_FEATURE_COLUMNS:,} features.")
                self._columns[entry].add(cells, rows)

    def finish(self) -> States:
        return {name: column.finish() for name, column in self._columns.items()}


def read_log(source: Source, layout: Layout, decimal: str | None) -> Log:
    numerals = Numerals(source, decimal)
    kinds: dict[str, Kind] = {
        name: "labels" if name in layout.categorical else "either" for name in layout.features
    }
    pairs = list(zip(layout.features, layout.next_features, strict=False))
    now = Gatherer(kinds, numerals)
    then = Gatherer({following: kinds[name] for name, following in pairs}, numerals)
    parts = {
        part: Column(name, "labels" if part in ("episode", "action") else "numbers", numerals)
        for part in ("episode", "action", "step", "reward", "behaviour_prob", "target_prob")
        if isinstance(name := getattr(layout, part), str)
    }
    numbered, endings, cutoffs = [], [], []
    for rows, block in source.blocks(layout.names()):
        if not len(rows):
            continue
        ended = flags(block[layout.terminated], rows, layout.terminated, source)
        cut = np.zeros_like(ended)
        if layout.truncated:
            cut = flags(block[layout.truncated], rows, layout.truncated, source)
        numbered.append(rows)
        endings.append(ended)
        cutoffs.append(cut)
        for part, column in parts.items():
            cells = block[column.name]
            column.add(_ticks(cells) if part == "step" else cells, rows)
        now.add(block, rows)
        then.add({to: _unless_ended(block[to], block[name], ended) for name, to in pairs}, rows)
    if not numbered:
        raise InputError("The log has no rows.")
    numerals.check()
    rows, states = np.concatenate(numbered), now.finish()
    for name, values in states.items():
        is_declared = name in layout.categorical
        if isinstance(values, pl.Series) and not is_declared:
            _refuse_near_duplicates(name, values, rows, source)
    return Log(
        source,
        layout,
        rows,
        states,
        _matched(states, then.finish()) if pairs else None,
        np.concatenate(endings),
        np.concatenate(cutoffs),
        {part: column.finish() for part, column in parts.items()},
    )


def _ticks(steps: pl.Series) -> pl.Series:
    """Return times as even numbers, which cannot pass for a count of steps, and others as given."""
    if steps.dtype == pl.String and re.match(r"\s*\d{4}-\d\d-\d\d", steps[0] or ""):
        with suppress(pl.exceptions.PolarsError):  # Then the cell is refused as a number.
            steps = steps.str.strip_chars().str.to_datetime(time_zone="UTC")
    return 2 * steps.to_physical().cast(pl.Float64) if steps.dtype.is_temporal() else steps


def _unless_ended(following: pl.Series, current: pl.Series, ended: np.ndarray) -> pl.Series:
    """Nothing follows an ending, so whatever a log puts there is not read."""
    if following.dtype.is_nested() or current.dtype.is_nested():
        try:
            current = current.cast(following.dtype)
        except pl.exceptions.PolarsError:
            return following
    elif following.dtype != current.dtype and not (
        following.dtype.is_numeric() and current.dtype.is_numeric()
    ):
        common = pl.Categorical if current.dtype in (pl.Categorical, pl.Enum) else pl.String
        following, current = (c.cast(pl.String).cast(common) for c in (following, current))
    return pl.select(pl.when(pl.Series(ended)).then(current).otherwise(following)).to_series()


def _matched(states: States, next_states: States) -> States:
    if len(states) != len(next_states):
        raise InputError("The next states and the states differ in length.")
    for name, following in zip(states, next_states, strict=True):
        if type(states[name]) is not type(next_states[following]):
            raise InputError(f"Of {name!r} and {following!r}, one has numbers and one has text.")
    return dict(zip(states, next_states.values(), strict=True))


def _refuse_near_duplicates(name: str, labels: pl.Series, rows: np.ndarray, source: Source) -> None:
    """A label in two letter cases may be a slip or two categories. Only the user knows which."""
    distinct = labels.unique(maintain_order=True)
    invisible = r"\x1b\[[\d;]*m|[\p{Cc}\p{Cf}]"
    keys = distinct.str.replace_all(invisible, "").str.to_lowercase().str.strip_suffix(".")
    for index in (~keys.is_first_distinct()).arg_true():
        label, twin = distinct[index], distinct.filter(keys == keys[index])[0]
        raise source.fault(
            rows[(labels == label).arg_max()],
            name,
            f"{label!r} is nearly {twin!r}. Spell them alike, or keep them apart by listing the "
            "column under the option categorical.",
        )
