"""Training a network with TDRC until its values stop changing.

The network's output then joins the linear features, and the fixed point over them is solved for.
That removes the offset and scale that stochastic steps leave, which a long horizon magnifies.
"""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from biconjugate.estimation.encoding import Encoding
from biconjugate.estimation.fixed_point import FixedPoint, NoAnswerError
from biconjugate.estimation.model import Basis
from biconjugate.estimation.transitions import Transitions
from biconjugate.foundation.errors import DivergenceError
from biconjugate.prediction.predictor import Predictor

GROUPS = 10  # Each one costs a training.

_BATCH = 32
_FIRST_UPDATES = 1024  # At each stepsize, in the first round. Every round doubles it.
_STEPSIZES = (3e-3, 1e-3, 3e-4, 1e-4)
_MOST_ROUNDS = 8
_SAMPLE = 2**15  # Rows encoded at once.
_VALUE_TOLERANCE, _ROW_TOLERANCE = 0.01, 0.05  # Of the typical size of a value.


class NetworkFit:
    def __init__(
        self,
        data: Transitions,
        encoding: Encoding,
        hidden: Sequence[int],
        seed: int,
        values: np.ndarray,
    ) -> None:
        """`values` are those of the linear fit."""
        self._data, self._encoding, self._hidden, self._seed = data, encoding, hidden, seed
        # The network learns values of about unit size, whatever the rewards' units.
        self._centre = float(values.mean())
        self._scale = float(np.hypot(values.std(), data.rewards.std())) or 1.0
        earlier, rows = None, np.arange(len(values))
        for self._rounds, basis in enumerate(islice(self._train(rows), _MOST_ROUNDS), start=1):  # noqa: B020
            self.solution = FixedPoint(data, basis)
            values = data.values(basis, self.solution.weights)
            if earlier is not None and self._has_settled(values, values - earlier):
                return
            earlier = values
        raise _not_converged("its values were still changing")

    def without(self, rows: np.ndarray) -> tuple[Basis, np.ndarray]:
        """Train again from the start and for as long, with `rows` left out."""
        kept = np.delete(np.arange(len(self._data.rewards)), rows)
        if not self._data.weights[kept].any():
            raise NoAnswerError("No rows are left.")
        *_, basis = islice(self._train(kept), self._rounds)
        return basis, FixedPoint(self._data, basis, kept).weights

    def _train(self, rows: np.ndarray) -> Iterator[Basis]:
        data, random = self._data, np.random.default_rng(self._seed)
        network = Predictor(
            "tdrc", self._encoding.size, hidden=self._hidden, batch_size=_BATCH, seed=self._seed
        )
        rewards = (data.rewards - (1 - data.discounts) * self._centre) / self._scale
        # Drawing rows by their weights keeps large ratios out of the gradients.
        cumulative, wanted = np.cumsum(data.weights[rows]), _FIRST_UPDATES * _BATCH
        while True:
            for stepsize in _STEPSIZES:
                network.stepsize = stepsize
                passes = int(np.clip(_SAMPLE // len(rows), 1, wanted // _SAMPLE))
                for _ in range(wanted // (_SAMPLE * passes)):
                    points = (np.arange(_SAMPLE) + random.random()) * (cumulative[-1] / _SAMPLE)
                    drawn = rows[np.searchsorted(cumulative, points).clip(max=len(rows) - 1)]
                    for part, x, x_next in data.blocks(
                        Basis(self._encoding), random.permutation(drawn)
                    ):
                        try:
                            network.fit(
                                x,
                                rewards[part],
                                x_next,
                                discount=data.discounts[part],
                                passes=passes,
                            )
                        except DivergenceError:
                            raise _not_converged("it diverged") from None
            yield Basis(self._encoding, network)
            wanted *= 2

    def _has_settled(self, values: np.ndarray, change: np.ndarray) -> bool:
        size = np.sqrt(np.mean(values**2) + self._data.rewards.var())
        at_first = abs(change[self._data.firsts].mean())
        in_rows = np.sqrt(np.mean(change**2))
        return bool(at_first <= _VALUE_TOLERANCE * size and in_rows <= _ROW_TOLERANCE * size)


def _not_converged(reason: str) -> NoAnswerError:
    return NoAnswerError(
        f"The network has not converged: {reason}. Use a smaller one, more data, or tiles."
    )
