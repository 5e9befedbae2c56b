"""The function classes of h, the estimate of the expected TD error.

Each first appends the work that estimates h for a batch, and later the work that writes its update.
None of them passes a gradient to the value network, except for QC-LL's Hessian term.
"""

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np

from biconjugate.control.blueprint import Blueprint
from biconjugate.foundation.program import Program
from biconjugate.networks.arrays import zeros
from biconjugate.networks.connections import Dense
from biconjugate.networks.heads import Head, Terms
from biconjugate.networks.network import Network, Pass
from biconjugate.networks.optimizers import Optimizer, Trainable
from biconjugate.networks.parameters import Layout
from biconjugate.networks.products import add_scaled


class Secondary(ABC):
    def __init__(
        self, network: Network, primary: Trainable, layout: Layout, optimizer: Optimizer
    ) -> None:
        self.network, self.primary = network, primary
        self.theta = Trainable(layout, optimizer)
        self.trainables = {"h": self.theta}

    def initialise(self, program: Program, stream: np.ndarray) -> None:  # noqa: B027
        """θ starts at zero unless it holds hidden layers."""

    @abstractmethod
    def estimate(self, program: Program, current: Pass, actions: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def learn(self, program: Program, current: Pass, terms: Terms) -> None: ...


class SecondHead(Secondary):
    """h is linear in the value network's last hidden layer."""

    def __init__(
        self, network: Network, primary: Trainable, optimizer: Optimizer, actions: int
    ) -> None:
        layout = Layout()
        self.head = Head(layout, "head", network.width, actions)
        super().__init__(network, primary, layout, optimizer)

    def estimate(self, program: Program, current: Pass, actions: np.ndarray) -> np.ndarray:
        return self.head.chosen_outputs(program, self.theta.weights, current.features, actions)

    def learn(self, program: Program, current: Pass, terms: Terms) -> None:
        self.head.backward(program, [terms], (self.theta.update, current.features))


class WiderHead(SecondHead):
    """h also reads, and alone trains, further units beside the last hidden layer."""

    def __init__(
        self, network: Network, primary: Trainable, optimizer: Optimizer, actions: int, units: int
    ) -> None:
        super().__init__(network, primary, optimizer, actions)
        head_layout, layer_layout = Layout(), Layout()
        inputs = Dense(network.layers[-1].connection.fan_in)
        self.side_head = Head(head_layout, "head", units, actions)
        self.layer = network.architecture.layer(layer_layout, "layer", inputs, units, True)
        self.outgoing = self.trainables["h.reserved"] = Trainable(head_layout, optimizer)
        # With β on them too, the units would fade before the head, which starts at zero, used them.
        self.units = Trainable(layer_layout, replace(optimizer, regulariser=0.0))
        self.trainables["reserved"] = self.units

    def initialise(self, program: Program, stream: np.ndarray) -> None:
        scheme = self.network.architecture.initialisation
        self.layer.initialise(program, self.units.weights, scheme, stream)

    def estimate(self, program: Program, current: Pass, actions: np.ndarray) -> np.ndarray:
        h = super().estimate(program, current, actions)
        below = current.activities[-2].outputs if len(current.activities) > 1 else current.inputs
        self._activity = self.layer.forward(program, self.units.weights, below)
        features, weights = self._activity.outputs, self.outgoing.weights
        return self.side_head.chosen_outputs(program, weights, features, actions, False, onto=h)

    def learn(self, program: Program, current: Pass, terms: Terms) -> None:
        super().learn(program, current, terms)
        activity, gradient = self._activity, zeros(*self._activity.outputs.shape)
        update = (self.outgoing.update, activity.outputs)
        down = (self.outgoing.weights, gradient, self.layer.gate(activity))
        self.side_head.backward(program, [terms], update, down, with_bias=False)
        self.layer.backward(program, self.units.update, activity, gradient)


class SecondNetwork(Secondary):
    """h is a network of the same shape, all of it trained and regularised."""

    def __init__(self, network: Network, primary: Trainable, optimizer: Optimizer) -> None:
        super().__init__(network, primary, network.layout, optimizer)

    def initialise(self, program: Program, stream: np.ndarray) -> None:
        self.network.initialise(program, self.theta.weights, stream)

    def estimate(self, program: Program, current: Pass, actions: np.ndarray) -> np.ndarray:
        weights = self.theta.weights
        self._own = self.network.forward(program, weights, current.inputs)
        return self.network.head.chosen_outputs(program, weights, self._own.features, actions)

    def learn(self, program: Program, current: Pass, terms: Terms) -> None:
        self.network.backward(program, self.theta.weights, self.theta.update, self._own, [terms])


class GradientFeatures(Secondary):
    """h = θ·∇q(s, a), which is one tangent pass and needs no gradient per sample."""

    def __init__(
        self, network: Network, primary: Trainable, optimizer: Optimizer, hessian: bool
    ) -> None:
        super().__init__(network, primary, network.layout, optimizer)
        self.hessian = hessian

    def estimate(self, program: Program, current: Pass, actions: np.ndarray) -> np.ndarray:
        head, weights, theta = self.network.head, self.primary.weights, self.theta.weights
        self._tangents = self.network.tangents(program, weights, theta, current)
        h = head.chosen_outputs(program, theta, current.features, actions)
        if self._tangents:
            moved = self._tangents[-1].outputs
            head.chosen_outputs(program, weights, moved, actions, with_bias=False, onto=h)
        return h

    def learn(self, program: Program, current: Pass, terms: Terms) -> None:
        network, weights = self.network, self.primary.weights
        gradients = network.backward(program, weights, self.theta.update, current, [terms])
        if self.hessian:
            product, theta = network.layout.allocate(), self.theta.weights
            network.curvature(
                program, weights, theta, product, current, terms, self._tangents, gradients
            )
            program.add(add_scaled, self.primary.update, np.float32(-1), product)


class LastLayerGradient(Secondary):
    """h is linear in the gradient of q(s, a) with respect to the last hidden layer."""

    def __init__(self, network: Network, primary: Trainable, optimizer: Optimizer) -> None:
        layout, last, is_first = Layout(), network.layers[-1], len(network.layers) == 1
        self.twin = network.architecture.layer(
            layout, "layer", last.connection, last.units, is_first
        )
        super().__init__(network, primary, layout, optimizer)

    def estimate(self, program: Program, current: Pass, actions: np.ndarray) -> np.ndarray:
        weights, activity = self.primary.weights, current.activities[-1]
        moved = self.twin.tangent(program, weights, self.theta.weights, activity, None).outputs
        return self.network.head.chosen_outputs(program, weights, moved, actions, with_bias=False)

    def learn(self, program: Program, current: Pass, terms: Terms) -> None:
        activity, gradient = current.activities[-1], zeros(*current.features.shape)
        down = (self.primary.weights, gradient, self.twin.gate(activity))
        self.network.head.backward(program, [terms], None, down)
        self.twin.backward(program, self.theta.update, activity, gradient)


def make_secondary(
    blueprint: Blueprint, network: Network, primary: Trainable, optimizer: Optimizer
) -> Secondary | None:
    shared = (network, primary, optimizer)
    actions, reserved = blueprint.environment.actions, blueprint.settings.reserved_units
    match blueprint.algorithm.secondary:
        case "head":
            return (
                WiderHead(*shared, actions, reserved) if reserved else SecondHead(*shared, actions)
            )
        case "network":
            return SecondNetwork(*shared)
        case "gradient":
            return GradientFeatures(*shared, blueprint.algorithm.hessian)
        case "last-layer-gradient":
            return LastLayerGradient(*shared)
    return None
