"""A rival's timing means something only if the rival computes the same update."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from biconjugate.integrations.jax import h_penalty, qrc_loss

BASELINES = Path(__file__).parents[2] / "benchmarks" / "baselines"
ACTION, REWARD, DISCOUNT = np.array([2, 0, 1]), np.array([1.0, -1, 0]), np.array([0.9, 0, 0.99])


def load(name):
    return SimpleNamespace(**runpy.run_path(str(BASELINES / name)))


def loss_from_features(features, weights, biases):
    q = features @ weights[:, :3] + biases[:3]
    h = jax.lax.stop_gradient(features[:3]) @ weights[:, 3:] + biases[3:]
    losses = qrc_loss(q[:3], h, ACTION, REWARD, DISCOUNT, q[3:])
    return losses.mean() + h_penalty([weights[:, 3:], biases[3:]])


def assert_gradient(by_hand, loss, parameters, observations):
    actual = jax.jit(by_hand)(parameters, observations, ACTION, REWARD, DISCOUNT)
    expected = jax.jit(jax.grad(loss))(parameters)
    jax.tree.map(lambda a, b: assert_allclose(a, b, rtol=1e-4, atol=1e-6), actual, expected)


def test_dense_gradient_equals_automatic_differentiation():
    random = np.random.default_rng(0)
    shapes = [(9, 2), (11, 9), (6, 11)]
    layers = [(random.normal(0, 0.5, shape), random.normal(size=shape[0])) for shape in shapes]
    observations = random.normal(size=(6, 2))

    def loss(layers):
        features = observations
        for weights, biases in layers[:-1]:
            features = jax.nn.relu(features @ weights.T + biases)
        return loss_from_features(features, layers[-1][0].T, layers[-1][1])

    assert_gradient(load("jax_qrc.py").qrc_gradient, loss, layers, observations.T)
    assert_gradient(load("jax_qrc.py").autodiff_gradient, loss, layers, observations.T)


def test_minatar_gradient_equals_that_of_a_real_convolution():
    baseline, random = load("jax_minatar_update.py"), np.random.default_rng(0)
    screens = random.random((6, 10, 10, 4)) < 0.2

    def loss(p):
        filters = p["filters"].reshape(16, 3, 3, 4)
        layout = ("NHWC", "OHWI", "NCHW")
        maps = jax.lax.conv_general_dilated(
            jnp.float32(screens), filters, (1, 1), "VALID", dimension_numbers=layout
        )
        maps = jax.nn.relu(maps + p["filter_biases"][:, None, None]).reshape(6, -1)
        features = jax.nn.relu(maps @ p["dense"] + p["dense_biases"])
        return loss_from_features(features, p["heads"], p["head_biases"])

    assert_gradient(baseline.qrc_gradient, loss, baseline.initial_parameters(random, 4, 3), screens)


@pytest.mark.parametrize(
    ("name", "original", "reach"),
    [("mountain-car", "MountainCar-v0", [1.2, 0.07]), ("cartpole", "CartPole-v1", [3, 2, 0.3, 2])],
)
def test_tasks_agree_with_gymnasium(name, original, reach):
    task, random = load("jax_qrc.py").TASKS[name], np.random.default_rng(0)
    environment, step = gymnasium.make(original).unwrapped, jax.jit(task.step)
    for _ in range(300):
        environment.reset(seed=0)
        state = environment.state = random.uniform(-1, 1, len(reach)) * reach
        action = int(random.integers(task.actions))
        after, reward, terminated = step(state, action)
        expected, expected_reward, expected_end, *_ = environment.step(action)
        assert_allclose(after, expected, atol=1e-5)
        assert reward == expected_reward
        if name == "cartpole" or expected[1] >= 0:  # Play never reaches the goal rolling backwards.
            assert terminated == expected_end
