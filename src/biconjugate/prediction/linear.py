"""One step of every linear algorithm, in float64, on dense or sparse features.

A feature vector is a pair: the indices of its entries, or None if it is dense, and their values.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from biconjugate.exact import algorithms
from biconjugate.foundation.compilation import inline
from biconjugate.rules import SEMI_GRADIENT, Rule, coefficients, next_secondary_coefficient

SGD, ADAGRAD, ADAM = range(3)
OPTIMIZERS = {"sgd": SGD, "adagrad": ADAGRAD, "adam": ADAM}
EPSILON, MEAN_DECAY, SQUARE_DECAY = 1e-8, 0.9, 0.999

# A learner's scalars. θ is SCALE times its stored entries, so decaying it is one multiplication.
# Before SCALE underflows, an EPOCH ends; an entry catches up on past epochs when it is next used.
SCALE, EPOCH, LAST_DISCOUNT, FOLLOW_ON, MEAN_SHARE, SQUARE_SHARE = range(6)
SCALARS = 8
EPOCH_DECAY = 2.0**-200

_LONG = 64  # From this many entries, loops that the compiler can vectorise repay their setup.

Features = tuple[Any, np.ndarray]


class Method(NamedTuple):
    """An algorithm with its settings, as run-time data."""

    rule: Rule
    optimizer: int
    stepsize: float
    secondary_stepsize: float
    beta: float
    ratio_limit: float
    trace_decay: float
    emphatic: int


class State(NamedTuple):
    """Views of one learner's memory. Those that its method has no use for are empty."""

    scalars: np.ndarray
    weights: np.ndarray
    secondary: np.ndarray
    epochs: np.ndarray
    direction: np.ndarray
    secondary_direction: np.ndarray
    trace: np.ndarray
    moments: np.ndarray
    secondary_moments: np.ndarray


def method_of(algorithm: str, settings: Mapping[str, Any]) -> Method:
    row, stepsize = algorithms.find(algorithm), settings["stepsize"]
    return Method(
        Rule(row.form, row.loss, settings.get("threshold", 1.0)),
        OPTIMIZERS[settings["optimizer"]],
        stepsize,
        stepsize * settings.get("eta", 1.0),
        settings.get("beta", 0.0),
        row.ratio_limit,
        settings.get("trace_decay", 0.0),
        int(row.emphatic or settings.get("emphatic", False)),
    )


def memory_size(method: Method, size: int) -> int:
    """Return how many numbers a learner of `size` features holds."""
    vectors = 3 if is_lazy(method) else 6 if method.optimizer == SGD else 10
    return SCALARS + vectors * size


@inline
def is_lazy(method: Method) -> bool:
    """Whether a step touches only the weights of active features."""
    return method.optimizer == SGD and method.trace_decay == 0


@inline
def state_of(memory: np.ndarray, size: int) -> State:
    rest = memory[SCALARS:]
    return State(
        memory[:SCALARS],
        rest[:size],
        rest[size : 2 * size],
        rest[2 * size : 3 * size],
        rest[3 * size : 4 * size],
        rest[4 * size : 5 * size],
        rest[5 * size : 6 * size],
        rest[6 * size : 8 * size],
        rest[8 * size : 10 * size],
    )


def secondary_weights(state: State, columns: Any) -> np.ndarray:
    """Return entries of θ, with the decay that is still owed applied."""
    lag = state.scalars[EPOCH] - state.epochs[columns]
    return state.secondary[columns] * EPOCH_DECAY**lag * state.scalars[SCALE]


@inline
def end_episode(scalars: np.ndarray) -> None:
    """Keep traces and emphasis from carrying over to the next transition."""
    scalars[LAST_DISCOUNT] = scalars[FOLLOW_ON] = 0.0


@inline
def step(
    method: Method,
    state: State,
    x: Features,
    reward: float,
    discount: float,
    x_next: Features,
    ratio: float,
) -> float:
    """Learn from one transition, and return its TD error. w and θ both see their old values."""
    rule, scalars = method.rule, state.scalars
    h = expected_error(state, x)
    delta = reward + discount * dot(state.weights, *x_next) - dot(state.weights, *x)
    ratio = min(ratio, method.ratio_limit)
    emphasis = 1.0
    if method.emphatic:
        emphasis += (1 - method.trace_decay) * scalars[FOLLOW_ON]
        scalars[FOLLOW_ON] = discount * ratio * (1 + scalars[FOLLOW_ON])

    if method.trace_decay > 0:
        _follow_trace(method, state, x, x_next, delta, h, discount, ratio, emphasis)
    else:
        now, then, regression = coefficients(rule, delta, h, discount, ratio)
        bootstrap = next_secondary_coefficient(rule, h, discount)
        primary, secondary = state.direction, state.secondary_direction
        rate = secondary_rate = emphasis
        if method.optimizer == SGD:
            primary, secondary = state.weights, state.secondary
            rate *= method.stepsize
            secondary_rate *= method.secondary_stepsize / _decay(method, scalars)
            _catch_up(state, *x)
            if bootstrap != 0:
                _catch_up(state, *x_next)
        _add(primary, rate * now, *x)
        if rule.form != SEMI_GRADIENT:
            _add(primary, rate * then, *x_next)
            _add(secondary, secondary_rate * regression, *x)
            if bootstrap != 0:
                _add(secondary, secondary_rate * bootstrap, *x_next)
    if not is_lazy(method):
        _optimise(method, state)
    return delta


@inline
def expected_error(state: State, x: Features) -> float:
    """Return h, before any loss bounds it."""
    _catch_up(state, *x)
    return state.scalars[SCALE] * dot(state.secondary, *x)


@inline
def _follow_trace(
    method: Method,
    state: State,
    x: Features,
    x_next: Features,
    delta: float,
    h: float,
    discount: float,
    ratio: float,
    emphasis: float,
) -> None:
    """Write the directions of Ghiassian's TDRC(λ), in which the trace z stands in for ρx."""
    trace, rule, decay = state.trace, method.rule, method.trace_decay
    kept = ratio * state.scalars[LAST_DISCOUNT] * decay
    state.scalars[LAST_DISCOUNT] = discount
    for index in range(len(trace)):
        trace[index] = _flushed(trace[index] * kept)
    _add(trace, ratio * emphasis, *x)
    # A square-loss rule is linear, so its terms in δ and in h can each have their own vector.
    now, _, regression = coefficients(rule, delta, 0.0, discount, 1.0)
    traced_h = dot(state.secondary, None, trace)
    then = coefficients(rule, 0.0, traced_h, discount * (1 - decay), 1.0)[1]
    _add(state.direction, now, None, trace)
    _add(state.direction, then, *x_next)
    _add(state.secondary_direction, regression, None, trace)
    _add(state.secondary_direction, emphasis * coefficients(rule, 0.0, h, discount, 1.0)[2], *x)


@inline
def _decay(method: Method, scalars: np.ndarray) -> float:
    """Apply the regulariser to all of θ, and return the new scale."""
    scale = scalars[SCALE] * (1 - method.secondary_stepsize * method.beta)
    if scale == 0:  # θ is wiped out, as it is by enough epochs.
        scale = 1.0
        scalars[EPOCH] += 8
    elif abs(scale) < EPOCH_DECAY:
        scale /= EPOCH_DECAY
        scalars[EPOCH] += 1
    scalars[SCALE] = scale
    return scale


@inline
def _catch_up(state: State, indices: Any, values: np.ndarray) -> None:
    epoch = state.scalars[EPOCH]
    if epoch > 0 and (len(values) < _LONG or _any_behind(state, indices, len(values))):
        for entry in range(len(values)):
            index = _index(indices, entry)
            if state.epochs[index] != epoch:
                state.secondary[index] *= EPOCH_DECAY ** (epoch - state.epochs[index])
                state.epochs[index] = epoch


@inline
def _any_behind(state: State, indices: Any, count: int) -> bool:
    behind = False
    for entry in range(count):
        behind |= state.epochs[_index(indices, entry)] != state.scalars[EPOCH]
    return behind


@inline
def _optimise(method: Method, state: State) -> None:
    scalars = state.scalars
    scalars[MEAN_SHARE] += (1 - MEAN_DECAY) * (1 - scalars[MEAN_SHARE])
    scalars[SQUARE_SHARE] += (1 - SQUARE_DECAY) * (1 - scalars[SQUARE_SHARE])
    primary = (state.weights, state.direction, state.moments, method.stepsize, 0.0)
    _move(method.optimizer, scalars, *primary)
    if method.rule.form != SEMI_GRADIENT:
        secondary = (state.secondary, state.secondary_direction, state.secondary_moments)
        _move(method.optimizer, scalars, *secondary, method.secondary_stepsize, method.beta)


@inline
def _move(
    optimizer: int,
    scalars: np.ndarray,
    weights: np.ndarray,
    directions: np.ndarray,
    moments: np.ndarray,
    stepsize: float,
    beta: float,
) -> None:
    """Step along `directions` and clear them. The optimizer sees the regulariser too."""
    squares, means = moments, moments[len(weights) :]
    mean_scale, square_scale = 1 / scalars[MEAN_SHARE], 1 / scalars[SQUARE_SHARE]
    for index in range(len(weights)):
        direction = directions[index] - beta * weights[index]
        directions[index] = 0.0
        if optimizer == ADAGRAD:
            squares[index] += direction * direction
            direction /= math.sqrt(squares[index]) + EPSILON
        elif optimizer == ADAM:
            mean = _flushed(MEAN_DECAY * means[index] + (1 - MEAN_DECAY) * direction)
            square = _flushed(SQUARE_DECAY * squares[index] + (1 - SQUARE_DECAY) * direction**2)
            means[index], squares[index] = mean, square
            direction = mean * mean_scale / (math.sqrt(square * square_scale) + EPSILON)
        weights[index] += stepsize * direction


@inline
def _flushed(value: float) -> float:
    """Zero what has decayed almost to a subnormal, on which many processors are very slow."""
    return 0.0 if abs(value) < 1e-290 else value


@inline
def _index(indices: Any, entry: int) -> Any:
    if indices is None:
        return np.uint64(entry)
    return np.uint64(indices[entry])


@inline
def dot(weights: np.ndarray, indices: Any, values: np.ndarray) -> float:
    total, done = 0.0, np.uint64(0)
    if indices is None:
        if len(values) >= _LONG:
            return _long_dot(weights, values)
        # Separate sums let the additions overlap.
        second = third = fourth = 0.0
        for block in range(len(values) // 4):
            at = 4 * block
            total += weights[at] * values[at]
            second += weights[at + 1] * values[at + 1]
            third += weights[at + 2] * values[at + 2]
            fourth += weights[at + 3] * values[at + 3]
        total, done = (total + second) + (third + fourth), np.uint64(len(values) // 4 * 4)
    for entry in range(done, np.uint64(len(values))):
        total += weights[_index(indices, entry)] * values[entry]
    return total


@register_jitable(fastmath={"reassoc"})  # A sum is vectorised only if its order is free.
def _long_dot(weights: np.ndarray, values: np.ndarray) -> float:
    total = 0.0
    for entry in range(len(values)):
        total += weights[entry] * values[entry]
    return total


@inline
def _add(weights: np.ndarray, amount: float, indices: Any, values: np.ndarray) -> None:
    for entry in range(len(values)):
        weights[_index(indices, entry)] += amount * values[entry]
