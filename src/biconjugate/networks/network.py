"""A network: hidden layers and a head, with forward, backward, tangent and curvature passes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from biconjugate.foundation.errors import InputError
from biconjugate.foundation.program import Program
from biconjugate.networks.arrays import like
from biconjugate.networks.connections import Convolution, Dense, Sparse, Window
from biconjugate.networks.heads import Head, Terms
from biconjugate.networks.layers import Activity, Layer, Tangent
from biconjugate.networks.parameters import Initialisation, Layout
from biconjugate.networks.products import UNCHANGED, Finish

LEAKY_SLOPE = 0.01


@dataclass(frozen=True)
class Architecture:
    inputs: int
    hidden: Sequence[int]
    convolutions: Sequence[int] = ()  # Filters per layer, in multiples of 16.
    image: tuple[int, int, int] | None = None  # Height, width and channels, for convolutions.
    kernel_size: int = 3
    stride: int = 1
    sparse_inputs: bool = False
    slope: float = 0.0
    layer_norm: bool = False
    initialisation: Initialisation = "xavier"
    torso: Callable[[Layout], Any] | None = None  # Makes one layer that stands in for all of these.

    def windows(self) -> list[Window]:
        windows, image = [], self.image
        for filters in self.convolutions:
            assert image is not None
            if min(image[:2]) < self.kernel_size:
                raise InputError(
                    f"A {self.kernel_size}×{self.kernel_size} convolution does not fit an image of "
                    f"{image[0]}×{image[1]}. Check channel_axis, convolutions and stride."
                )
            windows.append(Window(image, self.kernel_size, self.stride))
            image = (*windows[-1].grid, filters)
        return windows

    def layer(self, layout: Layout, name: str, connection: Dense, units: int, first: bool) -> Layer:
        slope, layer_norm = self.slope, self.layer_norm
        return Layer(
            layout, name, connection, units, slope=slope, layer_norm=layer_norm, is_first=first
        )

    def layers(self, layout: Layout) -> list[Layer]:
        if self.torso is not None:
            return [self.torso(layout)]
        layers: list[Layer] = []
        windows, width = self.windows(), self.inputs
        for index, units in enumerate([*self.convolutions, *self.hidden]):
            window = windows[index] if index < len(windows) else None
            connection: Dense
            if index == 0 and self.sparse_inputs:
                connection = Sparse(window or Window((1, 1, width)))
            else:
                connection = (
                    Convolution(window)
                    if window
                    else Dense(width, index > 0 and layers[-1].can_die)
                )
            layers.append(self.layer(layout, f"layer{index}", connection, units, index == 0))
            width = layers[-1].width
        return layers


@dataclass(frozen=True)
class Pass:
    """A batch's way through the hidden layers. Rows are samples, padded to whole vectors."""

    inputs: np.ndarray
    activities: Sequence[Activity]

    @property
    def features(self) -> np.ndarray:
        return self.activities[-1].outputs if self.activities else self.inputs


class Network:
    """Describes the computation only. Each method is told which flat weights to use."""

    def __init__(self, architecture: Architecture, outputs: int) -> None:
        self.architecture = architecture
        self.layout = Layout()
        self.layers = architecture.layers(self.layout)
        self.width = self.layers[-1].width if self.layers else architecture.inputs
        self.head = Head(self.layout, "head", self.width, outputs)

    def initialise(self, program: Program, weights: np.ndarray, stream: np.ndarray) -> None:
        for layer in self.layers:
            layer.initialise(program, weights, self.architecture.initialisation, stream)
        self.head.initialise(program, weights, self.architecture.initialisation, stream)

    def forward(self, program: Program, weights: np.ndarray, inputs: np.ndarray) -> Pass:
        activities: list[Activity] = []
        for layer in self.layers:
            x = activities[-1].outputs if activities else inputs
            activities.append(layer.forward(program, weights, x))
        return Pass(inputs, activities)

    def outputs(self, program: Program, weights: np.ndarray, inputs: np.ndarray) -> np.ndarray:
        """Return every output, as [output, sample]."""
        features = self.forward(program, weights, inputs).features
        return self.head.all_outputs(program, weights, features)

    def part(self, forward: Pass, samples: slice) -> Pass:
        pairs = zip(self.layers, forward.activities, strict=True)
        return Pass(forward.inputs[samples], [layer.part(kept, samples) for layer, kept in pairs])

    def backward(
        self,
        program: Program,
        weights: np.ndarray,
        update: np.ndarray,
        forward: Pass,
        terms: Sequence[Terms],
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """Write the gradient of the sum of `terms`, which cover the samples in turn, to `update`.

        Returns each layer's gradient at its normalised values and at its weighted sums.
        """
        gradient = like(forward.features)
        down = (weights, gradient, self._gate(forward, -1)) if self.layers else None
        self.head.backward(program, terms, (update, forward.features), down)
        gradients = []
        for index in reversed(range(len(self.layers))):
            layer = self.layers[index]
            at_sums = layer.backward(program, update, forward.activities[index], gradient)
            gradients.append((gradient, at_sums))
            if index > 0:
                gradient = like(forward.activities[index - 1].outputs)
                layer.pass_down(program, weights, gradient, at_sums, self._gate(forward, index - 1))
        return gradients[::-1]

    def tangents(
        self, program: Program, weights: np.ndarray, direction: np.ndarray, forward: Pass
    ) -> list[Tangent]:
        """Return the derivative of each layer's activity along `direction`."""
        tangents: list[Tangent] = []
        for layer, activity in zip(self.layers, forward.activities, strict=True):
            below = tangents[-1] if tangents else None
            tangents.append(layer.tangent(program, weights, direction, activity, below))
        return tangents

    def curvature(
        self,
        program: Program,
        weights: np.ndarray,
        direction: np.ndarray,
        out: np.ndarray,
        forward: Pass,
        terms: Terms,
        tangents: Sequence[Tangent],
        gradients: Sequence[tuple[np.ndarray, np.ndarray]],
    ) -> None:
        """Write the Hessian of `terms` times `direction` to `out`, which starts as zeros.

        This is the backward pass of `tangents`; `gradients` come from `backward` on these terms.
        """
        if not self.layers:
            return
        gradient = like(forward.features)
        down = (direction, gradient, self._gate(forward, -1))
        self.head.backward(program, [terms], (out, tangents[-1].outputs), down, with_bias=False)
        for index in reversed(range(len(self.layers))):
            layer, activity = self.layers[index], forward.activities[index]
            at_sums = layer.curvature(
                program, out, activity, tangents[index], gradient, gradients[index]
            )
            if index > 0:
                gradient = like(forward.activities[index - 1].outputs)
                layer.pass_down(program, direction, gradient, gradients[index][1], UNCHANGED)
                gate = self._gate(forward, index - 1)
                layer.pass_down(program, weights, gradient, at_sums, gate, add=True)

    def _gate(self, forward: Pass, index: int) -> Finish:
        return self.layers[index].gate(forward.activities[index])
