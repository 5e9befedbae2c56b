"""Square-loss solutions for many pairs of policies at once, such as figure 3.2's million."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from biconjugate.exact import chains, checks
from biconjugate.exact.problem import WEIGHTINGS, check_coverage
from biconjugate.exact.processes import MDP
from biconjugate.foundation.errors import InputError, unknown_name

# Ranks are read from squared singular values, in which rounding error is near 1e-16.
_SQUARED_RANK_TOLERANCE = 1e-13


class PolicyBatch:
    """One small MDP under a stack of policies, [draws, states, actions].

    Every result has the draws along its first axis. Draws must agree on which actions are possible.
    """

    def __init__(self, mdp: MDP, target: ArrayLike, behaviour: ArrayLike) -> None:
        self._mdp, shape = mdp, (mdp.states, mdp.actions)
        self._target = checks.distributions("target", target, (None, *shape))
        self._behaviour = checks.distributions("behaviour", behaviour, self._target.shape)
        check_coverage(self._target, self._behaviour)
        for name, policy in (("target", self._target), ("behaviour", self._behaviour)):
            alike = (policy > 0) == (policy[0] > 0)
            checks.require(name, policy, alike, "be zero exactly where the first draw is")
        self._actions = [mdp.table.under(np.tile(one, (mdp.states, 1))) for one in np.eye(shape[1])]
        rewards = np.column_stack([table.mean(table.reward) for table in self._actions])
        self._rewards = (self._target * rewards).sum(axis=-1)
        self._discounted = self._mix(self._target, discounted=True)
        chains.check_values_exist(self._discounted[0])

    @cached_property
    def values(self) -> np.ndarray:
        """The true values of each target policy."""
        return chains.accumulate(self._discounted, self._rewards)

    @cached_property
    def weightings(self) -> dict[str, np.ndarray]:
        """The "behaviour", "target" and "emphatic" weightings."""
        behaviour, target = (
            chains.visitation(self._mix(policy, discounted=False), self._mdp.start)
            for policy in (self._behaviour, self._target)
        )
        emphatic = chains.emphasis(self._discounted, behaviour)
        return dict(zip(WEIGHTINGS, (behaviour, target, emphatic), strict=True))

    def solutions(self, features: ArrayLike) -> dict[tuple[str, str], np.ndarray]:
        """Return the state values that minimise each objective, keyed by (objective, weighting).

        The objectives are the "value", "bellman" and "projected" errors. `features` is one matrix,
        or one for each draw.
        """
        draws, states = self._rewards.shape
        matrix = checks.numbers("features", features, (states, None), (draws, states, None))
        basis, unused = _orthonormal(matrix)
        slopes = basis - self._discounted @ basis
        systems = {
            "value": (basis, basis, self.values),
            "bellman": (slopes, slopes, self._rewards),
            "projected": (basis, slopes, self._rewards),
        }
        found = {}
        for name, weighting in self.weightings.items():
            checks.require(f"The {name} weighting", weighting, weighting > 0, "be above 0")
            for objective, (tests, columns, targets) in systems.items():
                weighted = tests.mT * weighting[:, None]
                try:
                    weights = np.linalg.solve(
                        weighted @ columns + unused, weighted @ targets[..., None]
                    )
                except np.linalg.LinAlgError:
                    raise InputError(f"A draw has no single {objective} solution.") from None
                found[objective, name] = (basis @ weights)[..., 0]
        return found

    def value_errors(self, values: np.ndarray, weighting: str) -> np.ndarray:
        """Return the square value error of each draw's `values`."""
        if weighting not in WEIGHTINGS:
            raise unknown_name("weighting", weighting, WEIGHTINGS)
        return (self.weightings[weighting] * (values - self.values) ** 2).sum(axis=-1)

    def _mix(self, policy: np.ndarray, discounted: bool) -> np.ndarray:
        moves = [table.matrix(table.discount if discounted else 1.0) for table in self._actions]
        return np.einsum("dsa,ast->dst", policy, np.array(moves))


def _orthonormal(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return bases padded with zero columns, and the diagonal that keeps their systems regular."""
    lengths = np.linalg.norm(features, axis=-2, keepdims=True)
    features = features / np.where(lengths > 0, lengths, 1)
    squares, directions = np.linalg.eigh(features.mT @ features)
    kept = squares > _SQUARED_RANK_TOLERANCE * squares[..., -1:]
    scales = kept / np.sqrt(np.where(kept, squares, 1))
    return features @ directions * scales[..., None, :], np.eye(kept.shape[-1]) * ~kept[..., None]
