"""SBEED's policy network: its entropy bonus in the target, and its gradient."""

import math

import numpy as np

from biconjugate.control.bootstrap import add_bootstrap
from biconjugate.control.model import Model
from biconjugate.control.perception import Records, forbid
from biconjugate.control.replay import Batch
from biconjugate.foundation.compilation import inline
from biconjugate.foundation.program import Program
from biconjugate.networks.heads import Terms, scale_terms


class PolicyGradient:
    """Adds −λ log π(a|s) to a batch's rewards, and later passes the target's gradient to π."""

    def __init__(
        self,
        program: Program,
        model: Model,
        inputs: np.ndarray,
        batch: Batch,
        records: Records,
        temperature: float,
    ) -> None:
        self._actor, self._policy = model.actor, model.acting
        self._forward = self._actor.forward(program, self._policy.weights, inputs)
        logits = self._actor.head.all_outputs(program, self._policy.weights, self._forward.features)
        program.add(forbid, logits, records, batch.slots[: len(inputs)])
        soft_maximum, self._terms = add_bootstrap(program, logits, 1.0)
        program.add(_add_bonus, batch, self._terms, logits, soft_maximum, temperature)

    def learn(self, program: Program, of_target: np.ndarray) -> None:
        program.add(scale_terms, self._terms, of_target)
        policy = self._policy
        self._actor.backward(program, policy.weights, policy.update, self._forward, [self._terms])


@inline
def _add_bonus(
    batch: Batch, terms: Terms, logits: np.ndarray, soft_maximum: np.ndarray, temperature: float
) -> None:
    """Also turn `terms` from π into the bonus's gradient with respect to the logits."""
    for sample in range(len(batch.actions)):
        taken, allowed = batch.actions[sample], 0
        for action in range(len(logits)):
            allowed += logits[action, sample] != -math.inf
            chance = terms.coefficients[action, sample]
            terms.coefficients[action, sample] = temperature * (chance - (action == taken))
        log_chance = logits[taken, sample] - soft_maximum[sample] - math.log(allowed)
        batch.rewards[sample] -= temperature * log_chance
