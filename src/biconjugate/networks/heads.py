"""Linear output layers that compute, and pass gradients to, only the outputs in use.

Values are laid out [output, sample], so that the scalar work after them runs along the batch.
"""

from collections.abc import Sequence
from itertools import accumulate, product
from typing import NamedTuple

import numpy as np

from biconjugate.foundation.compilation import inline
from biconjugate.foundation.program import Operation, Program
from biconjugate.networks.arrays import LANES, padded, zeros
from biconjugate.networks.parameters import Initialisation, Layout, add_initialisation
from biconjugate.networks.products import (
    Finish,
    add_product,
    clear,
    dot,
    finisher,
    row_products,
    specialised,
    strips,
)
from biconjugate.networks.simd import (
    indices,
    keep_rolled,
    load,
    multiply_add,
    row_totals,
    store,
    total,
    zero_block,
)

# Up to here a dense product wins, because sums in memory wait on each other's stores.
_FEW_OUTPUTS = 4


def by_sample(rows: int, samples: int) -> np.ndarray:
    """Return [rows, samples] zeros, with room for a vector to run past the end."""
    return zeros(rows * samples + LANES)[: rows * samples].reshape(rows, samples)


class Terms(NamedTuple):
    """For each sample, a weighted sum of distinct outputs. Both arrays are [terms, samples]."""

    outputs: np.ndarray
    coefficients: np.ndarray

    @classmethod
    def allocate(cls, terms: int, samples: int) -> Terms:
        return cls(by_sample(terms, samples).view(np.uint32), by_sample(terms, samples))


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
        out = by_sample(self.outputs, len(features))
        program.add(row_products, out, features, self.matrix.of(weights), self.bias.of(weights)[0])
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
        program.add(_chosen_outputs, out[None], features, matrix, bias, chosen, onto is not None)
        return out

    def backward(
        self,
        program: Program,
        terms: Sequence[Terms],
        update: tuple[np.ndarray, np.ndarray] | None,
        down: tuple[np.ndarray, np.ndarray, Finish] | None = None,
        with_bias: bool = True,
    ) -> None:
        """Differentiate the sum of `terms`, which cover the samples in turn.

        `update` is (flat update, features): write the gradient with respect to this head there.
        `down` is (flat weights, out, finish): write the gradient with respect to the features.
        """
        bias = self.bias.of(update[0])[0] if update and with_bias else zeros(self.outputs)
        edges = [0, *accumulate(group.outputs.shape[1] for group in terms)]
        groups = [(group, slice(*edges[i : i + 2])) for i, group in enumerate(terms)]
        if self.outputs <= _FEW_OUTPUTS:
            table = zeros(self.outputs, padded(edges[-1]))
            program.add(clear, table)
            for group, samples in groups:
                program.add(_tabulate, table[:, samples], group)
            if update:
                program.add(_row_sums, bias, table)
                add_product(program, self.matrix.of(update[0]), table[:, : edges[-1]], update[1])
            if down:
                weights, out, finish = down
                add_product(
                    program, out, table[:, : edges[-1]].T, self.matrix.of(weights), None, finish
                )
            return
        if update:
            program.add(clear, update[0][:, self.matrix.offset : self.bias.stop])
        for (group, samples), (vectors, columns) in product(
            groups, strips(self.matrix.padded_shape[1])
        ):
            if update:
                matrix, features = (
                    self.matrix.of(update[0])[:, columns],
                    update[1][samples, columns],
                )
                counted = bias if columns.start == 0 else zeros(self.outputs)
                program.add(_accumulate(vectors), matrix, counted, features, group)
            if down:
                weights, out, finish = down
                matrix, part = self.matrix.of(weights)[:, columns], finish.part(samples, columns)
                program.add(_propagate(vectors), out[samples, columns], matrix, group, part)


@inline
def _tabulate(table: np.ndarray, terms: Terms) -> None:
    for term in range(terms.outputs.shape[0]):
        for sample in range(terms.outputs.shape[1]):
            keep_rolled()
            table[terms.outputs[term, sample], sample] = terms.coefficients[term, sample]


@inline
def _row_sums(out: np.ndarray, table: np.ndarray) -> None:
    for row in range(len(table)):
        partial = zero_block(1, 1)
        for column in range(0, table.shape[1], LANES):
            keep_rolled()
            partial = partial + load(table, row, column, 1, 1)
        out[row] = total(partial)


@inline
def _chosen_outputs(
    out: np.ndarray,
    features: np.ndarray,
    matrix: np.ndarray,
    bias: np.ndarray,
    chosen: np.ndarray,
    add: bool,
) -> None:
    samples = len(chosen)
    whole = samples - samples % LANES
    for sample in range(samples):
        keep_rolled()
        out[0, sample] = bias[chosen[sample]] + (out[0, sample] if add else np.float32(0))
    for sample in range(0, whole, LANES):
        partial, outputs = zero_block(LANES, 1), indices(chosen, sample, LANES)
        for k in range(0, features.shape[1], LANES):
            keep_rolled()
            lines = load(matrix, outputs, k, LANES, 1)
            partial = multiply_add(load(features, sample, k, LANES, 1), lines, partial)
        store(out, 0, sample, row_totals(partial) + load(out, 0, sample, 1, 1))
    for sample in range(whole, samples):
        out[0, sample] += dot(features, sample, matrix, chosen[sample])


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
