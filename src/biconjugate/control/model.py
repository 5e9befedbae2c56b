"""Every set of weights that an algorithm keeps."""

from dataclasses import replace

import numpy as np

from biconjugate.control.blueprint import Blueprint
from biconjugate.control.reward_scale import RewardScale
from biconjugate.control.secondary import make_secondary
from biconjugate.foundation.compilation import inline
from biconjugate.foundation.program import Program
from biconjugate.networks.arrays import LANES
from biconjugate.networks.network import Network
from biconjugate.networks.optimizers import Optimizer, Trainable, flushed
from biconjugate.networks.products import UNCHANGED, copy_finished
from biconjugate.networks.simd import load, multiply_add, store
from biconjugate.rules import SMOOTHED


class Model:
    """`network` gives action values, or SBEED's state value. The agent acts on `actor`."""

    def __init__(self, blueprint: Blueprint, reward_scale: RewardScale) -> None:
        algorithm, settings = blueprint.algorithm, blueprint.settings
        actions, self.has_policy = blueprint.environment.actions, algorithm.policy == "network"
        optimizer = Optimizer(
            settings.optimizer,
            settings.stepsize,
            first_decay=settings.momentum,
            second_decay=settings.square_decay,
            epsilon=settings.optimizer_epsilon,
            centred=settings.centred,
        )
        self.network = Network(blueprint.architecture, 1 if self.has_policy else actions)
        self.primary = Trainable(self.network.layout, optimizer)
        self.trainables = {"value": self.primary}

        eta = 1.0 if algorithm.form == SMOOTHED else settings.eta
        for_h = replace(optimizer, stepsize=eta * settings.stepsize, regulariser=settings.beta)
        self.secondary = make_secondary(blueprint, self.network, self.primary, for_h)
        if self.secondary:
            self.trainables |= self.secondary.trainables

        self.actor, self.acting = self.network, self.primary
        if self.has_policy:
            self.actor = Network(blueprint.architecture, actions)
            for_policy = replace(optimizer, stepsize=settings.policy_ratio * settings.stepsize)
            self.acting = self.trainables["policy"] = Trainable(self.actor.layout, for_policy)

        self.target = self.network.layout.allocate() if settings.target_refresh > 1 else None
        self._averaging, self._averaged = settings.averaging, np.zeros(1)
        self._factors = (reward_scale.greedy_factor, reward_scale.factor)
        # Exploration follows the latest weights. Greedy actions follow these.
        self.greedy_weights = self.acting.weights
        if settings.averaging > 1:
            self.greedy_weights = self.actor.layout.allocate()

    def state(self) -> dict[str, np.ndarray]:
        arrays: dict[str, np.ndarray] = {}
        for name, trainable in self.trainables.items():
            arrays |= trainable.state(name)
        if self.target is not None:
            arrays |= self.network.layout.named("target", self.target)
        if self._averaging > 1:
            arrays |= self.actor.layout.named("average", self.greedy_weights)
            arrays["average.count"] = self._averaged
        return arrays

    def add_initialisation(self, program: Program, stream: np.ndarray) -> None:
        self.network.initialise(program, self.primary.weights, stream)
        if self.secondary:
            self.secondary.initialise(program, stream)
        if self.has_policy:
            self.actor.initialise(program, self.acting.weights, stream)
        self.add_target_refresh(program)
        self._add_averaging(program)

    def add_steps(self, program: Program) -> None:
        for trainable in self.trainables.values():
            trainable.add_step(program)
        self._add_averaging(program)

    def add_target_refresh(self, program: Program) -> None:
        if self.target is not None:
            program.add(copy_finished, self.target, self.primary.weights, UNCHANGED)

    def _add_averaging(self, program: Program) -> None:
        if self._averaging > 1:
            weights = (self.greedy_weights, self.acting.weights)
            program.add(_average, *weights, *self._factors, self._averaged, self._averaging)


@inline
def _average(
    average: np.ndarray,
    weights: np.ndarray,
    average_factor: np.ndarray,
    factor: np.ndarray,
    count: np.ndarray,
    window: int,
) -> None:
    # Early on, the window is a tenth of the run, so that a short run is not mostly its start.
    rate = 1 / min(1 + count[0] / 10, window)
    count[0] += 1
    # Old weights are in old units, so the units are averaged with them.
    average_factor[0] += rate * (factor[0] - average_factor[0])
    for at in range(0, weights.shape[1], LANES):
        old = load(average, 0, at, 1, 1)
        store(average, 0, at, flushed(multiply_add(rate, load(weights, 0, at, 1, 1) - old, old)))
