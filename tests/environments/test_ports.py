"""The compiled tasks against Gymnasium's, through the compiled code that runs use."""

import gymnasium
import numpy as np
import pytest

from biconjugate.environments.classic import TASKS
from biconjugate.environments.port import ACTION, REWARD, TERMINATED, Port

# The Gymnasium id, and ranges of states that reach each wall, speed limit and ±π.
PORTS = {
    "mountain-car": ("MountainCar-v0", [-1.2, -0.07], [0.6, 0.07]),
    "cartpole": ("CartPole-v1", [-2.5, -3, -0.25, -3], [2.5, 3, 0.25, 3]),
    "acrobot": ("Acrobot-v1", *np.outer([-1, 1], [1, 1, 4, 9]) * np.pi),
}


def compiled(name):
    task = TASKS[name]
    port = Port.allocate(task.observation_size or task.state_size, task.actions)
    state, stream = np.zeros(task.state_size), np.array([1, 2, 3, 4], np.uint64) << np.uint64(40)
    return port, state, *task.programs(port, state, stream)


@pytest.mark.parametrize("name", PORTS)
def test_single_steps_from_10000_states_agree_with_gymnasium(name):
    identifier, low, high = PORTS[name]
    theirs, rng = gymnasium.make(identifier).unwrapped, np.random.default_rng(0)
    theirs.reset(seed=0)
    port, state, _, advance = compiled(name)
    # A tenth of the values are clipped, and so lie exactly on a limit.
    margin = 0.055 * np.subtract(high, low)
    starts = rng.uniform(low - margin, high + margin, (10_000, len(state))).clip(low, high)
    found, expected = [], []
    for start, action in zip(starts, rng.integers(theirs.action_space.n, size=10_000), strict=True):
        state[:], port.choice[ACTION] = start, action
        advance.run()
        theirs.state, theirs.steps_beyond_terminated = start.copy(), None
        observation, reward, terminated, _, _ = theirs.step(int(action))
        found.append([*state, *port.observation, *port.feedback[[REWARD, TERMINATED]]])
        expected.append([*theirs.state, *observation, reward, terminated])
    found, expected = np.array(found), np.array(expected)
    np.testing.assert_allclose(found[:, : len(state)], expected[:, : len(state)], atol=1e-8)
    np.testing.assert_allclose(found, expected, rtol=2e-7, atol=1e-7)  # Theirs are float32.
    assert 100 < expected[:, -1].sum() < 9_900


@pytest.mark.parametrize("name", PORTS)
def test_starts_cover_the_same_range_as_gymnasium(name):
    theirs = gymnasium.make(PORTS[name][0]).unwrapped
    theirs.reset(seed=0)
    _, state, start, _ = compiled(name)
    found, expected = [], []
    for _ in range(2000):
        start.run(), theirs.reset()
        found.append(state.copy()), expected.append(theirs.state)
    for summary in np.min, np.max:
        np.testing.assert_allclose(summary(found, axis=0), summary(expected, axis=0), atol=1e-3)


def test_cliff_world_by_hand():
    port, state, start, advance = compiled("cliff-world")
    start.run()
    outcomes = []
    for action in [3, 1, 0, *[1] * 11, 2]:  # Into the wall, over the cliff, then the best way.
        port.choice[ACTION] = action
        advance.run()
        outcomes.append(tuple(port.feedback[[REWARD, TERMINATED]]))
    assert outcomes == [(-1, 0), (-100, 0), *[(-1, 0)] * 12, (-1, 1)]
    assert list(state) == [11, 0]
