"""Training a network with TDRC, for as long as episodes that it has not seen gain from it.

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
_STEPSIZES = (3e-3, 1e-3, 3e-4, 1e-4)  # A round goes through them all.
_FIRST_DRAWS = 2**11  # Rows at each stepsize in the first round. Every round doubles them.
_MOST_DRAWS = 2**15  # At once.
_MOST_ROUNDS = 12
_PATIENCE = 3  # Rounds without a gain, which together are many times all the earlier ones.
_LEAST_CHANGE = 0.01  # That counts as a gain, as a share of a typical value.


class NetworkFit:
    def __init__(
        self,
        data: Transitions,
        encoding: Encoding,
        hidden: Sequence[int],
        seed: int,
        linear_values: np.ndarray,
    ) -> None:
        self._data, self._encoding, self._hidden, self._seed = data, encoding, hidden, seed
        # The network learns values of about unit size, whatever the rewards' units.
        scale = np.hypot(linear_values.std(), data.rewards.std()) or 1.0
        self._rewards = (data.rewards - (1 - data.discounts) * linear_values.mean()) / scale
        self._rounds = self._best_rounds()
        self.basis, self.weights = self.without(np.arange(0))

    def without(self, rows: np.ndarray) -> tuple[Basis, np.ndarray]:
        """Train from the start, with `rows` left out."""
        return next(islice(self._train(rows), self._rounds - 1, None))

    def _best_rounds(self) -> int:
        data, groups = self._data, self._data.groups(5, self._seed)
        if not groups:
            raise NoAnswerError("One short episode is too little for a network.")
        held_out, best = groups[0], 0
        best_values = best_errors = np.zeros(len(held_out))
        weights = data.weights[held_out]
        for rounds, fit in enumerate(islice(self._train(held_out), _MOST_ROUNDS), start=1):
            values = data.values(*fit, held_out)
            following = data.discounts[held_out] * data.next_values(*fit, held_out)
            errors, change = data.rewards[held_out] + following - values, values - best_values
            # Squared TD errors would reward smoothness. This asks whether the TD errors halfway
            # between two fits pull towards the newer one.
            is_better = weights @ (change * (errors + best_errors)) > 0
            is_new = change @ change > _LEAST_CHANGE**2 * (values @ values)
            if rounds == 1 or (is_better and is_new):
                best, best_values, best_errors = rounds, values, errors
            elif rounds == best + _PATIENCE:
                return best
        raise _not_converged("it was still improving at the limit of training")

    def _train(self, left_out: np.ndarray) -> Iterator[tuple[Basis, np.ndarray]]:
        """Yield the fit after each round."""
        data, random = self._data, np.random.default_rng(self._seed)
        rows = np.delete(np.arange(len(data.rewards)), left_out)
        # Drawing rows by their weights keeps large ratios out of the gradients.
        cumulative = np.cumsum(data.weights[rows])
        if cumulative[-1] == 0:
            raise NoAnswerError("Too few episodes follow the target policy for a network.")
        network = Predictor(
            "tdrc", self._encoding.size, hidden=self._hidden, batch_size=_BATCH, seed=self._seed
        )
        basis, wanted = Basis(self._encoding, network), _FIRST_DRAWS
        while True:
            draws = min(wanted, _MOST_DRAWS)
            for stepsize in np.repeat(_STEPSIZES, wanted // draws).tolist():
                network.stepsize = stepsize
                points = (np.arange(draws) + random.random()) * (cumulative[-1] / draws)
                drawn = np.searchsorted(cumulative, points).clip(max=len(rows) - 1)
                self._learn(network, random.permutation(rows[drawn]))
            yield basis, FixedPoint(data, basis, rows).weights
            wanted *= 2

    def _learn(self, network: Predictor, rows: np.ndarray) -> None:
        for part, x, x_next in self._data.blocks(Basis(self._encoding), rows):
            try:
                network.fit(x, self._rewards[part], x_next, discount=self._data.discounts[part])
            except DivergenceError:
                raise _not_converged("it diverged") from None


def _not_converged(reason: str) -> NoAnswerError:
    return NoAnswerError(f"The network has not converged: {reason}. Try other layers, or tiles.")
