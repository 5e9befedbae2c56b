"""An operation's arguments as 64-bit words: packed in Python, unpacked in compiled code."""

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.np.arrayobj import populate_array


class ArrayForm(NamedTuple):
    dtype: np.dtype
    dimensions: int
    dense: bool  # Whether the last axis is contiguous, which lets loops along it be vectorised.


class TupleForm(NamedTuple):
    kind: type
    fields: tuple[str, ...]
    members: tuple[Any, ...]


# A form is all that compiled code knows of a value. Unlike a Numba type it is cheap to make.
Form = ArrayForm | TupleForm | str


def pack(value: Any, words: list[int]) -> Form:
    """Append `value` to `words`, and return its form."""
    if isinstance(value, np.ndarray):
        dense = value.strides[-1] == value.itemsize or value.shape[-1] <= 1 or not value.size
        if value.ndim == 1 and not dense:
            raise TypeError("A vector bound to a program must be contiguous.")
        words += [value.ctypes.data, *value.shape, *value.strides]
        return ArrayForm(value.dtype, value.ndim, dense)
    if isinstance(value, tuple):
        members = tuple([pack(member, words) for member in value])
        return TupleForm(type(value), getattr(value, "_fields", ()), members)
    if isinstance(value, float | np.float32):
        words += struct.unpack("q", struct.pack("d", value))
        return "float32" if isinstance(value, np.float32) else "float64"
    if value is None:
        return "none"
    words.append(int(value))
    return "int64"


def type_of(form: Form) -> Any:
    if isinstance(form, ArrayForm):
        layout = "C" if form.dimensions == 1 else "A"
        return types.Array(numba.from_dtype(form.dtype), form.dimensions, layout)
    if isinstance(form, TupleForm):
        return types.BaseTuple.from_types([type_of(member) for member in form.members], form.kind)
    return getattr(types, form)


def unpack(context: Any, builder: Any, form: Form, words: Iterator[Any]) -> Any:
    """Generate the code that rebuilds a value from the next of `words`."""
    kind = type_of(form)
    if isinstance(form, ArrayForm):
        array = context.make_array(kind)(context, builder)
        data = builder.inttoptr(next(words), array.data.type)
        shape, strides = ([next(words) for _ in range(form.dimensions)] for _ in range(2))
        if form.dense:
            strides[-1] = strides[-1].type(form.dtype.itemsize)
        populate_array(array, data, shape, strides, form.dtype.itemsize, meminfo=None)
        return array._getvalue()
    if isinstance(form, TupleForm):
        members = [unpack(context, builder, member, words) for member in form.members]
        return context.make_tuple(builder, kind, members)
    if form.startswith("float"):
        number = builder.bitcast(next(words), ir.DoubleType())
        return context.cast(builder, number, types.float64, kind)
    return context.get_dummy_value() if form == "none" else next(words)
