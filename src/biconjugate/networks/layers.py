"""A hidden layer: a connection, optional layer normalisation, and a (leaky) ReLU.

Methods append work to a program and return the arrays that the work will fill. A gradient that
arrives at a layer has already been gated by its activation, because the layer above does that in
the same store that writes it.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from biconjugate.foundation.program import Program
from biconjugate.networks.arrays import staggered, zeros
from biconjugate.networks.connections import Dense, Inputs
from biconjugate.networks.liveness import add_liveness
from biconjugate.networks.normalisation import Normalised, add_curvature, apply_jacobian, normalise
from biconjugate.networks.parameters import Initialisation, Layout, add_initialisation
from biconjugate.networks.products import (
    GATE,
    RECTIFY,
    UNCHANGED,
    Finish,
    column_totals,
    copy_finished,
)


@dataclass(frozen=True)
class Activity:
    """What one layer's forward pass leaves behind."""

    inputs: Any  # As its connection prepared them.
    outputs: np.ndarray
    normalised: Normalised | None = None


@dataclass(frozen=True)
class Tangent:
    """How one layer's activity changes as the weights move in some direction."""

    inputs: Any  # None where nothing below moves.
    sums: np.ndarray
    normalised: np.ndarray
    outputs: np.ndarray


class Layer:
    def __init__(
        self,
        layout: Layout,
        name: str,
        connection: Dense,
        units: int,
        *,
        slope: float,
        layer_norm: bool,
        is_first: bool,
    ) -> None:
        self.connection, self.units, self.layer_norm = connection, units, layer_norm
        self.width = units * connection.positions
        self.slope = np.float32(slope)
        self.can_die = (
            slope == 0 and not layer_norm
        )  # Whether units are often off for a whole batch.
        # Passing a gradient down transposes the matrix, in square blocks.
        self.matrix = layout.add(f"{name}.matrix", connection.fan_in, units, pad_rows=not is_first)
        self.bias = layout.add(f"{name}.bias", 1, units)

    def initialise(
        self, program: Program, weights: np.ndarray, scheme: Initialisation, stream: np.ndarray
    ) -> None:
        matrix, bias = self.matrix.unpadded(weights), self.bias.unpadded(weights)
        add_initialisation(program, scheme, matrix, bias, stream, self.connection.taps)

    def forward(self, program: Program, weights: np.ndarray, x: np.ndarray) -> Activity:
        inputs = self.connection.prepare(program, x)
        # The positions of a convolution must lie evenly, from one sample to the next too.
        allocate = staggered if self.connection.positions == 1 else zeros
        outputs, rectify = allocate(len(x), self.width), Finish(RECTIFY, self.slope)
        matrix, bias = self.matrix.of(weights), self.bias.of(weights)
        if not self.layer_norm:
            self.connection.apply(program, outputs, inputs, matrix, bias, rectify)
            return Activity(inputs, outputs)
        normalised = Normalised.allocate(outputs, self.width)
        self.connection.apply(program, normalised.values, inputs, matrix, bias)
        program.add(normalise, outputs, normalised, rectify)
        return Activity(inputs, outputs, normalised)

    def part(self, activity: Activity, samples: slice) -> Activity:
        inputs = self.connection.part(activity.inputs, samples)
        normalised = activity.normalised and activity.normalised.part(samples)
        return Activity(inputs, activity.outputs[samples], normalised)

    def gate(self, activity: Activity) -> Finish:
        return Finish(GATE, self.slope, activity.outputs)

    def backward(
        self, program: Program, update: np.ndarray, activity: Activity, gradient: np.ndarray
    ) -> np.ndarray:
        """Write this layer's part of `update`; return the gradient at its weighted sums."""
        gradient = _through_normalisation(program, activity, gradient)
        self._write_update(program, update, activity, gradient)
        return gradient

    def pass_down(
        self,
        program: Program,
        weights: np.ndarray,
        out: np.ndarray,
        gradient: np.ndarray,
        finish: Finish = UNCHANGED,
        add: bool = False,
    ) -> None:
        """Turn the gradient at the weighted sums into that at the inputs."""
        lines = self.connection.by_position(gradient)
        live = add_liveness(program, lines) if self.can_die and len(lines) > 1 else None
        source = Inputs(lines[:, : self.units], live)
        self.connection.input_gradient(program, out, source, self.matrix.of(weights), add, finish)

    def tangent(
        self,
        program: Program,
        weights: np.ndarray,
        direction: np.ndarray,
        activity: Activity,
        below: Tangent | None,
    ) -> Tangent:
        """Return the derivative of `activity` as the weights move along `direction`."""
        sums, inputs = zeros(*activity.outputs.shape), None
        matrix, bias = self.matrix.of(direction), self.bias.of(direction)
        self.connection.apply(program, sums, activity.inputs, matrix, bias)
        if below is not None:
            inputs = self.connection.prepare(program, below.outputs)
            self.connection.apply(program, sums, inputs, self.matrix.of(weights), sums)
        normalised, outputs = _through_normalisation(program, activity, sums), zeros(*sums.shape)
        program.add(copy_finished, outputs, normalised, self.gate(activity))
        return Tangent(inputs, sums, normalised, outputs)

    def curvature(
        self,
        program: Program,
        update: np.ndarray,
        activity: Activity,
        tangent: Tangent,
        gradient: np.ndarray,
        at_tangent: tuple[np.ndarray, np.ndarray],
    ) -> np.ndarray:
        """Like `backward`, for a function of the tangent as well as of the activity.

        `at_tangent` is the gradient at the tangent's normalised values, and at its sums.
        """
        gradient = _through_normalisation(program, activity, gradient)
        if activity.normalised is not None:
            moved = (tangent.sums, tangent.normalised)
            program.add(add_curvature, gradient, *at_tangent, *moved, activity.normalised)
        self._write_update(program, update, activity, gradient)
        if tangent.inputs is not None:
            matrix = self.matrix.of(update)
            self.connection.matrix_gradient(program, matrix, tangent.inputs, at_tangent[1], True)
        return gradient

    def _write_update(
        self, program: Program, update: np.ndarray, activity: Activity, gradient: np.ndarray
    ) -> None:
        matrix = self.matrix.of(update)
        self.connection.matrix_gradient(program, matrix, activity.inputs, gradient, False)
        program.add(column_totals, self.bias.of(update), self.connection.by_position(gradient))


def _through_normalisation(program: Program, activity: Activity, vectors: np.ndarray) -> np.ndarray:
    if activity.normalised is None:
        return vectors
    out = zeros(*vectors.shape)
    program.add(apply_jacobian, out, vectors, activity.normalised)
    return out
