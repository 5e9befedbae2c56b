"""Values and visitation of Markov chains. Matrices may be stacked along leading axes."""

import numpy as np
import scipy

from biconjugate.foundation.errors import InputError

NEGLIGIBLE = 1e-12  # A smaller chance of ending, or loss to the discount, is rounding error.


def accumulate(matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """Return vector + matrix·vector + matrix²·vector + …"""
    return np.linalg.solve(np.eye(matrix.shape[-1]) - matrix, vector[..., None])[..., 0]


def emphasis(discounted: np.ndarray, visitation: np.ndarray) -> np.ndarray:
    """Return the emphatic weighting: `visitation`, and all that follows on under the target."""
    return accumulate(discounted.mT, visitation).clip(0)


def check_values_exist(discounted: np.ndarray) -> None:
    leaks = discounted.sum(axis=-1) < 1 - NEGLIGIBLE
    if leaks.all():
        return
    for states in _closed_classes(discounted > 0):
        if not leaks[states].any():
            raise InputError(
                f"State {states[0]} has no value: nothing that follows it is discounted or ends. "
                "Use a discount below 1, or let episodes end."
            )


def visitation(transitions: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Return the long-run share of steps in each state, starting anew after each ending.

    Stacked chains must all allow the same moves.
    """
    ending = 1 - transitions.sum(axis=-1, keepdims=True)
    chain = transitions + ending * (ending > NEGLIGIBLE) * start
    size = len(start)
    classes = _closed_classes(chain.reshape(-1, size, size)[0] > 0)
    passing = np.setdiff1d(np.arange(size), np.concatenate(classes))
    visits = accumulate(_part(chain, passing).mT, start[passing])
    arrivals = start + (visits[..., None, :] @ chain[..., passing, :])[..., 0, :]
    shares = np.zeros(chain.shape[:-1])
    for states in classes:
        # d(I − P) = 0 and Σd = 1, added together into one regular system.
        even = np.full(len(states), 1 / len(states))
        stationary = accumulate(_part(chain, states).mT - even, even).clip(0)
        shares[..., states] = stationary * arrivals[..., states].sum(axis=-1, keepdims=True)
    return shares


def _part(chain: np.ndarray, states: np.ndarray) -> np.ndarray:
    return chain if len(states) == chain.shape[-1] else chain[..., states[:, None], states]


def _closed_classes(moves: np.ndarray) -> list[np.ndarray]:
    """Return the groups of states that reach each other and nothing else."""
    graph = scipy.sparse.csr_array(moves)
    count, labels = scipy.sparse.csgraph.connected_components(graph, connection="strong")
    escapes = (moves & (labels[:, None] != labels)).any(axis=1)
    closed = np.setdiff1d(np.arange(count), labels[escapes])
    return [np.flatnonzero(labels == label) for label in closed]
