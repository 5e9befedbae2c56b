"""Signs of instability inside a learner, as in the thesis's figure 5.5."""

import numpy as np

from biconjugate.control.model import Model
from biconjugate.control.player import Player
from biconjugate.control.update import Errors
from biconjugate.environments.port import REWARD
from biconjugate.foundation.compilation import inline
from biconjugate.foundation.program import Program

_LARGEST_REWARD, _LARGEST_VALUE, _H, _DELTA, _SAMPLES = range(5)


class Diagnostics:
    def __init__(self, player: Player, model: Model, reward_factor: np.ndarray) -> None:
        self._settings, self._model = player.blueprint.settings, model
        self._feedback, self._reward_factor = player.port.feedback, reward_factor
        self._sums = np.zeros(5)
        player.step.add(_watch_reward, self._sums, self._feedback)

    def state(self) -> dict[str, np.ndarray]:
        return {"diagnostics": self._sums}

    def add_recording(self, program: Program, errors: Errors) -> None:
        program.add(_record, self._sums, errors, self._reward_factor)

    def take(self) -> dict[str, float]:
        """Summarise the updates since the last call, in the environment's units."""
        sums, discount = self._sums, self._settings.discount
        samples = sums[_SAMPLES] or np.nan
        horizon = 1 / (1 - discount) if discount < 1 else self._settings.cutoff or np.nan
        found = {
            "max_value": sums[_LARGEST_VALUE] if sums[_SAMPLES] else np.nan,
            "max_return": sums[_LARGEST_REWARD] * horizon,
            "mean_td_error": sums[_DELTA] / samples,
        }
        if self._model.secondary:
            found["mean_h"] = sums[_H] / samples
            parts = self._model.secondary.trainables
            theta = [part.weights for name, part in parts.items() if name.startswith("h")]
            found["secondary_norm"] = np.linalg.norm(np.hstack(theta).astype(float))
        sums[_LARGEST_VALUE:] = 0
        return {name: float(value) for name, value in found.items()}


@inline
def _watch_reward(sums: np.ndarray, feedback: np.ndarray) -> None:
    sums[_LARGEST_REWARD] = max(sums[_LARGEST_REWARD], abs(feedback[REWARD]))


@inline
def _record(sums: np.ndarray, errors: Errors, reward_factor: np.ndarray) -> None:
    largest = h = delta = 0.0
    for sample in range(len(errors.values)):
        largest = max(largest, abs(errors.values[sample]))
        h += errors.h[sample]
        delta += errors.deltas[sample]
    sums[_LARGEST_VALUE] = max(sums[_LARGEST_VALUE], largest / reward_factor[0])
    sums[_H] += h / reward_factor[0]
    sums[_DELTA] += delta / reward_factor[0]
    sums[_SAMPLES] += len(errors.values)
