"""The player that uses what a learner has learned, and changes none of it."""

import numpy as np

from biconjugate.control.exploration import greedy
from biconjugate.control.learner import Learner
from biconjugate.control.perception import Records, write_record
from biconjugate.control.player import Player
from biconjugate.foundation.program import Program


class GreedyPlayer(Player):
    def __init__(self, learner: Learner, cutoff: int | None = None) -> None:
        blueprint, model = learner.blueprint, learner.model
        super().__init__(blueprint, learner.perception, cutoff)
        self._learner = learner
        records = Records.allocate(blueprint.encoding, blueprint.environment.actions, 1)
        row, choose = np.zeros(1, np.uint64), Program()
        choose.add(write_record, records, 0, self.port, self.perception.bounds)
        self._outputs = self.add_values(choose, model.actor, model.greedy_weights, records, row)
        if model.has_policy:
            inputs = self.perception.add_inputs(choose, records, row)
            self._state_value = model.network.outputs(choose, model.primary.weights, inputs)
        choose.add(greedy, self.port.choice, self._outputs)
        self.answer_with(choose)

    def action_values(self) -> np.ndarray:
        """Return the values of the latest observation, in the environment's units."""
        values = self._outputs.astype(np.float64)
        if self._learner.model.has_policy:  # SBEED's consistency: q = v + λ log π.
            log_policy = values - np.logaddexp.reduce(values)
            values = self._state_value[0] + self.blueprint.settings.temperature * log_policy
        return values / self._learner.reward_scale.greedy_factor[0]
