"""A running choice of units for rewards. It only multiplies, so the best policy stays the same."""

import math

import numpy as np

from biconjugate.control.player import IN_EPISODE, Player
from biconjugate.environments.port import REWARD
from biconjugate.foundation.compilation import inline

_TRACE, _SQUARES, _COUNT = range(3)


class RewardScale:
    """Makes the root mean square of the discounted sum of past rewards equal `value_scale`."""

    def __init__(self, player: Player) -> None:
        settings = player.blueprint.settings
        self.factor = np.ones(1)  # The network's units per unit of reward.
        self._sums = np.zeros(3)
        self._active = settings.value_scale > 0
        if self._active:
            sources = (player.port.feedback, player.clock, settings.discount, settings.value_scale)
            player.step.add(_track, self.factor, self._sums, *sources)

    def state(self) -> dict[str, np.ndarray]:
        return {"rewards.factor": self.factor, "rewards.sums": self._sums} if self._active else {}


@inline
def _track(
    factor: np.ndarray,
    sums: np.ndarray,
    feedback: np.ndarray,
    clock: np.ndarray,
    discount: float,
    size: float,
) -> None:
    trace = discount * sums[_TRACE] + feedback[REWARD]
    sums[_TRACE] = trace * clock[IN_EPISODE]
    sums[_SQUARES] += trace * trace
    sums[_COUNT] += 1
    if sums[_SQUARES] > 0:
        factor[0] = size * math.sqrt(sums[_COUNT] / sums[_SQUARES])
