"""How a layer's matrix meets its input: densely, as a convolution, or skipping zeros.

Each kind is a bilinear map of input and matrix with its two adjoints. Layers build the forward,
backward and tangent passes from those three products alone.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from biconjugate.foundation.compilation import inline
from biconjugate.foundation.program import Operation, Program
from biconjugate.networks.arrays import LANES, padded, staggered, zeros
from biconjugate.networks.liveness import Live, add_liveness
from biconjugate.networks.products import (
    KEEP,
    UNCHANGED,
    Finish,
    add_live_rows_product,
    add_product,
    clear,
    copy_finished,
    repeated,
    row_products,
    specialised,
    strips,
    transpose,
)
from biconjugate.networks.simd import load, lowest_bit, multiply_add, nonzero_lanes, store

_FEW_SAMPLES = 4  # Up to here, transposing a matrix costs more than the product with it.
_CACHE_PERIOD = 4096  # Rows this many bytes apart compete for one set of the cache.


@dataclass(frozen=True)
class Window:
    """A square filter sliding, without padding, over a [height, width, channels] image."""

    image: tuple[int, int, int]
    size: int = 1
    stride: int = 1

    @property
    def grid(self) -> tuple[int, int]:
        height, width = ((side - self.size) // self.stride + 1 for side in self.image[:2])
        return height, width

    def cells(self) -> np.ndarray:
        """Return the index of the input that each [position, matrix row] reads."""
        index = np.arange(np.prod(self.image), dtype=np.uint32).reshape(self.image)
        shape = (self.size, self.size, self.image[2])
        windows = np.lib.stride_tricks.sliding_window_view(index, shape)
        return windows[:: self.stride, :: self.stride].reshape(-1, np.prod(shape)).copy()


class Inputs(NamedTuple):
    lines: np.ndarray  # [samples × positions, inputs]
    live: Live | None = None


class Dense:
    """Every input reaches every unit. `rectified` inputs come from plain ReLUs."""

    positions = 1
    taps = 1  # How many places of an image one filter covers.

    def __init__(self, inputs: int, rectified: bool = False) -> None:
        self.fan_in, self.rectified = inputs, rectified

    def prepare(self, program: Program, x: np.ndarray) -> Any:
        """Return `x` in the form that the products read."""
        if len(x) > _FEW_SAMPLES and x.strides[0] % _CACHE_PERIOD == 0:
            # As after a convolution, whose rows cannot be staggered where they are written.
            crowded, x = x, staggered(*x.shape)
            program.add(copy_finished, x, crowded, UNCHANGED)
        return (
            Inputs(x, add_liveness(program, x)) if self.rectified else Inputs(x[:, : self.fan_in])
        )

    def part(self, prepared: Any, samples: slice) -> Any:
        lines = prepared.lines[samples.start * self.positions : samples.stop * self.positions]
        return Inputs(lines, prepared.live)

    def by_position(self, matrix: np.ndarray) -> np.ndarray:
        """View [samples, positions × units] as [samples × positions, units]."""
        return matrix.reshape(len(matrix) * self.positions, -1, copy=False)

    def apply(
        self,
        program: Program,
        out: np.ndarray,
        prepared: Any,
        matrix: np.ndarray,
        start: np.ndarray,
        finish: Finish = UNCHANGED,
    ) -> None:
        """out = finish(start + x·matrix), where `start` is a bias or `out` itself."""
        lines = self.by_position(out)
        start = lines if start is out else start
        add_product(program, lines, prepared.lines, matrix, start, finish, prepared.live)

    def matrix_gradient(
        self, program: Program, out: np.ndarray, prepared: Any, gradient: np.ndarray, add: bool
    ) -> None:
        x, gradient = prepared.lines.T, self.by_position(gradient)
        if prepared.live is not None:
            add_live_rows_product(program, out, x, gradient, prepared.live, add)
        else:
            add_product(
                program, out[: self.fan_in], x, gradient, out[: self.fan_in] if add else None
            )

    def input_gradient(
        self,
        program: Program,
        out: np.ndarray,
        gradient: Inputs,
        matrix: np.ndarray,
        add: bool,
        finish: Finish,
    ) -> None:
        if len(out) <= _FEW_SAMPLES and not add:
            program.add(row_products, out, matrix, gradient.lines, zeros(len(out)))
            program.add(copy_finished, out, out, finish)
            return
        flipped = staggered(*matrix.shape[::-1])
        program.add(transpose, flipped, matrix)
        add_product(
            program, out, gradient.lines, flipped, out if add else None, finish, gradient.live
        )


class Convolution(Dense):
    """A dense product over the patches of an image."""

    def __init__(self, window: Window) -> None:
        self._cells = window.cells()
        self.positions, self.fan_in = self._cells.shape
        self.taps = window.size**2

    def prepare(self, program: Program, x: np.ndarray) -> Inputs:
        patches = zeros(len(x) * self.positions, self.fan_in)
        program.add(_gather_patches, patches, x, self._cells)
        return Inputs(patches)

    def input_gradient(
        self,
        program: Program,
        out: np.ndarray,
        gradient: Inputs,
        matrix: np.ndarray,
        add: bool,
        finish: Finish,
    ) -> None:
        patches = zeros(len(gradient.lines), padded(self.fan_in))
        super().input_gradient(program, patches, gradient, matrix, False, UNCHANGED)
        if not add:
            program.add(clear, out)
        program.add(_scatter_patches, out, patches, self._cells)
        program.add(copy_finished, out, out, finish)


@inline
def _gather_patches(patches: np.ndarray, images: np.ndarray, cells: np.ndarray) -> None:
    positions, fan_in = cells.shape
    for sample in range(len(images)):
        for position in range(positions):
            patch = patches[sample * positions + position]
            for k in range(fan_in):
                patch[k] = images[sample, cells[position, k]]


@inline
def _scatter_patches(images: np.ndarray, patches: np.ndarray, cells: np.ndarray) -> None:
    """Only inner layers need this, and their channels come in whole vectors."""
    positions, fan_in = cells.shape
    for sample in range(len(images)):
        for position in range(positions):
            for k in range(0, fan_in, LANES):
                cell = cells[position, k]
                patch = load(patches, sample * positions + position, k, 1, 1)
                store(images, sample, cell, load(images, sample, cell, 1, 1) + patch)


class Nonzeros(NamedTuple):
    x: np.ndarray
    cells: np.ndarray  # [samples, inputs]: the indices of each sample's nonzero inputs.
    counts: np.ndarray


class Taps(NamedTuple):
    """Input i meets matrix row `rows[t]` at `positions[t]`, for t in `first[i] : first[i + 1]`."""

    first: np.ndarray
    positions: np.ndarray
    rows: np.ndarray


class Sparse(Dense):
    """A first layer, dense or convolutional, whose cost follows the inputs that are not zero."""

    def __init__(self, window: Window) -> None:
        cells = window.cells()
        self.positions, self.fan_in = cells.shape
        self.taps = window.size**2
        order = np.argsort(cells, axis=None, kind="stable")
        first = np.searchsorted(cells.ravel()[order], np.arange(np.prod(window.image) + 1))
        self._table = Taps(*(a.astype(np.uint32) for a in (first, *np.divmod(order, self.fan_in))))

    def prepare(self, program: Program, x: np.ndarray) -> Nonzeros:
        found = Nonzeros(x, np.zeros(x.shape, np.uint32), np.zeros(len(x), np.uint32))
        program.add(_find_nonzeros, found)
        return found

    def part(self, prepared: Nonzeros, samples: slice) -> Nonzeros:
        return Nonzeros(*(array[samples] for array in prepared))

    def apply(
        self,
        program: Program,
        out: np.ndarray,
        prepared: Nonzeros,
        matrix: np.ndarray,
        start: np.ndarray,
        finish: Finish = UNCHANGED,
    ) -> None:
        lines = self.by_position(out)
        if start is not out:
            program.add(copy_finished, lines, repeated(start, lines), UNCHANGED)
        self._add_taps(program, lines, matrix, prepared, to_matrix=False)
        if finish.action != KEEP:
            program.add(copy_finished, out, out, finish)

    def matrix_gradient(
        self, program: Program, out: np.ndarray, prepared: Nonzeros, gradient: np.ndarray, add: bool
    ) -> None:
        if not add:
            program.add(clear, out)
        self._add_taps(program, self.by_position(gradient), out, prepared, to_matrix=True)

    def _add_taps(
        self, program: Program, lines: np.ndarray, matrix: np.ndarray, x: Nonzeros, to_matrix: bool
    ) -> None:
        for vectors, columns in strips(lines.shape[1]):
            operation = _over_taps(vectors, to_matrix)
            program.add(operation, lines[:, columns], matrix[:, columns], x, self._table)


@inline
def _find_nonzeros(found: Nonzeros) -> None:
    for sample in range(len(found.x)):
        count = 0
        for start in range(0, found.x.shape[1], LANES):
            lanes = nonzero_lanes(load(found.x, sample, start, 1, 1))
            while lanes:
                found.cells[sample, count] = start + lowest_bit(lanes)
                lanes &= lanes - 1
                count += 1
        found.counts[sample] = count


@specialised
def _over_taps(vectors: int, to_matrix: bool) -> Operation:
    def over_taps(lines: np.ndarray, matrix: np.ndarray, found: Nonzeros, taps: Taps) -> None:
        positions = len(lines) // len(found.x)
        for column in range(0, lines.shape[1], vectors * LANES):
            for sample in range(len(found.x)):
                for index in range(found.counts[sample]):
                    cell = found.cells[sample, index]
                    value = found.x[sample, cell]
                    for tap in range(taps.first[cell], taps.first[cell + 1]):
                        position, row = sample * positions + taps.positions[tap], taps.rows[tap]
                        line = load(lines, position, column, 1, vectors)
                        weights = load(matrix, row, column, 1, vectors)
                        if to_matrix:
                            store(matrix, row, column, multiply_add(value, line, weights))
                        else:
                            store(lines, position, column, multiply_add(value, weights, line))

    return over_taps
