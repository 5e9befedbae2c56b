"""Feature maps: matrices with a row for each of a chain's states, and tile coding."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import scipy
from numpy.typing import ArrayLike

from biconjugate.foundation.errors import InputError
from biconjugate.foundation.settings import whole_number

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MAX_FEATURES = 100_000_000

Seed = int | np.random.Generator


class Active(NamedTuple):
    """One sparse feature vector: where it is not zero, and what it holds there."""

    indices: ArrayLike
    values: ArrayLike = 1.0


def tabular(states: int) -> np.ndarray:
    """One feature for each state."""
    return np.eye(whole_number("states", states, 1))


def inverted(states: int) -> np.ndarray:
    """Each state has every feature but its own. Rows have unit length."""
    return _unit_rows(1 - np.eye(whole_number("states", states, 2)))


def dependent(states: int) -> np.ndarray:
    """Half as many features as states, each on for a run of neighbours. Rows have unit length."""
    columns = (whole_number("states", states, 1) + 1) // 2
    distance = np.arange(states)[:, None] - np.arange(columns)
    return _unit_rows(((distance >= 0) & (distance <= states - columns)).astype(float))


def aggregation(states: int, groups: int = 2) -> np.ndarray:
    """Neighbouring states share a feature, in groups of nearly equal size."""
    states = whole_number("states", states, 1)
    groups = whole_number("groups", groups, 1, states)
    return np.eye(groups)[(np.arange(1, states + 1) * groups - 1) // states]


def tile_coding(
    states: int, tilings: int = 4, tiles: int = 4, *, seed: Seed = 0, draws: int | None = None
) -> np.ndarray:
    """Tile the chain with random offsets. `draws` adds a first axis of independent maps."""
    states, tilings = whole_number("states", states, 1), whole_number("tilings", tilings, 1)
    tiles = whole_number("tiles", tiles, 2)
    offsets = np.random.default_rng(seed).random((*_stack(draws), 1, tilings))
    cells = _cells(np.linspace(0, 1, states)[:, None], offsets, tiles)
    return np.eye(tiles)[cells].reshape(*cells.shape[:-1], tilings * tiles)


def relu_network(
    states: int, outputs: int, *, seed: Seed = 0, draws: int | None = None
) -> np.ndarray:
    """The outputs of a frozen random network on one-hot states.

    It has four ReLU units for each state, ReLU outputs, no biases, and Xavier-uniform weights of
    which a quarter are zero. `draws` adds a first axis of independent networks.
    """
    states, outputs = whole_number("states", states, 1), whole_number("outputs", outputs, 1)
    random = np.random.default_rng(seed)

    def layer(inputs: int, units: int) -> np.ndarray:
        # One draw decides both whether a weight is kept and, if so, its value.
        weights = random.uniform(-5 / 3, 1, (*_stack(draws), inputs, units))
        weights *= (weights >= -1) * np.sqrt(6 / (inputs + units))
        return weights

    hidden = np.maximum(layer(states, 4 * states), 0)
    return np.maximum(hidden @ layer(4 * states, outputs), 0)


class TileCoder:
    """Binary features of continuous inputs, which are first clipped to [low, high].

    Each tiling has `tiles` tiles along each input. A joint tiling is a grid over all the inputs;
    otherwise each input is tiled alone, which suits many inputs. Offsets are evenly spread, or
    random if there is a seed.
    """

    def __init__(
        self,
        low: ArrayLike,
        high: ArrayLike,
        tilings: int = 8,
        tiles: int = 8,
        *,
        joint: bool = True,
        seed: Seed | None = None,
    ) -> None:
        self.low, self.high = (np.array(bound, dtype=float, ndmin=1) for bound in (low, high))
        if self.low.ndim != 1 or self.low.shape != self.high.shape:
            raise InputError("low and high must each hold one number for each input.")
        for index in np.flatnonzero(~(np.isfinite(self.high - self.low) & (self.low < self.high))):
            raise InputError(f"Input {index} needs finite bounds with low below high.")
        self.tilings = whole_number("tilings", tilings, 1)
        self.tiles = whole_number("tiles", tiles, 2)
        self.joint = joint
        inputs = len(self.low)
        self.size = self.tilings * (self.tiles**inputs if joint else self.tiles * inputs)
        if self.size > MAX_FEATURES:
            raise InputError(
                f"These tilings need more than {MAX_FEATURES:,} features. "
                "Use fewer tiles, or joint=False."
            )
        if seed is None:
            # Odd multiples keep the tilings from lining up along the diagonal.
            steps = np.outer(np.arange(self.tilings), 2 * np.arange(inputs) + 1)
            self._offsets = (steps % self.tilings + 0.5) / self.tilings
        else:
            self._offsets = np.random.default_rng(seed).random((self.tilings, inputs))

    def active(self, point: ArrayLike) -> Active:
        """Return the features of one point."""
        return Active(self._indices(np.array(point, dtype=float, ndmin=1)[None])[0])

    def __call__(self, points: ArrayLike) -> csr_array:
        """Return a sparse matrix with a row for each point."""
        indices = self._indices(np.asarray(points, dtype=float))
        starts = np.arange(len(indices) + 1) * indices.shape[1]
        parts = (np.ones(indices.size), indices.ravel(), starts)
        return scipy.sparse.csr_array(parts, shape=(len(indices), self.size))

    def _indices(self, points: np.ndarray) -> np.ndarray:
        inputs = len(self.low)
        if points.shape[1:] != (inputs,):
            raise InputError(f"Each point must have shape ({inputs},), not {points.shape[1:]}.")
        if not np.isfinite(points).all():
            row, column = np.argwhere(~np.isfinite(points))[0]
            raise InputError(f"Input {column} of point {row} is {points[row, column]}.")
        unit = ((points - self.low) / (self.high - self.low)).clip(0, 1)
        cells = _cells(unit[:, None], self._offsets, self.tiles)
        if self.joint:
            grid = cells @ self.tiles ** np.arange(inputs)
            return grid + np.arange(self.tilings) * self.tiles**inputs
        count = self.tilings * inputs
        return cells.reshape(-1, count) + np.arange(count) * self.tiles


def _cells(unit: np.ndarray, offsets: np.ndarray, tiles: int) -> np.ndarray:
    """Tiles are 1/(tiles − 1) wide, so that a shifted tiling still covers [0, 1]."""
    return (unit * (tiles - 1) + offsets).astype(np.int64)


def _stack(draws: int | None) -> tuple[int, ...]:
    return () if draws is None else (whole_number("draws", draws, 1),)


def _unit_rows(matrix: np.ndarray) -> Any:
    return matrix / np.linalg.norm(matrix, axis=1, keepdims=True)
