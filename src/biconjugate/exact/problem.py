"""A prediction problem: a process, two policies and features."""

import hashlib
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from biconjugate.exact import chains, checks
from biconjugate.exact.objectives import Objective
from biconjugate.exact.processes import MDP, RewardProcess, Table
from biconjugate.foundation.errors import InputError, unknown_name

WEIGHTINGS = ("behaviour", "target", "emphatic")


class Problem:
    """Predict the `target` policy's values from `features`, while following `behaviour`.

    The behaviour is the target unless given; a reward process needs neither. Errors are weighted
    by `weighting`: a weight for each state, or "behaviour", "target" or "emphatic". Learners start
    from `initial_weights`, zero by default, and results are filed under `name`.
    """

    def __init__(
        self,
        dynamics: MDP | RewardProcess,
        features: ArrayLike,
        *,
        target: ArrayLike | None = None,
        behaviour: ArrayLike | None = None,
        weighting: ArrayLike | str = "behaviour",
        initial_weights: ArrayLike | None = None,
        name: str = "problem",
    ) -> None:
        if isinstance(dynamics, MDP):
            if target is None:
                raise InputError("An MDP needs a target policy.")
            self.target = dynamics.policy(target, "target")
            followed = target if behaviour is None else behaviour
            self.behaviour = dynamics.policy(followed, "behaviour")
            check_coverage(self.target, self.behaviour)
            self.process = dynamics.process(self.target)
        elif isinstance(dynamics, RewardProcess):
            if target is not None or behaviour is not None:
                raise InputError("A RewardProcess has no actions, so it takes no policies.")
            self.target = self.behaviour = np.ones((dynamics.states, 1))
            self.process = dynamics
        else:
            raise InputError(f"Expected an MDP or RewardProcess, not {type(dynamics).__name__}.")
        self.dynamics, self.name = dynamics, name
        self.features = checks.frozen(dynamics.state_features(features))
        size = self.features.shape[1]
        initial = np.zeros(size) if initial_weights is None else initial_weights
        self.initial_weights = checks.frozen(checks.numbers("initial_weights", initial, (size,)))
        self.weighting = checks.frozen(self.weigh(weighting))

    def __repr__(self) -> str:
        states, features = self.features.shape
        return f"<Problem {self.name!r}: {states} states, {features} features>"

    @property
    def values(self) -> np.ndarray:
        """The target policy's true values."""
        return self.process.values

    def weigh(self, weighting: ArrayLike | str) -> np.ndarray:
        """Return a weight for each state. The emphatic weighting sums to more than 1."""
        if not isinstance(weighting, str):
            return checks.state_weighting(weighting, self.process.states)
        if weighting == "behaviour":
            return self._visitation
        if weighting == "target":
            return self.process.visitation
        if weighting == "emphatic":
            return chains.emphasis(self.process.discounted, self._visitation)
        raise unknown_name("weighting", weighting, WEIGHTINGS)

    def objective(self, *, weighting: ArrayLike | str | None = None, **choices: Any) -> Objective:
        """Return an `Objective` on this problem, under its own weighting unless one is given."""
        weights = self.weighting if weighting is None else self.weigh(weighting)
        return Objective(self.process, self.features, weights, **choices)

    @cached_property
    def experience(self) -> Table:
        """What can happen in one step of the behaviour."""
        return self.dynamics.table.under(self.behaviour)

    @cached_property
    def ratios(self) -> np.ndarray:
        """The importance ratio of each entry of `experience`."""
        chosen = (self.experience.state, self.experience.action)
        return self.target[chosen] / self.behaviour[chosen]

    @cached_property
    def digest(self) -> str:
        """Follows everything that a learner's results depend on."""
        digest = hashlib.sha256()
        # Machines differ in the last bits of a computed weighting, so it alone is rounded.
        weighting = self.weighting.astype(np.float32)
        own = (self.features, weighting, self.initial_weights, self.process.start)
        for array in (*self.experience, self.ratios, *own):
            digest.update(array.tobytes())
        return digest.hexdigest()[:16]

    @cached_property
    def _visitation(self) -> np.ndarray:
        return checks.frozen(chains.visitation(self.experience.matrix(1.0), self.process.start))


def check_coverage(target: np.ndarray, behaviour: np.ndarray) -> None:
    for *_, state, action in np.argwhere((target > 0) & (behaviour == 0)):
        raise InputError(
            f"The target policy takes action {action} in state {state}; the behaviour never does."
        )
