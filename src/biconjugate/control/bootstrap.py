"""The value of the next state, and its gradient as weights on the action values."""

import math

import numpy as np

from biconjugate.foundation.compilation import inline
from biconjugate.foundation.program import Program
from biconjugate.networks.arrays import LANES
from biconjugate.networks.heads import Terms, by_sample
from biconjugate.networks.simd import keep_rolled, load, store, where_less, zero_block

_LOWEST = np.finfo(np.float32).min


def add_bootstrap(
    program: Program, values: np.ndarray, temperature: float
) -> tuple[np.ndarray, Terms]:
    """Return the max or mellowmax of [action, sample] `values`, in which −∞ marks a mask."""
    actions, samples = values.shape
    best, greedy = by_sample(1, samples)[0], Terms.allocate(1, samples)
    # Indices travel through the float vectors as bits; they are only ever selected.
    chosen, labels = (
        greedy.outputs.view(np.float32),
        np.arange(actions, dtype=np.uint32).view(np.float32),
    )
    program.add(_hard_max, best[None], chosen, greedy.coefficients, values, labels)
    if temperature == 0:
        return best, greedy
    soft = Terms.allocate(actions, samples)
    soft.outputs[:] = np.arange(actions)[:, None]
    program.add(_mellow, best, soft.coefficients, values, temperature)
    return best, soft


@inline
def _hard_max(
    best: np.ndarray,
    chosen: np.ndarray,
    weights: np.ndarray,
    values: np.ndarray,
    labels: np.ndarray,
) -> None:
    for sample in range(0, values.shape[1], LANES):
        top, label = load(values, 0, sample, 1, 1), zero_block(1, 1)
        for action in range(1, len(values)):
            keep_rolled()
            value = load(values, action, sample, 1, 1)
            label = where_less(top, value, labels[action], label)
            top = where_less(top, value, value, top)
        # An episode may end in a state that allows no action. It is worth nothing.
        store(best, 0, sample, where_less(top, _LOWEST, 0, top))
        store(weights, 0, sample, where_less(top, _LOWEST, 0, 1))
        store(chosen, 0, sample, label)


@inline
def _mellow(best: np.ndarray, weights: np.ndarray, values: np.ndarray, temperature: float) -> None:
    """Turn the hard maximum `best` into mellowmax over the allowed actions."""
    for sample in range(len(best)):
        total, allowed = 0.0, 0
        for action in range(len(values)):
            weight = math.exp((values[action, sample] - best[sample]) / temperature)
            weights[action, sample] = weight if weight > 1e-12 else 0  # Nothing subnormal follows.
            total += weight
            allowed += values[action, sample] != -math.inf
        if allowed:
            best[sample] += temperature * math.log(total / allowed)
            for action in range(len(values)):
                weights[action, sample] /= total


@inline
def weigh(best: np.ndarray, online: np.ndarray, frozen: np.ndarray, terms: Terms) -> None:
    """Let `frozen` value the choice that `online` made, as Double DQN does.

    Only the action values are exchanged, so mellowmax keeps its entropy term and its fixed point.
    """
    for sample in range(len(best)):
        entropy, total = best[sample], np.float32(0)
        for term in range(len(terms.outputs)):
            chance, action = terms.coefficients[term, sample], terms.outputs[term, sample]
            if chance > 0:  # A masked action's online value is −∞.
                entropy -= chance * online[action, sample]
                total += chance * frozen[action, sample]
        best[sample] = total + entropy
