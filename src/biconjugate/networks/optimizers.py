"""Optimizers, each one vector pass over a flat array. They move along the update."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from biconjugate.foundation.compilation import inline
from biconjugate.foundation.program import Program
from biconjugate.networks.arrays import LANES
from biconjugate.networks.parameters import Layout
from biconjugate.networks.simd import load, multiply_add, store, where_less

OptimizerName = Literal["sgd", "adagrad", "rmsprop", "adam"]


@dataclass(frozen=True)
class Optimizer:
    name: OptimizerName
    stepsize: float
    regulariser: float = 0.0  # β: the update gains −β·weights before the optimizer sees it.
    first_decay: float = 0.9  # Adam's β₁.
    second_decay: float = 0.999  # Adam's β₂, and RMSProp's decay.
    epsilon: float = 1e-8
    centred: bool = False


class Trainable:
    """Flat weights, the update that backward passes write, and the optimizer's memory."""

    def __init__(self, layout: Layout, optimizer: Optimizer) -> None:
        self.layout, self.optimizer = layout, optimizer
        self.weights, self.update = layout.allocate(), layout.allocate()
        names = {
            "sgd": [],
            "adagrad": ["squares"],
            "rmsprop": ["means", "squares"] if optimizer.centred else ["squares"],
            "adam": ["means", "squares"],
        }[optimizer.name]
        self.moments = {name: layout.allocate() for name in names}
        self._corrections = np.zeros(2)  # Adam's 1 − βᵗ.

    def state(self, prefix: str) -> dict[str, np.ndarray]:
        """Return views of everything that a saved copy needs. A new learner has them all zero."""
        arrays = self.layout.named(f"{prefix}.weights", self.weights)
        for name, moment in self.moments.items():
            arrays |= self.layout.named(f"{prefix}.{name}", moment)
        return arrays | {f"{prefix}.corrections": self._corrections}

    def add_step(self, program: Program) -> None:
        settings, single = self.optimizer, np.float32
        common = (self.weights, self.update, single(-settings.regulariser), settings.stepsize)
        means, squares = self.moments.get("means"), self.moments.get("squares")
        decay, epsilon = settings.second_decay, settings.epsilon
        if settings.name == "sgd":
            program.add(_sgd, *common)
        elif settings.name == "adam":
            decays = (settings.first_decay, decay)
            program.add(_adam, *common, means, squares, self._corrections, decays, epsilon)
        else:
            mix = (1.0, 1.0) if settings.name == "adagrad" else (decay, 1 - decay)
            program.add(_rmsprop, *common, means, squares, mix, epsilon)


@inline
def _vector(flat: np.ndarray, at: int) -> Any:
    return load(flat, 0, at, 1, 1)


@inline
def flushed(vector: Any) -> Any:
    """Zero what has decayed almost to a subnormal, on which many processors are very slow."""
    return where_less(abs(vector), 1e-32, 0, vector)


@inline
def _blend(moment: np.ndarray, at: int, kept: float, taken: float, sample: Any) -> Any:
    blended = flushed(multiply_add(kept, _vector(moment, at), taken * sample))
    store(moment, 0, at, blended)
    return blended


@inline
def _sgd(weights: np.ndarray, update: np.ndarray, shrink: np.float32, stepsize: float) -> None:
    for at in range(0, weights.shape[1], LANES):
        old = _vector(weights, at)
        direction = multiply_add(shrink, old, _vector(update, at))
        store(weights, 0, at, flushed(multiply_add(stepsize, direction, old)))


@inline
def _adam(
    weights: np.ndarray,
    update: np.ndarray,
    shrink: np.float32,
    stepsize: float,
    means: np.ndarray,
    squares: np.ndarray,
    corrections: np.ndarray,
    decays: tuple[float, float],
    epsilon: float,
) -> None:
    first, second = decays
    corrections[0] = first * corrections[0] + (1 - first)
    corrections[1] = second * corrections[1] + (1 - second)
    # Both bias corrections move out of the loop, into the stepsize and ε.
    root = math.sqrt(corrections[1])
    stepsize, epsilon = stepsize * root / corrections[0], epsilon * root
    for at in range(0, weights.shape[1], LANES):
        old = _vector(weights, at)
        direction = multiply_add(shrink, old, _vector(update, at))
        mean = _blend(means, at, first, 1 - first, direction)
        square = _blend(squares, at, second, 1 - second, direction * direction)
        store(weights, 0, at, multiply_add(stepsize, mean / (math.sqrt(square) + epsilon), old))


@inline
def _rmsprop(
    weights: np.ndarray,
    update: np.ndarray,
    shrink: np.float32,
    stepsize: float,
    means: np.ndarray | None,
    squares: np.ndarray,
    mix: tuple[float, float],
    epsilon: float,
) -> None:
    """RMSProp, centred if there are `means`. With a `mix` that forgets nothing it is Adagrad."""
    kept, taken = mix
    for at in range(0, weights.shape[1], LANES):
        old = _vector(weights, at)
        direction = multiply_add(shrink, old, _vector(update, at))
        spread = _blend(squares, at, kept, taken, direction * direction)
        if means is not None:
            mean = _blend(means, at, kept, taken, direction)
            spread = spread - mean * mean
            spread = where_less(spread, 0, 0, spread)  # Rounding can take a variance below zero.
        store(
            weights, 0, at, multiply_add(stepsize, direction / (math.sqrt(spread) + epsilon), old)
        )
