"""A running choice of units for rewards. It only multiplies, so the best policy stays the same."""

import math

import numpy as np

from biconjugate.control.player import IN_EPISODE, STEPS, Player
from biconjugate.environments.port import REWARD
from biconjugate.foundation.compilation import inline

_TRACE, _TOTAL, _COUNT = range(3)


class RewardScale:
    """Makes the statistic that `scale_by` names equal `value_scale`."""

    def __init__(self, player: Player) -> None:
        settings = player.blueprint.settings
        self.factor = np.ones(1)  # The network's units per unit of reward.
        # The same for the weights that greedy actions use. The model averages it with them.
        self.greedy_factor = np.ones(1) if settings.averaging > 1 else self.factor
        self._sums = np.zeros(3)
        self._active = settings.value_scale > 0
        if self._active:
            outputs = (self.factor, self.greedy_factor, self._sums)
            sources = (player.port.feedback, player.clock, settings.discount)
            by_returns = int(settings.scale_by == "returns")
            player.step.add(_track, *outputs, *sources, settings.value_scale, by_returns)

    def state(self) -> dict[str, np.ndarray]:
        if not self._active:
            return {}
        arrays = {"rewards.factor": self.factor, "rewards.sums": self._sums}
        if self.greedy_factor is not self.factor:
            arrays["average.factor"] = self.greedy_factor
        return arrays


@inline
def _track(
    factor: np.ndarray,
    greedy_factor: np.ndarray,
    sums: np.ndarray,
    feedback: np.ndarray,
    clock: np.ndarray,
    discount: float,
    size: float,
    by_returns: int,
) -> None:
    reward, had_units = feedback[REWARD], sums[_TOTAL] > 0
    if by_returns:
        trace = discount * sums[_TRACE] + reward
        sums[_TRACE] = trace * clock[IN_EPISODE]
        sums[_TOTAL] += trace * trace
        sums[_COUNT] += 1
    elif reward != 0:
        sums[_TOTAL] += abs(reward)
        sums[_COUNT] += 1
    if sums[_TOTAL] > 0:
        if by_returns:
            factor[0] = size * math.sqrt(sums[_COUNT] / sums[_TOTAL])
        else:
            # For rewards of one magnitude this is their root mean square, so rare rewards are
            # lifted above the network's noise. Unlike it, a few huge ones do not drown the rest.
            factor[0] = size * math.sqrt(sums[_COUNT] * clock[STEPS]) / sums[_TOTAL]
        if not had_units:  # The 1 that stood in until now must not linger in the average.
            greedy_factor[0] = factor[0]
