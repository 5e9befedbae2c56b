"""Linear output layers that compute, and pass gradients to, only the outputs in use.

Values are laid out [output, sample], so that the scalar work after them runs along the batch.
"""

from typing import NamedTuple

import numpy as np

from biconjugate.foundation.compilation import inline
from biconjugate.foundation.program import Operation, Program
from biconjugate.networks.parameters import Initialisation, Layout, add_initialisation
from biconjugate.networks.products import Finish, clear, finisher, specialised, strips
from biconjugate.networks.simd import (
    LANES,
    load,
    multiply_add,
    row_totals,
    store,
    total,
    zero_block,
    zeros,
)


class Terms(NamedTuple):
    """For each sample, a weighted sum of some outputs. Both arrays are [terms, samples]."""

    outputs: np.ndarray
    coefficients: np.ndarray

    @classmethod
    def allocate(cls, terms: int, samples: int) -> "Terms":
        return cls(np.zeros((terms, samples), dtype=np.uint32), zeros(terms, samples))

    def part(self, samples: slice) -> "Terms":
        return Terms(self.outputs[:, samples], self.coefficients[:, samples])


@inline
def scale_terms(terms: Terms, factors: np.ndarray) -> None:
    for term in range(len(terms.coefficients)):
        for sample in range(len(factors)):
            terms.coefficients[term, sample] *= factors[sample]


class Head:
    def __init__(self, layout: Layout, name: str, inputs: int, outputs: int) -> None:
        self.outputs = outputs
        self.matrix = layout.add(f"{name}.matrix", outputs, inputs)
        self.bias = layout.add(f"{name}.bias", 1, outputs)

    def initialise(
        self, program: Program, weights: np.ndarray, scheme: Initialisation, stream: np.ndarray
    ) -> None:
        matrix, bias = self.matrix.unpadded(weights).T, self.bias.unpadded(weights)
        add_initialisation(program, scheme, matrix, bias, stream)

    def all_outputs(
        self, program: Program, weights: np.ndarray, features: np.ndarray
    ) -> np.ndarray:
        out = zeros(self.outputs, len(features))
        program.add(_all_outputs, out, features, self.matrix.of(weights), self.bias.of(weights)[0])
        return out

    def chosen_outputs(
        self,
        program: Program,
        weights: np.ndarray,
        features: np.ndarray,
        chosen: np.ndarray,
        with_bias: bool = True,
        onto: np.ndarray | None = None,
    ) -> np.ndarray:
        """Return output `chosen[i]` of each sample i, or add it `onto` an earlier result."""
        out = zeros(len(features)) if onto is None else onto
        bias = self.bias.of(weights)[0] if with_bias else zeros(self.outputs)
        matrix = self.matrix.of(weights)
        program.add(_chosen_outputs, out, features, matrix, bias, chosen, onto is not None)
        return out

    def clear(self, program: Program, update: np.ndarray) -> None:
        stop = self.bias.offset + self.bias.padded_shape[1]
        program.add(clear, update[:, self.matrix.offset : stop])

    def accumulate(
        self,
        program: Program,
        update: np.ndarray,
        features: np.ndarray,
        terms: Terms,
        with_bias: bool = True,
    ) -> None:
        """Add the gradient of `terms`, with respect to this head, to `update`."""
        for vectors, columns in strips(features.shape[1]):
            counts = with_bias and columns.start == 0
            bias = self.bias.of(update)[0] if counts else zeros(self.outputs)
            matrix = self.matrix.of(update)[:, columns]
            program.add(_accumulate(vectors), matrix, bias, features[:, columns], terms)

    def propagate(
        self, program: Program, weights: np.ndarray, out: np.ndarray, terms: Terms, finish: Finish
    ) -> None:
        """Write the gradient of `terms`, with respect to the features, to `out`."""
        for vectors, columns in strips(out.shape[1]):
            matrix, part = self.matrix.of(weights)[:, columns], finish.part(slice(None), columns)
            program.add(_propagate(vectors), out[:, columns], matrix, terms, part)


@inline
def _dot(features: np.ndarray, sample: int, matrix: np.ndarray, output: int) -> np.float32:
    partial = zero_block(1, 1)
    for k in range(0, features.shape[1], LANES):
        line = load(matrix, output, k, 1, 1)
        partial = multiply_add(load(features, sample, k, 1, 1), line, partial)
    return total(partial)


@inline
def _all_outputs(
    out: np.ndarray, features: np.ndarray, matrix: np.ndarray, bias: np.ndarray
) -> None:
    outputs, samples = out.shape
    whole = samples - samples % LANES
    for sample in range(0, whole, LANES):
        for output in range(outputs):
            partial = zero_block(LANES, 1)
            for k in range(0, features.shape[1], LANES):
                line = load(matrix, output, k, 1, 1)
                partial = multiply_add(load(features, sample, k, LANES, 1), line, partial)
            store(out, output, sample, row_totals(partial) + bias[output])
    for sample in range(whole, samples):
        for output in range(outputs):
            out[output, sample] = _dot(features, sample, matrix, output) + bias[output]


@inline
def _chosen_outputs(
    out: np.ndarray,
    features: np.ndarray,
    matrix: np.ndarray,
    bias: np.ndarray,
    chosen: np.ndarray,
    add: bool,
) -> None:
    for sample in range(len(out)):
        value = _dot(features, sample, matrix, chosen[sample]) + bias[chosen[sample]]
        out[sample] = out[sample] + value if add else value


@specialised
def _accumulate(vectors: int) -> Operation:
    def accumulate(
        matrix: np.ndarray, bias: np.ndarray, features: np.ndarray, terms: Terms
    ) -> None:
        for column in range(0, features.shape[1], vectors * LANES):
            for term in range(terms.outputs.shape[0]):
                for sample in range(features.shape[0]):
                    output, factor = terms.outputs[term, sample], terms.coefficients[term, sample]
                    line = load(features, sample, column, 1, vectors)
                    line = multiply_add(factor, line, load(matrix, output, column, 1, vectors))
                    store(matrix, output, column, line)
                    if column == 0:
                        bias[output] += factor

    return accumulate


@specialised
def _propagate(vectors: int) -> Operation:
    store_finished = finisher(1, vectors)

    def propagate(out: np.ndarray, matrix: np.ndarray, terms: Terms, finish: Finish) -> None:
        for column in range(0, out.shape[1], vectors * LANES):
            for sample in range(out.shape[0]):
                line = load(matrix, terms.outputs[0, sample], column, 1, vectors)
                block = terms.coefficients[0, sample] * line
                for term in range(1, terms.outputs.shape[0]):
                    line = load(matrix, terms.outputs[term, sample], column, 1, vectors)
                    block = multiply_add(terms.coefficients[term, sample], line, block)
                store_finished(out, sample, column, block, finish)

    return propagate
