"""A log as weighted transitions, and the groups of them that are left out in turn."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from biconjugate.estimation.encoding import Coded, Encoding
from biconjugate.estimation.episodes import Episodes
from biconjugate.estimation.model import Basis
from biconjugate.estimation.reading.log import Log
from biconjugate.foundation.errors import InputError

_STRETCHES = 20
_SHORTEST_STRETCH = 25


@dataclass(frozen=True)
class Transitions:
    """Arrays are in the order of `episodes`, apart from the states, which stay as read."""

    episodes: Episodes
    states: Coded
    next_states: Coded
    following: np.ndarray  # Each row's index into `next_states`.
    rewards: np.ndarray
    discount: float
    discounts: np.ndarray  # 0 where there is no next state.
    ratios: np.ndarray
    shares: np.ndarray  # How much of a row is fitted: less than 1 only because of cutoffs.
    weights: np.ndarray  # Shares times ratios, scaled to a mean of 1.

    @classmethod
    def of(
        cls,
        log: Log,
        episodes: Episodes,
        encoding: Encoding,
        ratios: np.ndarray | None,
        discount: float,
    ) -> Transitions:
        order, states = episodes.order, encoding.code(log.states)
        shares, stops = np.ones(len(order)), episodes.ended
        if log.next_states is not None:
            next_states, following = encoding.code(log.next_states), order
        else:
            stops = stops | episodes.cut_off
            next_states, following = states, np.where(stops, order, np.roll(order, -1))
            if discount > 0:
                shares = episodes.weights_without_final_states()
        ratios = np.ones(len(order)) if ratios is None else ratios[order]
        weights = shares * ratios
        if not weights.any():
            raise InputError(
                "No step of the target policy has a known outcome: the episodes are cut off too "
                "soon. Add next-state columns."
            )
        if discount == 1 and not weights[episodes.ended].any():
            raise InputError(
                "With discount 1 a value exists only if episodes terminate, and the log shows no "
                "usable ending of the target policy. Use a discount below 1."
            )
        signals = log.columns["reward"][order], discount, discount * ~stops, ratios
        weights /= weights.mean()
        return cls(episodes, states, next_states, following, *signals, shares, weights)

    @property
    def firsts(self) -> np.ndarray:
        return np.flatnonzero(self.episodes.position == 0)

    def blocks(self, basis: Basis, rows: np.ndarray) -> Iterator[tuple[np.ndarray, Any, Any]]:
        """Yield parts of `rows`, with the vectors of their states and of their next states."""
        for start in range(0, len(rows), basis.encoding.block_rows):
            part = rows[start : start + basis.encoding.block_rows]
            vectors = basis.vectors(self.states, self.episodes.order[part])
            yield part, vectors, basis.vectors(self.next_states, self.following[part])

    def values(self, basis: Basis, weights: np.ndarray, rows: Any = ...) -> np.ndarray:
        return basis.values(self.states, self.episodes.order[rows], weights)

    def next_values(self, basis: Basis, weights: np.ndarray, rows: Any = ...) -> np.ndarray:
        return basis.values(self.next_states, self.following[rows], weights)

    def groups(self, most: int, seed: int) -> list[np.ndarray]:
        """Deal whole episodes into groups of rows. A lone episode is cut into stretches."""
        count, rows = self.episodes.count, np.arange(len(self.rewards))
        if count == 1:
            stretches = min(most, _STRETCHES)
            is_long = len(rows) >= stretches * _SHORTEST_STRETCH
            return np.array_split(rows, stretches) if is_long else []
        dealt = np.random.default_rng(seed).permutation(count) % most
        group = dealt.astype(np.int16)[self.episodes.episode]
        return np.split(np.argsort(group, kind="stable"), np.cumsum(np.bincount(group))[:-1])
