"""Proportional prioritised replay (Schaul et al., 2016), on a sum tree over the replay's slots."""

import numpy as np

from biconjugate.control.replay import HEAD, USABLE, Batch, Replay, previous_slot
from biconjugate.foundation.compilation import inline
from biconjugate.foundation.streams import uniform

_FLOOR = 1e-3  # Keeps every transition within reach.
_LARGEST = 0  # The tree's root is at 1; this free entry holds the largest priority so far.


def allocate_tree(slots: int) -> np.ndarray:
    return np.zeros(2 << (slots - 1).bit_length())


@inline
def _assign(tree: np.ndarray, slot: int, priority: float) -> None:
    node = np.uint64(len(tree) // 2 + np.int64(slot))
    one = np.uint64(1)
    tree[node] = priority
    while node > one:
        priority += tree[node ^ one]  # Sums are made afresh, so rounding never builds up.
        node >>= one
        tree[node] = priority


@inline
def admit(tree: np.ndarray, replay: Replay) -> None:
    """Give the newest transition the largest priority, and the slot after it none."""
    _assign(tree, replay.cursor[HEAD], 0.0)
    newest = previous_slot(replay)
    if tree[len(tree) // 2 + newest] == 0 and replay.flags[newest] & USABLE:
        _assign(tree, newest, tree[_LARGEST] or 1.0)


@inline
def draw_by_priority(
    batch: Batch, tree: np.ndarray, targets: np.ndarray, exponent: float, stream: np.ndarray
) -> None:
    """Draw one transition from each equal share of the priority, and weight it by its rarity."""
    size, leaves, nodes = len(batch.actions), len(tree) // 2, batch.slots
    for sample in range(size):
        targets[sample], nodes[sample] = (sample + uniform(stream)) / size * tree[1], 1
    width = 1
    while width < leaves:  # All walks go down together, so that their cache misses overlap.
        width *= 2
        for sample in range(size):
            left = np.uint64(2) * nodes[sample]
            goes_right = (targets[sample] >= tree[left]) & (tree[left + np.uint64(1)] > 0)
            targets[sample] -= tree[left] * goes_right
            nodes[sample] = left + np.uint64(goes_right)
    smallest = np.inf
    for sample in range(size):
        smallest = min(smallest, tree[nodes[sample]])
    for sample in range(size):
        relative = np.float32(smallest / tree[nodes[sample]])
        batch.weights[sample] = relative ** np.float32(exponent) / size
        nodes[sample] -= np.uint64(leaves)


@inline
def reprioritise(tree: np.ndarray, batch: Batch, errors: np.ndarray, exponent: float) -> None:
    for sample in range(len(errors)):
        size = abs(errors[sample]) + np.float32(_FLOOR)
        if size < np.inf:  # A diverging run must still leave a tree that can be walked.
            priority = np.float64(size ** np.float32(exponent))
            tree[_LARGEST] = max(tree[_LARGEST], priority)
            _assign(tree, batch.slots[sample], priority)
