"""The thesis's four control tasks. The first three follow Gymnasium's physics step for step."""

import math
from functools import partial

import numpy as np

from biconjugate.environments.pictures import draw_as_gymnasium, draw_cliff
from biconjugate.environments.task import Task
from biconjugate.foundation.compilation import inline
from biconjugate.foundation.streams import uniform


@inline
def _clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@inline
def _scatter(state: np.ndarray, stream: np.ndarray, reach: float) -> None:
    for index in range(len(state)):
        state[index] = reach * (2 * uniform(stream) - 1)


@inline
def _car_reset(state: np.ndarray, stream: np.ndarray) -> None:
    state[0], state[1] = -0.6 + 0.2 * uniform(stream), 0.0


@inline
def _car_step(state: np.ndarray, action: int, stream: np.ndarray) -> tuple[float, bool]:
    velocity = _clip(state[1] + 0.001 * (action - 1) - 0.0025 * math.cos(3 * state[0]), -0.07, 0.07)
    position = _clip(state[0] + velocity, -1.2, 0.6)
    if position == -1.2 and velocity < 0:
        velocity = 0.0
    state[0], state[1] = position, velocity
    return -1.0, position >= 0.5 and velocity >= 0


@inline
def _pole_reset(state: np.ndarray, stream: np.ndarray) -> None:
    _scatter(state, stream, 0.05)


@inline
def _pole_step(state: np.ndarray, action: int, stream: np.ndarray) -> tuple[float, bool]:
    gravity, pole_mass, total_mass, half_length, interval = 9.8, 0.1, 1.1, 0.5, 0.02
    speed, angle, spin = state[1], state[2], state[3]
    sin, cos = math.sin(angle), math.cos(angle)
    push = ((10.0 if action == 1 else -10.0) + pole_mass * half_length * spin**2 * sin) / total_mass
    turn = (gravity * sin - cos * push) / (half_length * (4 / 3 - pole_mass * cos**2 / total_mass))
    state[0] += interval * speed
    state[1] += interval * (push - pole_mass * half_length * turn * cos / total_mass)
    state[2] += interval * spin
    state[3] += interval * turn
    return 1.0, abs(state[0]) > 2.4 or abs(state[2]) > 12 * math.pi / 180


@inline
def _acrobot_reset(state: np.ndarray, stream: np.ndarray) -> None:
    _scatter(state, stream, 0.1)


@inline
def _acrobot_accelerations(
    shoulder: float, elbow: float, shoulder_spin: float, elbow_spin: float, torque: float
) -> tuple[float, float]:
    """Sutton and Barto's equations, for links of unit mass, length and moment of inertia."""
    sin, cos = math.sin(elbow), math.cos(elbow)
    inertia, coupling = 3.5 + cos, 1.25 + 0.5 * cos
    outer_weight = 4.9 * math.sin(shoulder + elbow)
    coriolis = sin * elbow_spin * (0.5 * elbow_spin + shoulder_spin)
    inner_load = 14.7 * math.sin(shoulder) + outer_weight - coriolis
    drive = torque + coupling / inertia * inner_load - 0.5 * shoulder_spin**2 * sin - outer_weight
    of_elbow = drive / (1.25 - coupling**2 / inertia)
    return -(coupling * of_elbow + inner_load) / inertia, of_elbow


@inline
def _wrap(angle: float) -> float:
    while abs(angle) > math.pi:
        angle -= math.copysign(2 * math.pi, angle)
    return angle


@inline
def _acrobot_step(state: np.ndarray, action: int, stream: np.ndarray) -> tuple[float, bool]:
    interval = 0.2
    a = b = c = d = 0.0  # The latest Runge–Kutta slope of each state variable.
    sum_a = sum_b = sum_c = sum_d = 0.0
    for reach, weight in ((0.0, 1.0), (0.5, 2.0), (0.5, 2.0), (1.0, 1.0)):
        ahead = reach * interval
        shoulder, elbow = state[0] + ahead * a, state[1] + ahead * b
        a, b = state[2] + ahead * c, state[3] + ahead * d
        c, d = _acrobot_accelerations(shoulder, elbow, a, b, action - 1.0)
        sum_a, sum_b = sum_a + weight * a, sum_b + weight * b
        sum_c, sum_d = sum_c + weight * c, sum_d + weight * d
    state[0] = _wrap(state[0] + interval / 6 * sum_a)
    state[1] = _wrap(state[1] + interval / 6 * sum_b)
    state[2] = _clip(state[2] + interval / 6 * sum_c, -4 * math.pi, 4 * math.pi)
    state[3] = _clip(state[3] + interval / 6 * sum_d, -9 * math.pi, 9 * math.pi)
    swung_up = -math.cos(state[0]) - math.cos(state[0] + state[1]) > 1
    return (0.0 if swung_up else -1.0), swung_up


@inline
def _acrobot_observe(state: np.ndarray, observation: np.ndarray) -> None:
    observation[0], observation[1] = math.cos(state[0]), math.sin(state[0])
    observation[2], observation[3] = math.cos(state[1]), math.sin(state[1])
    observation[4], observation[5] = state[2], state[3]


_LAST_COLUMN, _TOP_ROW = 11, 3


@inline
def _cliff_reset(state: np.ndarray, stream: np.ndarray) -> None:
    state[0] = state[1] = 0


@inline
def _cliff_step(state: np.ndarray, action: int, stream: np.ndarray) -> tuple[float, bool]:
    """Actions go up, right, down and left. The cliff lies along row 0, between start and goal."""
    column = _clip(state[0] + (action == 1) - (action == 3), 0, _LAST_COLUMN)
    row = _clip(state[1] + (action == 0) - (action == 2), 0, _TOP_ROW)
    if row == 0 and 0 < column < _LAST_COLUMN:
        _cliff_reset(state, stream)
        return -100.0, False
    state[0], state[1] = column, row
    return -1.0, row == 0 and column == _LAST_COLUMN


@inline
def _cliff_observe(state: np.ndarray, observation: np.ndarray) -> None:
    observation[0], observation[1] = state[0] / _LAST_COLUMN, state[1] / _TOP_ROW


TASKS = {
    "mountain-car": Task(
        reset=_car_reset,
        step=_car_step,
        state_size=2,
        actions=3,
        cutoff=1000,
        render=partial(draw_as_gymnasium, "MountainCar-v0"),
    ),
    "cartpole": Task(
        reset=_pole_reset,
        step=_pole_step,
        state_size=4,
        actions=2,
        cutoff=500,
        render=partial(draw_as_gymnasium, "CartPole-v1"),
    ),
    "acrobot": Task(
        reset=_acrobot_reset,
        step=_acrobot_step,
        observe=_acrobot_observe,
        state_size=4,
        observation_size=6,
        actions=3,
        cutoff=500,
        render=partial(draw_as_gymnasium, "Acrobot-v1"),
    ),
    "cliff-world": Task(
        reset=_cliff_reset,
        step=_cliff_step,
        observe=_cliff_observe,
        state_size=2,
        actions=4,
        cutoff=500,
        render=partial(draw_cliff, _TOP_ROW + 1, _LAST_COLUMN + 1),
    ),
}
