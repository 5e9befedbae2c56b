"""One update from one batch, for every algorithm: values, h, the rule, and the way back."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from biconjugate import rules
from biconjugate.control.blueprint import Blueprint
from biconjugate.control.bootstrap import add_bootstrap, weigh
from biconjugate.control.model import Model
from biconjugate.control.perception import Records, forbid
from biconjugate.control.policy import PolicyGradient
from biconjugate.control.replay import Batch, Replay, review_actions
from biconjugate.control.traces import Traces
from biconjugate.foundation.compilation import inline
from biconjugate.foundation.program import Operation, Program
from biconjugate.foundation.user_code import UserCode
from biconjugate.foundation.user_functions import users_function
from biconjugate.networks.arrays import zeros
from biconjugate.networks.heads import Terms, scale_terms
from biconjugate.networks.network import Pass


class Errors(NamedTuple):
    """What an update found, for priorities and diagnostics."""

    values: np.ndarray
    deltas: np.ndarray
    h: np.ndarray


class Coefficients(NamedTuple):
    """What a rule answers for each sample."""

    value: np.ndarray
    next_value: np.ndarray
    secondary: np.ndarray

    @classmethod
    def allocate(cls, size: int) -> Coefficients:
        return cls(zeros(size), zeros(size), zeros(size))


def add_update(
    program: Program,
    blueprint: Blueprint,
    model: Model,
    batch: Batch,
    inputs: np.ndarray,
    replay: Replay,
    traces: Traces | None,
) -> Errors:
    """Append an update. The rows of `inputs` are the batch's first states, then its last."""
    network, primary, secondary = model.network, model.primary, model.secondary
    size, records = len(batch.actions), replay.records
    first, last = slice(0, size), slice(size, 2 * size)
    corrects = secondary is not None or blueprint.rule is not None
    sees_next = corrects or model.target is None or blueprint.settings.double

    forward = network.forward(program, primary.weights, inputs if sees_next else inputs[first])
    current = network.part(forward, first)
    outputs = np.zeros_like(batch.actions) if model.has_policy else batch.actions
    values = network.head.chosen_outputs(program, primary.weights, current.features, outputs)
    if blueprint.settings.n_step_cut and blueprint.settings.n_step > 1:
        every = network.head.all_outputs(program, primary.weights, current.features)
        program.add(forbid, every, records, batch.slots[first])
        program.add(review_actions, batch, replay, every)
    following = network.part(forward, last) if sees_next else None
    next_values, next_terms = _add_next_values(
        program, blueprint, model, inputs[last], following, records, batch.slots[last]
    )
    policy = None
    if model.has_policy:
        policy = PolicyGradient(
            program, model, inputs[first], batch, records, blueprint.settings.temperature
        )

    h = secondary.estimate(program, current, batch.actions) if secondary else zeros(size)
    errors = Errors(values, zeros(size), h)
    program.add(
        _find_errors, errors, batch, next_values, blueprint.algorithm.form == rules.SMOOTHED
    )
    coefficients = Coefficients.allocate(size)
    _add_rule(program, blueprint, coefficients, errors, batch.discounts, batch.weights)

    if traces is not None:
        assert following is not None and next_terms is not None
        traces.add_backward(
            program, current, following, next_terms, batch, errors.deltas, h, coefficients
        )
    else:
        terms = [Terms(outputs[None], coefficients.value[None])]
        if corrects and next_terms is not None:
            program.add(scale_terms, next_terms, coefficients.next_value)
            terms.append(next_terms)
        covered = forward if corrects else current
        network.backward(program, primary.weights, primary.update, covered, terms)
        if secondary:
            secondary.learn(
                program, current, Terms(batch.actions[None], coefficients.secondary[None])
            )
    if policy is not None:
        # The policy enters the target as the next value does, but without its discount.
        undiscounted = Coefficients.allocate(size)
        _add_rule(program, blueprint, undiscounted, errors, zeros(size) + 1, batch.weights)
        policy.learn(program, undiscounted.next_value)
    model.add_steps(program)
    return errors


def _add_next_values(
    program: Program,
    blueprint: Blueprint,
    model: Model,
    inputs: np.ndarray,
    online: Pass | None,
    records: Records,
    slots: np.ndarray,
) -> tuple[np.ndarray, Terms | None]:
    """Return V′, from the target network if there is one, and ∇V′, always from the online one."""
    network, settings = model.network, blueprint.settings

    def bootstrap(action_values: np.ndarray) -> tuple[np.ndarray, Terms]:
        if model.has_policy:
            return add_bootstrap(program, action_values, 0)
        program.add(forbid, action_values, records, slots)
        return add_bootstrap(program, action_values, settings.temperature)

    terms = None
    if online is not None:
        outputs = network.head.all_outputs(program, model.primary.weights, online.features)
        values, terms = bootstrap(outputs)
    if model.target is not None:
        frozen = network.outputs(program, model.target, inputs)
        if settings.double:
            program.add(weigh, values, outputs, frozen, terms)
        else:
            values, _ = bootstrap(frozen)
    return values, terms


def _add_rule(program: Program, blueprint: Blueprint, *arrays: Any) -> None:
    settings, own = blueprint.settings, blueprint.rule
    if own is not None:
        function = own.load() if isinstance(own, UserCode) else own
        program.add(_users_rule(users_function(function)), None, *arrays)
    else:
        threshold, mixing = np.float32(settings.threshold), np.float32(settings.eta)
        rule = rules.Rule(blueprint.algorithm.form, rules.LOSSES[settings.loss], threshold, mixing)  # type: ignore[arg-type]
        program.add(_BUILT_IN_RULES, rule, *arrays)


@inline
def _find_errors(errors: Errors, batch: Batch, next_values: np.ndarray, h_is_dual: bool) -> None:
    for sample in range(len(next_values)):
        target = batch.rewards[sample] + batch.discounts[sample] * next_values[sample]
        errors.deltas[sample] = target - errors.values[sample]
    if h_is_dual:  # SBEED's head learns the target ν itself, and h = ν − v.
        for sample in range(len(next_values)):
            errors.h[sample] -= errors.values[sample]


def _over_batch(coefficients: Callable[..., Any]) -> Operation:
    def apply_rule(
        rule: Any, out: Coefficients, errors: Errors, discounts: np.ndarray, weights: np.ndarray
    ) -> None:
        for i in range(len(weights)):
            # Action values are conditioned on the action, so the importance ratio is one.
            answer = coefficients(rule, errors.deltas[i], errors.h[i], discounts[i], np.float32(1))
            out.value[i] = answer[0] * weights[i]
            out.next_value[i] = answer[1] * weights[i]
            out.secondary[i] = answer[2] * weights[i]

    return inline(apply_rule)


_BUILT_IN_RULES = _over_batch(rules.coefficients)


@cache
def _users_rule(compiled: Callable[..., Any]) -> Operation:
    operation = _over_batch(inline(lambda _, *transition: compiled(*transition)))
    operation.__module__ = "user"
    return operation
