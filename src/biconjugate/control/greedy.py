"""The players that use what a learner has learned, and change none of it."""

import numpy as np

from biconjugate.control.exploration import greedy
from biconjugate.control.learner import Learner
from biconjugate.control.perception import BadFeedback, Bounds, Records, write_record
from biconjugate.control.player import Player
from biconjugate.environments.port import HAS_MASK, Port
from biconjugate.foundation.compilation import inline
from biconjugate.foundation.program import Program, call


class _Valuer(Player):
    """Holds records of its own, and values them with the greedy weights."""

    def __init__(self, learner: Learner, cutoff: int | None, height: int) -> None:
        blueprint = learner.blueprint
        super().__init__(blueprint, learner.perception, cutoff)
        self._learner, self._rows = learner, np.arange(height, dtype=np.uint64)
        self._records = Records.allocate(blueprint.encoding, len(self.port.mask), height)

    def _add_valuation(self, program: Program) -> None:
        model, records, rows = self._learner.model, self._records, self._rows
        self.outputs = self.add_values(program, model.actor, model.greedy_weights, records, rows)
        if model.has_policy:
            inputs = self.perception.add_inputs(program, records, rows)
            self._state_values = model.network.outputs(program, model.primary.weights, inputs)

    def action_values(self) -> np.ndarray:
        """Return the latest [action, sample] values, in the environment's units."""
        values = self.outputs.astype(np.float64)
        if self._learner.model.has_policy:  # SBEED's consistency: q = v + λ log π.
            log_policy = values - np.logaddexp.reduce(values)
            values = self._state_values + self.blueprint.settings.temperature * log_policy
        return values / self._learner.reward_scale.greedy_factor[0]


class GreedyPlayer(_Valuer):
    def __init__(self, learner: Learner, cutoff: int | None = None) -> None:
        super().__init__(learner, cutoff, height=1)
        choose = Program()
        choose.add(write_record, self._records, 0, self.port, self.perception.bounds)
        self._add_valuation(choose)
        choose.add(greedy, self.port.choice, self.outputs[:, 0])
        self.answer_with(choose)


class GreedyBatch(_Valuer):
    """Values up to `height` observations in one pass through the network."""

    def __init__(self, learner: Learner, height: int) -> None:
        super().__init__(learner, None, height)
        port, encoding = self.port, self.blueprint.encoding
        observations, self._masks = (
            np.zeros((height, encoding.size)),
            np.zeros((height, len(port.mask))),
        )
        self._views = encoding.views(observations)
        self._cursor, self._program = np.zeros(2, np.int64), Program()
        taken = (observations, self._masks, self._cursor)
        self._program.add(_take, *taken, self.begin, self._records, port, self.perception.bounds)
        self._add_valuation(self._program)

    def value(self, parts: list[np.ndarray], masks: np.ndarray | None, rows: slice) -> None:
        """Fill the first columns of `outputs` for some rows of a batch."""
        count = self._cursor[_COUNT] = rows.stop - rows.start
        for view, part in zip(self._views, parts, strict=True):
            view[:count] = part[rows]
        self.port.feedback[HAS_MASK] = masks is not None
        if masks is not None:
            self._masks[:count] = masks[rows]
        try:
            self._program.run()
        except BadFeedback:
            raise self.complaint(f", in row {rows.start + self._cursor[_ROW]}") from None


_COUNT, _ROW = range(2)  # Entries of the cursor.


@inline
def _take(
    observations: np.ndarray,
    masks: np.ndarray,
    cursor: np.ndarray,
    check: np.ndarray,
    records: Records,
    port: Port,
    bounds: Bounds,
) -> None:
    for row in range(len(observations)):
        if row < cursor[_COUNT]:  # The rest repeat the last row, so that none is stale.
            cursor[_ROW] = row
            for index in range(len(port.observation)):
                port.observation[index] = observations[row, index]
            for action in range(len(port.mask)):
                port.mask[action] = masks[row, action]
            call(check)
        write_record(records, row, port, bounds)
