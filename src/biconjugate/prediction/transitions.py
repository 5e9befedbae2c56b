"""Transitions as flat arrays for compiled code, and the checks on them."""

from typing import Any, NamedTuple

import numpy as np
import scipy

from biconjugate.environments.features import Active
from biconjugate.exact import checks
from biconjugate.foundation.compilation import inline
from biconjugate.foundation.errors import InputError
from biconjugate.foundation.program import call
from biconjugate.prediction.linear import Features

# Entries of a model's `progress`: the part of `order` to learn from, and what went wrong.
BEGIN, END, TROUBLE = range(3)
BAD_INPUT, NOT_FINITE = 1, 2

LARGEST = 1e38  # Networks work in single precision, which ends just above this.


class Rows(NamedTuple):
    """Feature vectors end to end. Dense ones have a `stride`, and sparse ones `starts`."""

    starts: Any
    indices: Any
    values: np.ndarray
    size: int
    stride: Any = None

    @classmethod
    def of(cls, matrix: Any) -> Rows:
        if isinstance(matrix, np.ndarray):
            size = matrix.shape[1]
            return cls(None, None, np.ascontiguousarray(matrix).reshape(-1), size, size)
        starts, indices = matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint64)
        return cls(starts, indices, np.ascontiguousarray(matrix.data), matrix.shape[1])


class Transitions(NamedTuple):
    x: Rows
    x_next: Rows
    rewards: np.ndarray  # These three are [transitions, outputs].
    discounts: np.ndarray
    ratios: np.ndarray
    ends: np.ndarray  # 1 where an episode is over, and 0 elsewhere.


@inline
def row_of(rows: Rows, index: int) -> Features:
    return _slice(rows.starts, rows.indices, rows.values, rows.stride, index)


@inline
def _slice(starts: Any, indices: Any, values: np.ndarray, stride: Any, index: int) -> Any:
    # Numba drops a branch only for an argument that is None, so each layout has one.
    if stride is not None:
        row = None, values[index * stride : (index + 1) * stride]
    if starts is not None:
        begin, end = starts[index], starts[index + 1]
        row = indices[begin:end], values[begin:end]
    return row


@inline
def learn_if_valid(
    transition: Transitions, flags: np.ndarray, progress: np.ndarray, learn: np.ndarray
) -> None:
    """Check one transition far faster than `checked` can, which is left to find the words."""
    size = transition.x.size
    terminated, truncated = flags[0], flags[1]
    transition.ends[0] = max(terminated, truncated)
    valid = (terminated == 0 or terminated == 1) and (truncated == 0 or truncated == 1)
    valid &= _is_valid(size, *row_of(transition.x, 0))
    valid &= _is_valid(size, *row_of(transition.x_next, 0))
    for output in range(transition.rewards.shape[1]):
        valid &= abs(transition.rewards[0, output]) < LARGEST
        valid &= 0 <= transition.discounts[0, output] <= 1
        valid &= 0 <= transition.ratios[0, output] < LARGEST
        transition.discounts[0, output] *= 1 - terminated
    progress[BEGIN], progress[END], progress[TROUBLE] = 0, 1, 0 if valid else BAD_INPUT
    if valid:
        call(learn)


@inline
def _is_valid(size: int, indices: Any, values: np.ndarray) -> bool:
    valid = True
    for entry in range(len(values)):
        valid &= abs(values[entry]) < LARGEST
        if indices is not None:
            valid &= indices[entry] < np.uint64(size)
    return valid


def _bounded(name: str, given: Any, *shapes: checks.Shape) -> np.ndarray:
    array = checks.numbers(name, given, *shapes)
    if max(array.max(initial=0), -array.min(initial=0)) >= LARGEST:
        checks.require(name, array, abs(array) < LARGEST, f"be smaller than {LARGEST:g}")
    return array


def active_entries(name: str, given: Active, size: int) -> tuple[np.ndarray, np.ndarray]:
    indices = np.asarray(given.indices)
    if indices.ndim != 1 or (indices.size and indices.dtype.kind not in "iu"):
        raise InputError(f"{name}.indices must be a list of whole numbers.")
    inside = (indices >= 0) & (indices < size)
    checks.require(f"{name}.indices", indices, inside, f"be from 0 to {size - 1}")
    values = _bounded(f"{name}.values", given.values, (), indices.shape)
    return indices.astype(np.int64), np.full(indices.shape, values)


def feature_matrix(name: str, given: Any, size: int) -> Any:
    """Return one feature vector or a matrix of them as a float64 matrix, dense or CSR."""
    if isinstance(given, Active):
        indices, values = active_entries(name, given, size)
        return scipy.sparse.csr_array((values, indices, [0, len(indices)]), shape=(1, size))
    if not hasattr(given, "tocsr"):
        return _bounded(name, given, (size,), (None, size)).reshape(-1, size)
    if given.shape[-1] != size or given.ndim > 2 or given.dtype.kind not in "biuf":
        raise InputError(f"{name} is {given.dtype} {given.shape}, but needs {size} real columns.")
    matrix = scipy.sparse.csr_array(given.reshape(-1, size), dtype=np.float64)
    for entry in np.flatnonzero(~(abs(matrix.data) < LARGEST)):
        row = np.searchsorted(matrix.indptr, entry, side="right") - 1
        value, column = matrix.data[entry], matrix.indices[entry]
        raise InputError(
            f"{name}[{row}, {column}] is {value}, but must be smaller than {LARGEST:g}."
        )
    for index in matrix.indices[(matrix.indices < 0) | (matrix.indices >= size)]:
        raise InputError(f"{name} has an entry in column {index}, but only {size} columns.")
    return matrix


def checked(size: int, outputs: int, single: bool, given: dict[str, Any]) -> Transitions:
    """Return the arguments of `Predictor.fit`, or of `update` if `single`, ready to learn from."""
    x, x_next = (feature_matrix(name, given[name], size) for name in ("x", "x_next"))
    count = 1 if single else max(x.shape[0], 1)
    for name, matrix in (("x", x), ("x_next", x_next)):
        if matrix.shape[0] != count:
            raise InputError(f"{name} has {matrix.shape[0]} rows, but must have {count}.")
    if isinstance(x, np.ndarray) != isinstance(x_next, np.ndarray):
        x, x_next = scipy.sparse.csr_array(x), scipy.sparse.csr_array(x_next)

    shapes = [(), (outputs,)] if single else [(), (count,), (count, outputs), (1, outputs)]

    def columns(array: np.ndarray) -> np.ndarray:
        return array.reshape(-1, 1) if array.ndim < 2 and not single else np.atleast_2d(array)

    flags = []
    for name in ("terminated", "truncated"):
        flag = checks.numbers(name, given[name], (), *([] if single else [(count,)]))
        checks.require(name, flag, (flag == 0) | (flag == 1), "be true or false")
        flags.append(np.broadcast_to(flag, count))
    rewards = columns(_bounded("reward", given["reward"], *shapes))
    ratios = columns(
        checks.non_negative("ratio", _bounded("ratio", given["ratio"], *shapes), *shapes)
    )
    discounts = columns(checks.fractions("discount", given["discount"], *shapes))
    discounts = discounts * (1 - flags[0][:, None])
    rewards, discounts, ratios = (
        np.broadcast_to(array, (count, outputs)) for array in (rewards, discounts, ratios)
    )
    return Transitions(Rows.of(x), Rows.of(x_next), rewards, discounts, ratios, np.maximum(*flags))
