"""Eligibility traces for QRC(λ) (Elelimy et al., 2025).

With z̄ the traces carried in from earlier steps, the update is the one-step rule plus
δ·z̄_w − z̄_h·∇δ for the values, and δ·z̄_θ for h.
"""

from typing import Any

import numpy as np

from biconjugate.control.model import Model
from biconjugate.control.replay import Batch
from biconjugate.environments.port import EXPLORATORY, Port
from biconjugate.foundation.compilation import inline
from biconjugate.foundation.program import Program
from biconjugate.networks.arrays import LANES, zeros
from biconjugate.networks.heads import Terms, scale_terms
from biconjugate.networks.network import Pass
from biconjugate.networks.optimizers import flushed
from biconjugate.networks.products import clear
from biconjugate.networks.simd import load, multiply_add, store


class Traces:
    def __init__(self, model: Model, port: Port, decay: float) -> None:
        self._model, self._choice, self._decay = model, port.choice, decay
        layout = model.network.layout
        self._of_value, self._of_theta, self._of_h = (
            layout.allocate(),
            layout.allocate(),
            zeros(1, LANES),
        )

    def state(self) -> dict[str, np.ndarray]:
        layout = self._model.network.layout
        vectors = layout.named("trace.value", self._of_value) | layout.named(
            "trace.h", self._of_theta
        )
        return vectors | {"trace.scalar": self._of_h[:, :1]}

    def add_clearing(self, program: Program) -> None:
        for trace in (self._of_value, self._of_theta, self._of_h):
            program.add(clear, trace)

    def add_backward(
        self,
        program: Program,
        current: Pass,
        following: Pass,
        next_terms: Terms,
        batch: Batch,
        delta: np.ndarray,
        h: np.ndarray,
        coefficients: Any,
    ) -> None:
        """Write both updates from the rule's one-step `coefficients`, and move the traces on."""
        network, primary, secondary = (
            self._model.network,
            self._model.primary,
            self._model.secondary,
        )
        assert secondary is not None
        kept, theta = zeros(1), secondary.theta.update
        program.add(_carry, coefficients, self._of_h[0], h, batch, self._choice, self._decay, kept)
        unit, gradient = Terms(batch.actions[None], zeros(1, 1) + 1), network.layout.allocate()
        network.backward(program, primary.weights, gradient, current, [unit])
        program.add(scale_terms, next_terms, coefficients.next_value)
        network.backward(program, primary.weights, primary.update, following, [next_terms])
        rest = (delta, kept)
        program.add(
            _follow, primary.update, 1.0, gradient, coefficients.value, self._of_value, *rest
        )
        secondary.learn(program, current, unit)
        program.add(_follow, theta, 0.0, theta, coefficients.secondary, self._of_theta, *rest)


@inline
def _carry(
    coefficients: Any,
    trace: np.ndarray,
    h: np.ndarray,
    batch: Batch,
    choice: np.ndarray,
    decay: float,
    kept: np.ndarray,
) -> None:
    coefficients.value[0] += trace[0]
    coefficients.next_value[0] -= batch.discounts[0] * trace[0]
    kept[0] = 0 if choice[EXPLORATORY] else decay * batch.discounts[0]
    trace[0] = kept[0] * (trace[0] + h[0])


@inline
def _follow(
    update: np.ndarray,
    share: float,
    gradient: np.ndarray,
    coefficient: np.ndarray,
    trace: np.ndarray,
    delta: np.ndarray,
    kept: np.ndarray,
) -> None:
    of_gradient, of_trace, decay = coefficient[0], delta[0], kept[0]
    for at in range(0, update.shape[1], LANES):
        new, carried = load(gradient, 0, at, 1, 1), load(trace, 0, at, 1, 1)
        total = multiply_add(of_gradient, new, share * load(update, 0, at, 1, 1))
        store(update, 0, at, multiply_add(of_trace, carried, total))
        store(trace, 0, at, flushed(decay * (carried + new)))
