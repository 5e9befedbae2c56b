"""Layer normalisation without gain or bias, with its first and second derivatives."""

import math
from typing import Any, NamedTuple

import numpy as np

from biconjugate.foundation.compilation import inline
from biconjugate.networks.arrays import LANES, zeros
from biconjugate.networks.products import Finish, finisher
from biconjugate.networks.simd import load, multiply_add, store, total, zero_block

EPSILON = 1e-5

_store_finished = finisher(1, 1)


class Normalised(NamedTuple):
    """What the forward pass leaves for the derivatives."""

    values: np.ndarray  # [samples, padded width]
    inverse_deviations: np.ndarray  # [samples]
    real: np.ndarray  # [1, padded width]: one for a unit, zero for padding.
    share: np.float32  # 1 / units

    @classmethod
    def allocate(cls, like: np.ndarray, units: int) -> Normalised:
        real = zeros(1, like.shape[1])
        real[0, :units] = 1
        return cls(zeros(*like.shape), zeros(len(like)), real, np.float32(1 / units))

    def part(self, samples: slice) -> Normalised:
        return Normalised(self.values[samples], self.inverse_deviations[samples], *self[2:])


@inline
def _at(matrix: np.ndarray, row: int, column: int) -> Any:
    return load(matrix, row, column, 1, 1)


@inline
def _dot(a: np.ndarray, a_row: int, b: np.ndarray, b_row: int) -> np.float32:
    partial = zero_block(1, 1)
    for k in range(0, a.shape[1], LANES):
        partial = multiply_add(_at(a, a_row, k), _at(b, b_row, k), partial)
    return total(partial)


@inline
def normalise(out: np.ndarray, kept: Normalised, finish: Finish) -> None:
    """Normalise `kept.values` in place, and write them, finished, to `out`."""
    values, inverse = kept.values, kept.inverse_deviations
    # Each stage is its own loop, so that the rows' long chains of latency overlap.
    for row in range(len(values)):
        inverse[row] = -_dot(values, row, kept.real, 0) * kept.share
    for row in range(len(values)):
        squares = zero_block(1, 1)
        for k in range(0, values.shape[1], LANES):
            centred = multiply_add(inverse[row], _at(kept.real, 0, k), _at(values, row, k))
            store(values, row, k, centred)
            squares = multiply_add(centred, centred, squares)
        inverse[row] = total(squares)
    for row in range(len(values)):
        inverse[row] = np.float32(1) / math.sqrt(inverse[row] * kept.share + np.float32(EPSILON))
    for row in range(len(values)):
        for k in range(0, values.shape[1], LANES):
            scaled = _at(values, row, k) * inverse[row]
            store(values, row, k, scaled)
            _store_finished(out, row, k, scaled, finish)


@inline
def apply_jacobian(out: np.ndarray, vectors: np.ndarray, kept: Normalised) -> None:
    """The Jacobian is symmetric, so this is both the backward and the tangent pass."""
    for row in range(len(out)):
        plain = weighted = zero_block(1, 1)
        for k in range(0, out.shape[1], LANES):
            plain = plain + _at(vectors, row, k)
            weighted = multiply_add(_at(vectors, row, k), _at(kept.values, row, k), weighted)
        mean, along = -total(plain) * kept.share, -total(weighted) * kept.share
        for k in range(0, out.shape[1], LANES):
            centred = multiply_add(mean, _at(kept.real, 0, k), _at(vectors, row, k))
            projected = multiply_add(along, _at(kept.values, row, k), centred)
            store(out, row, k, projected * kept.inverse_deviations[row])


@inline
def add_curvature(
    out: np.ndarray, u: np.ndarray, ju: np.ndarray, v: np.ndarray, jv: np.ndarray, kept: Normalised
) -> None:
    """Add the gradient of u·Jv with respect to the layer's input, given Ju and Jv."""
    for row in range(len(out)):
        factor = -kept.share * kept.inverse_deviations[row]
        of_ju = factor * _dot(v, row, kept.values, row)
        of_jv = factor * _dot(u, row, kept.values, row)
        of_values = factor * _dot(u, row, jv, row)
        for k in range(0, out.shape[1], LANES):
            block = multiply_add(of_ju, _at(ju, row, k), _at(out, row, k))
            block = multiply_add(of_jv, _at(jv, row, k), block)
            store(out, row, k, multiply_add(of_values, _at(kept.values, row, k), block))
