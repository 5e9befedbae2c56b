"""From a log's features to the vectors that values are linear in."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import scipy

from biconjugate.environments.features import TileCoder
from biconjugate.estimation.reading.log import States
from biconjugate.foundation.errors import InputError

_TILINGS = 8
_MOST_JOINT_TILES = 250  # In one tiling. With more, each number is tiled alone.
_MOST_DENSE_INDICATORS = 48
_BLOCK_ENTRIES = 2**19


class Coded(NamedTuple):
    """States as a column for each number, and a column of indices for each text feature."""

    numbers: list[np.ndarray]
    categories: list[np.ndarray]


@dataclass(frozen=True)
class Encoding:
    """A vector holds a 1, the standardised numbers, one-hot categories, and then any tiles."""

    numbers: dict[str, list[float]]  # Mean, standard deviation, lowest and highest.
    categories: dict[str, list[str]]
    tiles: int | None = field(default=None)

    @classmethod
    def of(cls, states: States, next_states: States | None, tiles: int | None) -> Encoding:
        numbers, categories = {}, {}
        for name, values in states.items():
            if isinstance(values, pl.Series):
                following = values if next_states is None else pl.Series(next_states[name])
                categories[name] = sorted({*values.unique(), *following.unique()})
            else:
                low, high = float(values.min()), float(values.max())
                spread = float(values.std()) if low < high else 0.0
                numbers[name] = [float(values.mean()) if spread else low, spread or 1.0, low, high]
        encoding = cls(numbers, categories, tiles)
        if tiles is not None and not encoding._tiled:
            raise InputError("Tile coding needs a numeric feature that varies.")
        return encoding

    def describe(self) -> dict[str, Any]:
        return asdict(self)

    @cached_property
    def size(self) -> int:
        return self.untiled_size + (self._coder.size if self.tiles else 0)

    @cached_property
    def untiled_size(self) -> int:
        return 1 + len(self.numbers) + sum(map(len, self.categories.values()))

    @cached_property
    def is_sparse(self) -> bool:
        return self.size - len(self.numbers) > _MOST_DENSE_INDICATORS

    @cached_property
    def block_rows(self) -> int:
        """How many rows to encode at once, so that memory does not grow with the log."""
        active = 1 + len(self.numbers) * (1 + _TILINGS * bool(self.tiles)) + len(self.categories)
        return max(1024, _BLOCK_ENTRIES // (active if self.is_sparse else self.size))

    def code(self, states: Mapping[str, Any]) -> Coded:
        """A category that this encoding lacks gets the index −1."""
        indices = [
            states[name].cast(pl.Enum(labels), strict=False).to_physical().cast(pl.Int32)
            for name, labels in self.categories.items()
        ]
        numbers = [states[name] for name in self.numbers]
        return Coded(numbers, [each.fill_null(-1).to_numpy() for each in indices])

    def vectors(self, coded: Coded, rows: np.ndarray) -> Any:
        """Return a matrix with a vector for each of `rows`: an array, or sparse if mostly zero."""
        start = 1 + len(self.numbers)
        dense = np.zeros((start if self.is_sparse else self.size, len(rows)))
        dense[0] = 1
        for index, (mean, spread, *_) in enumerate(self.numbers.values()):
            np.subtract(coded.numbers[index].take(rows), mean, out=dense[index + 1])
            dense[index + 1] /= spread
        active = []
        for indices, labels in zip(coded.categories, self.categories.values(), strict=True):
            active.append(start + indices[rows, None])
            start += len(labels)
        if self.tiles and len(rows):
            points = np.column_stack([coded.numbers[index][rows] for index in self._tiled])
            active.append(start + self._coder(points).indices.reshape(len(rows), -1))
        if not self.is_sparse:
            for indices in active:
                dense[indices.T, np.arange(len(rows))] = 1
            return dense.T
        columns = np.hstack([np.tile(np.arange(len(dense)), (len(rows), 1)), *active])
        values = np.ones(columns.shape)
        values[:, : len(dense)] = dense.T
        parts = values.ravel(), columns.ravel(), np.arange(len(rows) + 1) * columns.shape[1]
        return scipy.sparse.csr_array(parts, shape=(len(rows), self.size))

    @cached_property
    def _tiled(self) -> dict[int, list[float]]:
        bounds = (summary[2:] for summary in self.numbers.values())
        return {index: pair for index, pair in enumerate(bounds) if pair[0] < pair[1]}

    @cached_property
    def _coder(self) -> TileCoder:
        assert self.tiles is not None
        low, high = np.transpose(list(self._tiled.values()))
        joint = len(low) <= 2 or self.tiles ** len(low) <= _MOST_JOINT_TILES
        return TileCoder(low, high, _TILINGS, self.tiles, joint=joint)
