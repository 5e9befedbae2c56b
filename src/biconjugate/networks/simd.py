"""A small block of floats that lives in vector registers.

Blocks are made of generic LLVM vectors, so the kernels above them hold no instruction of any one
processor. A block has some rows of some vectors each. Arithmetic repeats a block of one row down
the rows, and a scalar everywhere. Where a function takes a `row`, it also takes a tuple that names
each row of the block.
"""

import itertools
import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

from biconjugate.networks.arrays import LANES

_INDEX = ir.IntType(32)
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_ZERO = ir.Constant(_VECTOR, None)

Grid = list[list[Any]]  # A block while its code is generated: LLVM vectors by row and column.


class Block(types.Type):
    def __init__(self, rows: int, vectors: int) -> None:
        self.rows, self.vectors = rows, vectors
        super().__init__(f"Block({rows}, {vectors})")


@register_model(Block)
class _BlockModel(models.PrimitiveModel):
    def __init__(self, manager: Any, block: Block) -> None:
        super().__init__(manager, block, ir.ArrayType(_VECTOR, block.rows * block.vectors))


def _grid(builder: Any, kind: Block, value: Any) -> Grid:
    flat = [builder.extract_value(value, index) for index in range(kind.rows * kind.vectors)]
    return [flat[row * kind.vectors : (row + 1) * kind.vectors] for row in range(kind.rows)]


def _block(builder: Any, grid: Grid) -> Any:
    return cgutils.pack_array(builder, [vector for row in grid for vector in row])


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INDEX, len(lanes))(lanes))


def _repeat(builder: Any, scalar: Any) -> Any:
    return _shuffle(builder, builder.insert_element(_ZERO, scalar, _INDEX(0)), _ZERO, [0] * LANES)


def _llvm(builder: Any, name: str, *vectors: Any) -> Any:
    kind = ir.FunctionType(_VECTOR, [_VECTOR] * len(vectors))
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, vectors)


def _rows(context: Any, builder: Any, signature: Any, values: Any, count: int, dense: bool) -> Any:
    """Point at `count` rows from `matrix[row, column]`, given as the first three arguments."""
    matrix_kind, row_kind, column_kind = signature.args[:3]
    matrix = context.make_array(matrix_kind)(context, builder, values[0])
    row_stride, column_stride = cgutils.unpack_tuple(builder, matrix.strides)

    def moved(pointer: Any, index: Any, kind: Any, stride: Any) -> Any:
        return builder.gep(
            pointer, [builder.mul(context.cast(builder, index, kind, types.intp), stride)]
        )

    origin = builder.bitcast(matrix.data, ir.IntType(8).as_pointer())
    origin = moved(
        origin,
        values[2],
        column_kind,
        row_stride.type(matrix_kind.dtype.bitwidth // 8) if dense else column_stride,
    )
    if isinstance(row_kind, types.UniTuple):
        named = cgutils.unpack_tuple(builder, values[1])
        starts = [moved(origin, row, row_kind.dtype, row_stride) for row in named]
    else:
        starts = [moved(origin, values[1], row_kind, row_stride)]
        while len(starts) < count:
            starts.append(builder.gep(starts[-1], [row_stride]))
    return [builder.bitcast(start, matrix.data.type) for start in starts]


def _pointers(context: Any, builder: Any, signature: Any, values: Any, kind: Block) -> Grid:
    starts = _rows(context, builder, signature, values, kind.rows, dense=True)
    vector = ir.VectorType(starts[0].type.pointee, LANES).as_pointer()
    starts = [builder.bitcast(start, vector) for start in starts]
    return [[builder.gep(start, [_INDEX(v)]) for v in range(kind.vectors)] for start in starts]


@intrinsic(prefer_literal=True)
def load(context: Any, matrix: Any, row: Any, column: Any, rows: Any, vectors: Any) -> Any:
    """Read the block whose corner is `matrix[row, column]`, from floats or bytes."""
    kind = Block(rows.literal_value, vectors.literal_value)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointers = _pointers(context, builder, signature, values, kind)
        grid = [[builder.load(pointer, align=1) for pointer in line] for line in pointers]
        if matrix.dtype == types.uint8:
            grid = [[builder.uitofp(vector, _VECTOR) for vector in line] for line in grid]
        return _block(builder, grid)

    return kind(matrix, row, column, rows, vectors), generate


@intrinsic(prefer_literal=True)
def load_repeated(context: Any, matrix: Any, row: Any, column: Any, rows: Any) -> Any:
    """Read `matrix[row : row + rows, column]`, each element repeated along its row."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointers = _rows(context, builder, signature, values, rows.literal_value, dense=False)
        return _block(builder, [[_repeat(builder, builder.load(p))] for p in pointers])

    return Block(rows.literal_value, 1)(matrix, row, column, rows), generate


@intrinsic
def store(context: Any, matrix: Any, row: Any, column: Any, block: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointers = _pointers(context, builder, signature, values, block)
        for line, vectors in zip(pointers, _grid(builder, block, values[3]), strict=True):
            for pointer, vector in zip(line, vectors, strict=True):
                builder.store(vector, pointer, align=4)

    return types.void(matrix, row, column, block), generate


@intrinsic(prefer_literal=True)
def indices(context: Any, vector: Any, start: Any, count: Any) -> Any:
    """Return `vector[start : start + count]` as a tuple."""
    kind = types.UniTuple(vector.dtype, count.literal_value)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = builder.gep(
            context.make_array(vector)(context, builder, values[0]).data, values[1:2]
        )
        members = [builder.load(builder.gep(data, [_INDEX(i)])) for i in range(kind.count)]
        return context.make_tuple(builder, kind, members)

    return kind(vector, types.intp, count), generate


@intrinsic(prefer_literal=True)
def zero_block(context: Any, rows: Any, vectors: Any) -> Any:
    kind = Block(rows.literal_value, vectors.literal_value)
    return kind(rows, vectors), lambda context, *_: context.get_constant_null(kind)


def _define(function: Callable[..., Any], emit: Callable[..., Any]) -> None:
    """Give `function` its meaning on blocks and scalars. `emit` generates it for single vectors."""

    @infer_global(function)
    class Typing(AbstractTemplate):
        def generic(self, operands: Any, keywords: Any) -> Any:
            blocks = [kind for kind in operands if isinstance(kind, Block)]
            if not blocks:
                return None
            return Block(max(b.rows for b in blocks), max(b.vectors for b in blocks))(*operands)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        grids = [
            _grid(builder, kind, value)
            if isinstance(kind, Block)
            else [[_repeat(builder, context.cast(builder, value, kind, types.float32))]]
            for kind, value in zip(signature.args, values, strict=True)
        ]

        def at(row: int, vector: int) -> Any:
            return emit(builder, *(g[row % len(g)][vector % len(g[0])] for g in grids))

        rows, vectors = range(signature.return_type.rows), range(signature.return_type.vectors)
        return _block(builder, [[at(row, vector) for vector in vectors] for row in rows])

    for kinds in itertools.product((Block, types.Number), repeat=emit.__code__.co_argcount - 1):
        if Block in kinds:
            lower_builtin(function, *kinds)(generate)


def multiply_add(a: Any, b: Any, c: Any) -> Any:
    """Return a·b + c, fused where the processor can."""
    return a * b + c


def where_less(a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return then if a < b else otherwise


def _bitwise_or(builder: Any, a: Any, b: Any) -> Any:
    bits = ir.VectorType(_INDEX, LANES)
    return builder.bitcast(builder.or_(builder.bitcast(a, bits), builder.bitcast(b, bits)), _VECTOR)


for _function, _emit in {
    operator.add: lambda builder, a, b: builder.fadd(a, b),
    operator.sub: lambda builder, a, b: builder.fsub(a, b),
    operator.mul: lambda builder, a, b: builder.fmul(a, b),
    operator.truediv: lambda builder, a, b: builder.fdiv(a, b),
    operator.or_: _bitwise_or,
    abs: lambda builder, a: _llvm(builder, "fabs", a),
    math.sqrt: lambda builder, a: _llvm(builder, "sqrt", a),
    multiply_add: lambda builder, a, b, c: _llvm(builder, "fmuladd", a, b, c),
    where_less: lambda builder, a, b, x, y: builder.select(builder.fcmp_ordered("<", a, b), x, y),
}.items():
    _define(_function, _emit)  # type: ignore[arg-type]


@intrinsic
def total(context: Any, block: Any) -> Any:
    """Return the sum of all elements."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector, *rest = [v for row in _grid(builder, block, values[0]) for v in row]
        for other in rest:
            vector = builder.fadd(vector, other)
        while (half := vector.type.count // 2) > 0:
            low, high = list(range(half)), list(range(half, 2 * half))
            vector = builder.fadd(*(_shuffle(builder, vector, vector, p) for p in (low, high)))
        return builder.extract_element(vector, _INDEX(0))

    return types.float32(block), generate


def _exchange(builder: Any, first: Any, second: Any, distance: int) -> tuple[Any, Any]:
    """Swap the off-diagonal runs of `distance` lanes between two rows: one step of a transpose."""
    low = [LANES + i - distance if i & distance else i for i in range(LANES)]
    high = [LANES + i if i & distance else i + distance for i in range(LANES)]
    return _shuffle(builder, first, second, low), _shuffle(builder, first, second, high)


_DISTANCES = [2**power for power in range(LANES.bit_length() - 1)]


@intrinsic
def transposed(context: Any, block: Any) -> Any:
    """Transpose a block of LANES rows of one vector."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rows = [row[0] for row in _grid(builder, block, values[0])]
        for distance in _DISTANCES:
            for i in range(LANES):
                if not i & distance:
                    j = i + distance
                    rows[i], rows[j] = _exchange(builder, rows[i], rows[j], distance)
        return _block(builder, [rows])

    return block(block), generate


@intrinsic
def row_totals(context: Any, block: Any) -> Any:
    """Sum each of LANES rows of one vector, for the price of about one shuffle pair each."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rows = [row[0] for row in _grid(builder, block, values[0])]
        for distance in _DISTANCES:
            pairs = zip(rows[::2], rows[1::2], strict=True)
            rows = [builder.fadd(*_exchange(builder, a, b, distance)) for a, b in pairs]
        return _block(builder, [rows])

    return Block(1, 1)(block), generate


@intrinsic
def nonzero_lanes(context: Any, block: Any) -> Any:
    """Return a bit for each lane of a single vector, set where the lane is not zero."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        flags = builder.fcmp_unordered("!=", builder.extract_value(values[0], 0), _ZERO)
        return builder.zext(builder.bitcast(flags, ir.IntType(LANES)), ir.IntType(64))

    return types.int64(block), generate


@intrinsic
def keep_rolled(context: Any) -> Any:
    """Stop the compiler from unrolling the enclosing loop, which would spill registers."""

    def generate(context: Any, builder: Any, *_: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [])
        marker = cgutils.get_or_insert_function(builder.module, kind, "llvm.sideeffect")
        builder.call(marker, [], attrs=("convergent",))

    return types.void(), generate


@intrinsic
def lowest_bit(context: Any, bits: Any) -> Any:
    """Return the position of the lowest set bit."""
    return bits(bits), lambda _, builder, __, values: builder.cttz(values[0], cgutils.true_bit)
