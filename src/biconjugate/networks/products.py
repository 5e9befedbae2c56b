"""The matrix product behind every dense pass, and its small relatives.

Features lie along the vector lanes, so the width of every result is a whole number of vectors.
"""

from collections.abc import Callable, Iterator
from functools import cache, wraps
from typing import Any, NamedTuple

import numpy as np

from biconjugate.foundation.compilation import inline
from biconjugate.foundation.program import Operation, Program
from biconjugate.networks.arrays import LANES, REGISTERS, zeros
from biconjugate.networks.liveness import Live
from biconjugate.networks.simd import (
    indices,
    keep_rolled,
    load,
    load_repeated,
    multiply_add,
    row_totals,
    store,
    total,
    transposed,
    where_less,
    zero_block,
)

KEEP, RECTIFY, GATE = range(3)
_UNUSED = zeros(1, LANES)


class Finish(NamedTuple):
    """What happens to a result on its way to memory.

    RECTIFY applies the activation. GATE multiplies by its derivative, read from `activations`.
    """

    action: int = KEEP
    slope: np.float32 = np.float32(0)  # Of the activation, below zero.
    activations: np.ndarray = _UNUSED

    def part(self, rows: slice, columns: slice) -> Finish:
        if self.action != GATE:
            return self
        return Finish(GATE, self.slope, self.activations[rows, columns])


UNCHANGED = Finish()


def specialised(factory: Callable[..., Operation]) -> Callable[..., Operation]:
    """Turn a function of block shapes into a family of operations, one for each shape."""

    @cache
    @wraps(factory)
    def member(*shape: int) -> Operation:
        operation = factory(*shape)
        operation.__qualname__ += str(shape)
        return inline(operation)

    return member


def strips(width: int, widest: int = 4) -> Iterator[tuple[int, slice]]:
    """Cut `width` columns into runs of equal blocks; yield each block's vectors and the run."""
    left_over = width // LANES % widest
    split = width - left_over * LANES
    if split:
        yield widest, slice(0, split)
    if left_over:
        yield left_over, slice(split, width)


@specialised
def finisher(rows: int, vectors: int) -> Operation:
    def store_finished(out: np.ndarray, row: int, column: int, block: Any, finish: Finish) -> None:
        if finish.action == RECTIFY:
            if finish.slope == 0:
                block = where_less(block, 0, 0, block)  # In this order NaN survives.
            else:
                block = where_less(block, 0, block * finish.slope, block)
        elif finish.action == GATE:
            activations = load(finish.activations, row, column, rows, vectors)
            if finish.slope == 0:
                block = where_less(0, activations, block, 0)
            else:
                block = where_less(0, activations, block, block * finish.slope)
        store(out, row, column, block)

    return store_finished


@specialised
def _product(rows: int, vectors: int) -> Operation:
    store_finished = finisher(rows, vectors)

    def product(
        out: np.ndarray,
        a: np.ndarray,
        b: np.ndarray,
        start: np.ndarray,
        finish: Finish,
        live: Live | None,
    ) -> None:
        depth = a.shape[1] if live is None else live.size[0]
        for column in range(0, out.shape[1], vectors * LANES):
            for row in range(0, out.shape[0], rows):
                block = load(start, row, column, rows, vectors)
                for step in range(depth):
                    k = step if live is None else live.order[step]
                    keep_rolled()
                    line = load(b, k, column, 1, vectors)
                    block = multiply_add(load_repeated(a, row, k, rows), line, block)
                store_finished(out, row, column, block, finish)

    return product


@specialised
def _live_rows_product(vectors: int) -> Operation:
    def live_rows_product(
        out: np.ndarray, a: np.ndarray, b: np.ndarray, live: Live, add: bool
    ) -> None:
        # A last block that is not full takes dead rows, for which it rightly finds zero.
        computed = live.size[0] + -live.size[0] % 4
        for column in range(0, out.shape[1], vectors * LANES):
            for first in range(0, computed, 4):
                rows = indices(live.order, first, 4)
                block = load(out, rows, column, 4, vectors) if add else zero_block(4, vectors)
                for k in range(a.shape[1]):
                    keep_rolled()
                    line = load(b, k, column, 1, vectors)
                    block = multiply_add(load_repeated(a, rows, k, 4), line, block)
                store(out, rows, column, block)
            if not add:
                for first in range(computed, len(live.order), 4):
                    store(out, indices(live.order, first, 4), column, zero_block(4, vectors))

    return live_rows_product


def add_live_rows_product(
    program: Program, out: np.ndarray, a: np.ndarray, b: np.ndarray, live: Live, add: bool
) -> None:
    """out = a @ b, or add that to `out`, where only the `live` rows of `a` are not zero."""
    for vectors, columns in strips(out.shape[1], 4 if REGISTERS > 16 else 2):
        program.add(_live_rows_product(vectors), out[:, columns], a, b[:, columns], live, add)


def repeated(line: np.ndarray | None, like: np.ndarray) -> np.ndarray:
    """Return a row (or zeros) as a matrix of the shape of `like`, without copying it."""
    if line is None:
        line = zeros(1, like.shape[1])
    return line if line.shape == like.shape else np.broadcast_to(line, like.shape)


def add_product(
    program: Program,
    out: np.ndarray,
    a: np.ndarray,
    b: np.ndarray,
    start: np.ndarray | None = None,
    finish: Finish = UNCHANGED,
    live: Live | None = None,
) -> None:
    """out = finish(start + a @ b), where `start` is a row or a matrix like `out`.

    `a` may be any view. If only its `live` columns are not zero, the others are skipped.
    """
    height, start = len(out), repeated(start, out)
    for vectors, columns in strips(out.shape[1], 4 if REGISTERS > 16 or height <= 2 else 2):
        # As many sums as fit beside one line of `b` and one element of `a`.
        tallest = min(8, (REGISTERS - vectors - 1) // vectors)
        left_over = height % tallest
        if (
            left_over
            and left_over * vectors < 8
            and height > tallest
            and (tallest + left_over) % 2 == 0
        ):
            left_over += tallest  # Two middling blocks keep the multipliers busier than a tiny one.
        split = height - left_over
        last = left_over if left_over < tallest else left_over // 2
        for rows, part in ((tallest, slice(0, split)), (last, slice(split, height))):
            if part.start < part.stop:
                program.add(
                    _product(rows, vectors),
                    out[part, columns],
                    a[part],
                    b[:, columns],
                    start[part, columns],
                    finish.part(part, columns),
                    live,
                )


@inline
def dot(features: np.ndarray, sample: int, matrix: np.ndarray, output: int) -> np.float32:
    partial = zero_block(1, 1)
    for k in range(0, features.shape[1], LANES):
        line = load(matrix, output, k, 1, 1)
        partial = multiply_add(load(features, sample, k, 1, 1), line, partial)
    return total(partial)


@inline
def row_products(
    out: np.ndarray, features: np.ndarray, matrix: np.ndarray, bias: np.ndarray
) -> None:
    """out = matrix @ features.T + bias[:, None], for a `matrix` of few rows."""
    outputs, samples = out.shape
    whole = samples - samples % LANES
    for sample in range(0, whole, LANES):
        for output in range(outputs):
            partial = zero_block(LANES, 1)
            for k in range(0, features.shape[1], LANES):
                keep_rolled()
                line = load(matrix, output, k, 1, 1)
                partial = multiply_add(load(features, sample, k, LANES, 1), line, partial)
            store(out, output, sample, row_totals(partial) + bias[output])
    for sample in range(whole, samples):
        for output in range(outputs):
            out[output, sample] = dot(features, sample, matrix, output) + bias[output]


@inline
def transpose(out: np.ndarray, matrix: np.ndarray) -> None:
    for row in range(0, matrix.shape[0], LANES):
        for column in range(0, matrix.shape[1], LANES):
            store(out, column, row, transposed(load(matrix, row, column, LANES, 1)))


@inline
def column_totals(out: np.ndarray, matrix: np.ndarray) -> None:
    height = matrix.shape[0]
    for column in range(0, matrix.shape[1], LANES):
        a = b = c = d = zero_block(1, 1)  # Four sums at once hide the adder's latency.
        for row in range(0, height - 3, 4):
            a = a + load(matrix, row, column, 1, 1)
            b = b + load(matrix, row + 1, column, 1, 1)
            c = c + load(matrix, row + 2, column, 1, 1)
            d = d + load(matrix, row + 3, column, 1, 1)
        for row in range(height - height % 4, height):
            a = a + load(matrix, row, column, 1, 1)
        store(out, 0, column, (a + b) + (c + d))


_store_vector = finisher(1, 1)


@inline
def copy_finished(out: np.ndarray, matrix: np.ndarray, finish: Finish) -> None:
    for row in range(out.shape[0]):
        for column in range(0, out.shape[1], LANES):
            _store_vector(out, row, column, load(matrix, row, column, 1, 1), finish)


@inline
def add_scaled(out: np.ndarray, factor: np.float32, matrix: np.ndarray) -> None:
    for row in range(out.shape[0]):
        for column in range(0, out.shape[1], LANES):
            addend = load(matrix, row, column, 1, 1)
            store(out, row, column, multiply_add(factor, addend, load(out, row, column, 1, 1)))


@inline
def clear(matrix: np.ndarray) -> None:
    for row in range(matrix.shape[0]):
        for column in range(0, matrix.shape[1], LANES):
            store(matrix, row, column, zero_block(1, 1))
