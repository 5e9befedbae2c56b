"""Greedy actions and values for the observations that a caller brings, one or a batch."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from biconjugate.control.greedy import GreedyBatch, GreedyPlayer
from biconjugate.control.learner import Learner
from biconjugate.control.loops import Messenger
from biconjugate.foundation.errors import InputError

# A program has a fixed height. These few waste little on padding, and the last fits in the cache.
_HEIGHTS = (4, 16, 64)


class Answers:
    def __init__(self, learner: Learner) -> None:
        self._learner, self._player = learner, GreedyPlayer(learner)
        self._messenger = Messenger(self._player, counts_steps=False)
        self._batches: dict[int, GreedyBatch] = {}
        self._actions = len(self._player.port.mask)

    def action(self, observation: Any, mask: Any) -> Any:
        if (parts := self._ask(observation, mask)) is None:
            return self._messenger.action
        actions = np.empty(len(parts[0]), np.int64)
        for rows, batch in self._valued(parts, self._masks(mask, len(actions))):
            actions[rows] = batch.outputs[:, : rows.stop - rows.start].argmax(axis=0)
        return actions + self._learner.blueprint.environment.first_action

    def values(self, observation: Any) -> np.ndarray:
        if (parts := self._ask(observation, None)) is None:
            return self._player.action_values()[:, 0]
        values = np.empty((len(parts[0]), self._actions))
        for rows, batch in self._valued(parts, None):
            values[rows] = batch.action_values().T[: rows.stop - rows.start]
        return values

    def _ask(self, observation: Any, mask: Any) -> list[np.ndarray] | None:
        """Put one observation to the player, or return the parts of a batch."""
        try:
            self._messenger.begin(observation, None if mask is None else {"action_mask": mask})
        except InputError:
            if (parts := self._learner.blueprint.encoding.parts(observation)) is None:
                raise
            return parts
        return None

    def _masks(self, mask: Any, count: int) -> np.ndarray | None:
        if mask is None:
            return None
        with suppress(TypeError, ValueError):
            if (masks := np.asarray(mask, np.float64)).shape == (count, self._actions):
                return masks
        raise InputError(
            f"action_mask needs a row of {self._actions} ones and zeros for each of {count} "
            "observations."
        )

    def _valued(
        self, parts: list[np.ndarray], masks: np.ndarray | None
    ) -> Iterator[tuple[slice, GreedyBatch]]:
        count = len(parts[0])
        height = next((height for height in _HEIGHTS if height >= count), _HEIGHTS[-1])
        if height not in self._batches:
            self._batches[height] = GreedyBatch(self._learner, height)
        batch = self._batches[height]
        for start in range(0, count, height):
            batch.value(parts, masks, rows := slice(start, min(start + height, count)))
            yield rows, batch
