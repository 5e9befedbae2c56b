"""Finite decision processes, and the reward processes that policies make of them."""

from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from biconjugate.exact import chains, checks
from biconjugate.foundation.errors import InputError


class Table(NamedTuple):
    """Everything that can happen in one step, an entry each, in order of state.

    An ending has a discount of zero, and its `next_state` is the number of states.
    """

    state: np.ndarray
    action: np.ndarray
    next_state: np.ndarray
    probability: np.ndarray
    reward: np.ndarray
    discount: np.ndarray

    def under(self, policy: np.ndarray) -> Table:
        """Return the entries that `policy` can reach, with its choices in their probabilities."""
        if policy.shape[1] == 1:
            return self
        probability = self.probability * policy[self.state, self.action]
        kept = probability > 0
        return Table(*(column[kept] for column in self._replace(probability=probability)))

    def mean(self, quantity: Any) -> np.ndarray:
        """Return the expectation of a quantity of the entries, given each state."""
        return np.bincount(self.state, self.probability * quantity)

    def matrix(self, quantity: Any) -> np.ndarray:
        """Return `mean`, split by next state. Endings are left out."""
        states = self.state[-1] + 1
        cells = self.state * (states + 1) + self.next_state
        totals = np.bincount(cells, self.probability * quantity, states * (states + 1))
        return totals.reshape(states, states + 1)[:, :states]


class _Finite:
    """What both kinds of process have."""

    table: Table
    states: int
    actions: int
    start: np.ndarray
    observations: np.ndarray | None
    _DIMENSIONS: int  # Of `transitions`.

    def __init__(
        self,
        transitions: ArrayLike,
        rewards: ArrayLike,
        discount: ArrayLike,
        *,
        start: ArrayLike | None = None,
        observations: ArrayLike | None = None,
    ) -> None:
        table = _tabulate(transitions, rewards, discount, self._DIMENSIONS)
        self._define(table, start, observations)

    def _define(self, table: Table, start: Any, observations: Any) -> None:
        self.table = table
        self.states, self.actions = int(table.state[-1]) + 1, int(table.action.max()) + 1
        self.start = checks.frozen(_start(start, self.states))
        self.observations = None
        if observations is not None:
            labels = checks.numbers("observations", observations, (self.states,))
            ranks = np.unique(labels, return_inverse=True)[1]
            checks.require("observations", labels, labels == ranks, "count from 0 without gaps")
            self.observations = checks.frozen(ranks)

    def state_features(self, features: ArrayLike, name: str = "features") -> np.ndarray:
        """Return a row for each state, given one for each state or for each observation."""
        rows = [self.states]
        if self.observations is not None:
            rows.append(int(self.observations.max()) + 1)
        shapes = [shape for count in rows for shape in [(count, None), (count,)]]
        matrix = checks.numbers(name, features, *shapes)
        matrix = matrix.reshape(len(matrix), -1)
        return matrix if len(matrix) == self.states else matrix[self.observations]


class RewardProcess(_Finite):
    """A Markov chain with rewards.

    `transitions[s, t]` is the chance of moving from s to t, and whatever a row lacks of 1 is the
    chance of ending. `rewards` has an entry for each state or each move, and may have one more
    column for endings. `discount` is one number, or one for each move. `start` is a state or a
    distribution, uniform by default. States with the same number in `observations` look alike.
    """

    _DIMENSIONS = 2

    def _define(self, table: Table, start: Any, observations: Any) -> None:
        super()._define(table, start, observations)
        self.rewards = checks.frozen(table.mean(table.reward))
        self.discounted = checks.frozen(table.matrix(table.discount))
        chains.check_values_exist(self.discounted)

    @cached_property
    def transitions(self) -> np.ndarray:
        return checks.frozen(self.table.matrix(1.0))

    @cached_property
    def values(self) -> np.ndarray:
        """The true value of each state."""
        return checks.frozen(chains.accumulate(self.discounted, self.rewards))

    @cached_property
    def visitation(self) -> np.ndarray:
        """The long-run share of steps in each state."""
        return checks.frozen(chains.visitation(self.transitions, self.start))

    @cached_property
    def return_variances(self) -> np.ndarray:
        """The variance of the return from each state."""
        table, values = self.table, np.append(self.values, 0)
        surprise = table.reward + table.discount * values[table.next_state] - values[table.state]
        return checks.frozen(
            chains.accumulate(table.matrix(table.discount**2), table.mean(surprise**2))
        )


class MDP(_Finite):
    """A `RewardProcess` with actions: `transitions[s, a, t]`, and `rewards[s, a]` or by move."""

    _DIMENSIONS = 3

    @classmethod
    def from_gymnasium(cls, environment: Any, discount: float) -> Self:
        """Read the table of a toy-text environment or its id. A time limit is no part of it."""
        import gymnasium

        try:
            made = gymnasium.make(environment) if isinstance(environment, str) else environment
        except gymnasium.error.Error as error:
            raise InputError(str(error)) from None
        core = getattr(made, "unwrapped", made)
        if not hasattr(core, "P") or getattr(core, "fickle_passenger", False):
            raise InputError(f"{environment} has no table `P` of all that can happen in it.")
        states = len(core.P)
        checks.check_size(states)
        entries = [
            (state, action, states if ended else following, probability, reward)
            for state in range(states)
            for action in range(len(core.P[state]))
            for probability, following, reward, ended in core.P[state][action]
        ]
        columns = checks.numbers("P", entries, (None, 5)).T
        state, action, following = columns[:3].astype(np.int64)
        totals = np.zeros((states, action.max() + 1))
        np.add.at(totals, (state, action), checks.non_negative("P", columns[3], (None,)))
        checks.check_totals("P", totals, abs(totals - 1) <= checks.ROUNDING, "to 1")
        discounts = checks.fractions("discount", discount, ()) * (following < states)
        probability = columns[3] / totals[state, action]
        mdp = cls.__new__(cls)
        table = Table(state, action, following, probability, columns[4], discounts)
        mdp._define(table, getattr(core, "initial_state_distrib", None), None)
        return mdp

    def policy(self, policy: ArrayLike, name: str = "policy") -> np.ndarray:
        """Return action probabilities for each state, given those or one row for every state."""
        shape = (self.states, self.actions)
        return np.broadcast_to(checks.distributions(name, policy, shape, shape[1:]), shape)

    def process(self, policy: ArrayLike) -> RewardProcess:
        """Return the reward process of following `policy`."""
        process = RewardProcess.__new__(RewardProcess)
        table = self.table.under(self.policy(policy))
        table = table._replace(action=np.zeros_like(table.action))
        process._define(table, self.start, self.observations)
        return process


def _tabulate(transitions: Any, rewards: Any, discount: Any, dimensions: int) -> Table:
    checks.check_size(max(getattr(transitions, "shape", ())[:1], default=0))
    moves = checks.non_negative("transitions", transitions, (None,) * dimensions)
    states, rows = len(moves), moves.shape[:-1]
    if moves.shape[-1] != states:
        raise InputError(f"transitions has shape {moves.shape}, but needs {states} next states.")
    rewards = checks.numbers("rewards", rewards, rows, moves.shape, (*rows, states + 1))
    discount = checks.fractions("discount", discount, (), moves.shape)

    totals = moves.sum(axis=-1)
    checks.check_totals("transitions", totals, totals <= 1 + checks.ROUNDING, "to at most 1")
    is_single = getattr(transitions, "dtype", None) == np.float32
    ends = totals < 1 - (checks.ROUNDING if is_single else chains.NEGLIGIBLE)
    chances = np.concatenate([moves, (ends * (1 - totals))[..., None]], axis=-1)
    chances /= np.where(ends, 1, totals)[..., None]
    possible = chances > 0

    def by_entry(array: np.ndarray) -> np.ndarray:
        whole = np.zeros(chances.shape)
        whole[..., : array.shape[-1]] = array
        return whole[possible]

    if rewards.shape == rows:
        rewards = np.broadcast_to(rewards[..., None], chances.shape)
    state, action, following = np.nonzero(possible.reshape(states, -1, states + 1))
    discounts = by_entry(np.broadcast_to(discount, moves.shape))
    return Table(state, action, following, chances[possible], by_entry(rewards), discounts)


def _start(start: Any, states: int) -> np.ndarray:
    if start is None:
        return np.full(states, 1 / states)
    if np.ndim(start) > 0:
        return checks.distributions("start", start, (states,))
    if start not in range(states):
        raise InputError(f"start = {start!r}, but the states are 0 to {states - 1}.")
    return (np.arange(states) == start).astype(float)
