"""Each row's importance ratio, from probability columns or from a target policy."""

import os
from collections.abc import Callable, Iterator, Mapping
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from biconjugate.estimation.reading.cells import Values
from biconjugate.estimation.reading.log import Log
from biconjugate.foundation.errors import InputError

Policy = Callable[[Any], Any]

_SMALLEST = 1e-30


def policy_of(target: Any) -> Policy | None:
    """Return a function, an agent or an agent's file as a function of the state."""
    if target is None or callable(target):
        return target
    from biconjugate.control.agent import Agent

    agent = Agent.load(target) if isinstance(target, str | os.PathLike) else target
    if not isinstance(agent, Agent):
        raise InputError(f"target = {target!r}: must be a function, an agent or an agent's file.")

    def greedy(state: Any) -> Any:
        try:
            return agent.act(state)
        except InputError:
            if not np.isscalar(state):
                raise
            return np.ravel(agent.act([state]))[0]  # One feature may be a vector of length 1.

    return greedy


def importance_ratios(log: Log, policy: Policy | None) -> np.ndarray | None:
    """Return None for an on-policy log."""
    behaviour = log.columns.get("behaviour_prob", log.layout.behaviour_prob)
    if behaviour is None:
        return None
    if "behaviour_prob" not in log.columns:
        if not (isinstance(behaviour, Real) and _SMALLEST <= float(behaviour) <= 1):
            raise InputError(f"behaviour_prob = {behaviour!r}: must be above 0 and at most 1.")
    else:
        _check_probabilities(log, "behaviour_prob")
        for index in np.flatnonzero(behaviour < _SMALLEST):
            complaint = (
                f"{behaviour[index]:g} cannot be the probability of an action that was taken."
            )
            raise log.fault(index, "behaviour_prob", complaint)
    if policy is None:
        _check_probabilities(log, "target_prob")
    target = log.columns["target_prob"] if policy is None else _probabilities(log, policy)
    if not target.any():
        raise InputError("The target policy takes none of the logged actions.")
    return target / behaviour


def _check_probabilities(log: Log, part: str) -> None:
    values = log.columns[part]
    for index in np.flatnonzero((values < 0) | (values > 1)):
        raise log.fault(index, part, f"{values[index]} is not a probability from 0 to 1.")


def _probabilities(log: Log, policy: Policy) -> np.ndarray:
    states = log.source.observations() or _states(log)
    probabilities = np.empty(len(log.rows))
    for index, (state, action) in enumerate(zip(states, log.columns["action"], strict=True)):
        try:
            probabilities[index] = _probability(policy(state), action)
        except InputError as error:
            raise log.fault(index, "action", f"the target policy cannot be used. {error}") from None
    return probabilities


def _states(log: Log) -> Iterator[Any]:
    columns = list(map(_as_given, log.states.values()))
    if len(columns) == 1:
        return iter(columns[0])
    rows = zip(*columns, strict=True)
    return rows if any(isinstance(each, pl.Series) for each in columns) else map(np.array, rows)


def _as_given(values: Values) -> Values:
    """Whole numbers reach a policy as integers, so that it can look them up."""
    if isinstance(values, pl.Series):
        numbers = values.cast(pl.Int64, strict=False)
        return values if numbers.has_nulls() else numbers.to_numpy()
    is_whole = np.all((values == np.floor(values)) & (np.abs(values) < 2**53))
    return values.astype(np.int64) if is_whole else values


def _probability(answer: Any, action: str) -> float:
    """`answer` is an action, a mapping from actions to probabilities, or a list of them."""
    if isinstance(answer, Mapping):
        chances = {_label(key): chance for key, chance in answer.items()}
    elif isinstance(answer, str) or np.ndim(answer) == 0:
        if not isinstance(answer, str) and (answer is None or answer != np.floor(answer)):
            raise InputError(f"It returned {answer}: return an action, or every action's chance.")
        return float(_label(answer) == action)
    else:
        chances = {str(index): chance for index, chance in enumerate(np.ravel(answer).tolist())}
        if action not in chances:
            raise InputError(f"It has actions 0 to {len(chances) - 1}, but the log has {action!r}.")
    if not (abs(sum(chances.values()) - 1) < 1e-4 and min(chances.values()) >= 0):
        raise InputError(f"It returned {list(chances.values())}, not probabilities that sum to 1.")
    return chances.get(action, 0.0)


def _label(action: Any) -> str:
    if isinstance(action, bool | np.bool_):
        return str(action).lower()
    return action if isinstance(action, str) else str(action).removesuffix(".0")
