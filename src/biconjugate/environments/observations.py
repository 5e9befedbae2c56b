"""How any supported observation becomes numbers, byte cells and categories."""

import math
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import getitem
from typing import Any, Literal

import numpy as np

from biconjugate.foundation.errors import InputError

# Numbers are kept as float32, cells as one byte each, and categories as an index that the network
# sees one-hot. A flattened observation holds them in this order.
KINDS = ("numbers", "cells", "categories")
Kind = Literal["numbers", "cells", "categories"]

MAX_INPUTS = 10_000_000


@dataclass(frozen=True)
class Leaf:
    """One array or scalar of a possibly nested observation."""

    path: tuple[str | int, ...]
    kind: Kind
    shape: tuple[int, ...]
    low: Any = None  # Inclusive bounds, broadcastable to `shape`, for cells and categories.
    high: Any = None
    dtype: Any = np.float32  # Of the space, which an exported model takes as it is.

    @property
    def name(self) -> str:
        return "observation" + "".join(f"[{key!r}]" for key in self.path)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def inputs(self) -> int:
        """How many of a network's inputs it makes."""
        return int(np.sum(self.high - self.low + 1)) if self.kind == "categories" else self.size


def leaves_of(space: Any, path: tuple[str | int, ...] = ()) -> Iterator[Leaf]:
    from gymnasium import spaces

    if isinstance(space, spaces.Dict | spaces.Tuple):
        members = (
            space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        )
        for key, member in members:
            yield from leaves_of(member, (*path, key))
    elif isinstance(space, spaces.Box) and space.dtype in (np.uint8, np.bool_):
        yield Leaf(path, "cells", space.shape, space.low, space.high, space.dtype)
    elif isinstance(space, spaces.Box):
        yield Leaf(path, "numbers", space.shape, dtype=space.dtype)
    elif isinstance(space, spaces.MultiBinary):
        yield Leaf(path, "cells", space.shape, 0, 1, space.dtype)
    elif isinstance(space, spaces.Discrete):
        last = int(space.start) + int(space.n) - 1
        yield Leaf(path, "categories", (), int(space.start), last, space.dtype)
    elif isinstance(space, spaces.MultiDiscrete):
        high = space.start.astype(np.int64) + space.nvec.astype(np.int64) - 1
        yield Leaf(path, "categories", space.shape, space.start, high, space.dtype)
    else:
        raise InputError(
            f"{Leaf(path, 'numbers', ()).name} is a {type(space).__name__} space. Supported: Box, "
            "Discrete, MultiDiscrete, MultiBinary, and Tuple or Dict of these."
        )


def _too_large(inputs: int) -> InputError:
    return InputError(f"The observation makes {inputs:,} inputs; the limit is {MAX_INPUTS:,}.")


class Encoding:
    """The layout of a flattened observation, and of the network's input made from it."""

    def __init__(self, leaves: Sequence[Leaf], channels_first: bool = False) -> None:
        self.leaves = sorted(leaves, key=lambda leaf: KINDS.index(leaf.kind))
        self.channels_first = channels_first  # Such images are flattened with channels last.
        self.numbers, self.cells, self.categories = (
            sum(leaf.size for leaf in leaves if leaf.kind == kind) for kind in KINDS
        )
        self.size = self.numbers + self.cells + self.categories
        if self.size == 0:
            raise InputError("The observation space is empty.")
        if self.size > MAX_INPUTS:
            raise _too_large(self.size)
        self.low, self.high = np.zeros(self.size), np.zeros(self.size)
        largest = float(np.finfo(np.float32).max)
        for leaf, low, high in zip(
            self.leaves, *map(self.views, (self.low, self.high)), strict=True
        ):
            is_number = leaf.kind == "numbers"
            low[...], high[...] = (-largest, largest) if is_number else (leaf.low, leaf.high)
        self.choices = (self.high - self.low + 1)[self.numbers + self.cells :]
        self.inputs = self.numbers + self.cells + int(self.choices.sum())
        if self.inputs > MAX_INPUTS:
            raise _too_large(self.inputs)

    @property
    def is_binary(self) -> bool:
        """Whether every network input is zero or one, and so most are probably zero."""
        cells = slice(self.numbers, self.numbers + self.cells)
        return self.numbers == 0 and bool(np.all(self.high[cells] - self.low[cells] <= 1))

    @property
    def image(self) -> tuple[int, int, int] | None:
        """Height, width and channels, if the observation could be an image."""
        leaf = self.leaves[0]
        if len(self.leaves) > 1 or leaf.kind == "categories" or len(leaf.shape) not in (2, 3):
            return None
        first, second, third = (*leaf.shape, 1)[:3]
        return (second, third, first) if self.moves(leaf) else (first, second, third)

    def describe(self) -> list[Any]:
        """Return JSON that differs wherever two encodings would feed a network differently."""
        limits = np.concatenate([self.low[self.numbers :], self.high[self.numbers :]])
        bounds = zlib.crc32(limits.astype("<i8").tobytes())
        return [[[leaf.name, leaf.kind, list(leaf.shape)] for leaf in self.leaves], bounds]

    def views(self, flat: np.ndarray) -> list[np.ndarray]:
        """Return each leaf's part of one or more flattened observations, in its own shape."""
        views, start, batch = [], 0, flat.shape[:-1]
        for leaf in self.leaves:
            part = flat[..., start : (start := start + leaf.size)]
            if self.moves(leaf):
                part = part.reshape(*batch, *leaf.shape[1:], leaf.shape[0])
                views.append(np.moveaxis(part, -1, -3))
            else:
                views.append(part.reshape((*batch, *leaf.shape)))
        return views

    def writer(self, flat: np.ndarray) -> Callable[[Any], None]:
        """Return a function that copies an observation into `flat`."""
        targets = [
            (leaf, leaf.path, leaf.shape, view)
            for leaf, view in zip(self.leaves, self.views(flat), strict=True)
        ]

        lengths: dict[tuple[str | int, ...], int] = {}  # Of the tuples.
        for leaf in self.leaves:
            for depth, key in enumerate(leaf.path):
                if isinstance(key, int):
                    lengths[leaf.path[:depth]] = max(key + 1, lengths.get(leaf.path[:depth], 0))

        def write_nested(observation: Any) -> None:
            write(observation)
            for path, length in lengths.items():
                members = reduce(getitem, path, observation)
                if not isinstance(members, Mapping) and len(members) != length:
                    name = Leaf(path, "numbers", ()).name
                    raise InputError(f"{name} has {len(members)} parts, but its space has {length}")

        def write(observation: Any) -> None:
            for leaf, path, shape, view in targets:
                try:
                    value = observation
                    for key in path:
                        value = value[key]
                    # Assignment alone would broadcast a wrong shape in silence.
                    found = value.shape if type(value) is np.ndarray else np.shape(value)
                    if found == shape:
                        view[...] = value
                        continue
                    fault = f"has shape {found}, but its space has shape {shape}"
                except (LookupError, OverflowError, TypeError, ValueError) as error:
                    fault = f"does not fit its space ({type(error).__name__}: {error})"
                raise InputError(f"{leaf.name} {fault}")

        return write_nested if lengths else write

    def parts(self, batch: Any) -> list[np.ndarray] | None:
        """Return each leaf's numbers, if all have one more leading axis than their spaces."""
        try:
            parts = [np.asarray(reduce(getitem, leaf.path, batch)) for leaf in self.leaves]
        except LookupError, TypeError, ValueError:
            return None
        count = parts[0].shape[:1]
        fits = all(
            part.shape == count + leaf.shape and part.dtype.kind in "biuf"
            for part, leaf in zip(parts, self.leaves, strict=True)
        )
        return parts if count and fits else None

    def nested(self, parts: Sequence[Any]) -> Any:
        """Put one value for each leaf into the dictionaries and tuples of the space."""
        return _nested([(leaf.path, part) for leaf, part in zip(self.leaves, parts, strict=True)])

    def fault(self, flat: np.ndarray) -> str | None:
        """Name the first value of a flattened observation that its space does not allow."""
        parts = zip(self.leaves, *map(self.views, (flat, self.low, self.high)), strict=True)
        for leaf, values, low, high in parts:
            allowed = (low <= values) & (values <= high)
            if leaf.kind != "numbers":
                allowed &= values == np.floor(values)
            for index in map(tuple, np.argwhere(~allowed)[:1].tolist()):
                wanted = f"a whole number from {low[index]:g} to {high[index]:g}"
                wanted = "finite in float32" if leaf.kind == "numbers" else wanted
                return f"{leaf.name}{list(index) or ''} is {values[index]:g}, which is not {wanted}"
        return None

    def moves(self, leaf: Leaf) -> bool:
        """Whether a leaf's first axis becomes its last when it is flattened."""
        return self.channels_first and len(leaf.shape) == 3


def _nested(members: list[tuple[tuple[str | int, ...], Any]]) -> Any:
    if not members[0][0]:
        return members[0][1]
    groups: dict[str | int, list[Any]] = {}
    for path, part in members:
        groups.setdefault(path[0], []).append((path[1:], part))
    if groups.keys() == set(range(len(groups))):
        return tuple(_nested(groups[index]) for index in range(len(groups)))
    return {key: _nested(group) for key, group in groups.items()}
