"""The value of the next state, and its gradient as weights on the action values."""

import math

import numpy as np

from biconjugate.foundation.compilation import inline
from biconjugate.foundation.program import Program
from biconjugate.networks.heads import Terms
from biconjugate.networks.simd import zeros


def add_bootstrap(
    program: Program, values: np.ndarray, temperature: float
) -> tuple[np.ndarray, Terms]:
    """Return the max or mellowmax of [action, sample] `values`, in which −∞ marks a mask."""
    actions, samples = values.shape
    best, greedy = zeros(samples), Terms.allocate(1, samples)
    program.add(_hard_max, best, greedy.outputs[0], greedy.coefficients[0], values)
    if temperature == 0:
        return best, greedy
    soft = Terms.allocate(actions, samples)
    soft.outputs[:] = np.arange(actions)[:, None]
    program.add(_mellow, best, soft.coefficients, values, temperature)
    return best, soft


@inline
def _hard_max(
    best: np.ndarray, chosen: np.ndarray, weights: np.ndarray, values: np.ndarray
) -> None:
    for sample in range(len(best)):
        top, action = values[0, sample], 0
        for other in range(1, len(values)):
            is_better = values[other, sample] > top
            top, action = (values[other, sample], other) if is_better else (top, action)
        # An episode may end in a state that allows no action. It is worth nothing.
        possible = top != -math.inf
        best[sample], chosen[sample], weights[sample] = top if possible else 0, action, possible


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
