"""The defaults: units do not matter, values are right, and each mechanism does what it says."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from hypothesis import given, settings
from hypothesis import strategies as st

import biconjugate as bc
from biconjugate.control.blueprint import Blueprint
from biconjugate.control.trial import resolve


class Clock(gymnasium.Env):
    """Shows the step within an episode of `length`, and pays `pay(step, action)`."""

    def __init__(self, pay, length=5, ends=False, actions=2, observe=float):
        self.observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float32)
        self.action_space = spaces.Discrete(actions)
        self.pay, self.length, self.ends, self.observe = pay, length, ends, observe
        self.actions = []

    def _seen(self):
        return np.array([self.observe(self.time)], np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self._seen(), {}

    def step(self, action):
        self.actions.append(action)
        reward, self.time = self.pay(self.time, action), self.time + 1
        over = self.time == self.length
        return self._seen(), reward, over and self.ends, over and not self.ends, {}


def cartpole(reward_unit=1.0, scale=1.0):
    env = wrappers.TransformReward(gymnasium.make("CartPole-v1"), lambda r: reward_unit * r)
    space = spaces.Box(-np.inf, np.inf, (4,), np.float32)
    return wrappers.TransformObservation(env, lambda x: np.float32(scale) * x, space)


@pytest.mark.parametrize("algorithm", ["qrc", "qrc-huber", "dqn"])
@settings(max_examples=4, deadline=None, derandomize=True)
@given(st.integers(-20, 20), st.lists(st.integers(-20, 20), min_size=4, max_size=4))
def test_units_that_round_alike_give_the_very_same_run(algorithm, reward_power, powers):
    unit, scale, probe = 2.0**reward_power, 2.0 ** np.array(powers), np.full(4, 1 / 32)
    plain = bc.Agent(algorithm, cartpole()).learn(1500)
    other = bc.Agent(algorithm, cartpole(unit, scale)).learn(1500)
    np.testing.assert_array_equal(other.episode_ends, plain.episode_ends)
    np.testing.assert_array_equal(other.q_values(scale * probe), unit * plain.q_values(probe))


@pytest.mark.parametrize("algorithm", ["qrc", "qrc-huber"])
@pytest.mark.parametrize(("unit", "scale", "shift"), [(1, 1, 0), (1e-3, 50, -7), (1e3, 1e-3, 2)])
def test_values_are_optimal_and_in_the_users_units(algorithm, unit, scale, shift):
    # Action 0 pays 3 and action 1 pays −1, three times over. Behaviour is almost all random.
    def observe(time):
        return shift + scale * time

    env = Clock(lambda _, action: unit * (3 - 4 * action), 3, ends=True, observe=observe)
    agent = bc.Agent(algorithm, env, discount=0.5).learn(4000)
    values = agent.q_values([[observe(time)] for time in range(3)]) / unit
    np.testing.assert_allclose(values, [[5.25, 1.25], [4.5, 0.5], [3, -1]], atol=0.1)


@pytest.mark.parametrize(("cut", "low", "high"), [(True, 9.8, 10.2), (False, 5, 8)])
def test_only_cut_sums_find_the_optimal_value_while_exploring(cut, low, high):
    env = Clock(lambda _, action: 1.0 - action, length=50, observe=lambda _: 0)
    agent = bc.Agent("qrc", env, discount=0.9, n_step_cut=cut).learn(3000)
    assert low < agent.q_values([0])[0] < high


def test_actions_that_were_greedy_once_do_not_bias_the_sums():
    env = Clock(lambda _, action: 1.0 - action, length=50, observe=lambda _: 0)
    agent = bc.Agent("qrc", env, discount=0.9).learn(3000)
    learner = agent._run.learner
    learner.replay.flags[:] &= 3  # As if every action had been greedy when it was taken.
    assert agent.learn(3000).q_values([0])[0] == pytest.approx(10, abs=0.2)


def test_values_stay_right_while_the_reward_scale_moves():
    # Only the better action pays much, so the mean reward grows as ε falls.
    env = Clock(lambda _, action: 1.0 if action else 100.0, 1, ends=True, actions=20)
    agent = bc.Agent("qrc", env, epsilon_steps=4000).learn(4000)
    assert agent.q_values([0])[0] == pytest.approx(100, rel=0.02)


def test_splitting_learn_calls_changes_nothing():
    whole, split = (bc.Agent("qrc", "acrobot", seed=2) for _ in range(2))
    for steps in (1, 30, 469, 1500):
        split.learn(steps).evaluate(1)
    np.testing.assert_array_equal(whole.learn(2000).q_values([0] * 6), split.q_values([0] * 6))


def random_actions(epsilon, observe, persistence=100):
    env = Clock(lambda _, action: 0.0, length=10**9, actions=50, observe=observe)
    frozen = {"stepsize": 1e-30, "updates_per_step": 1e-9, "hidden": [], "standardise": False}
    schedule = {"epsilon": epsilon, "epsilon_steps": 0, "persistence": persistence}
    agent = bc.Agent("qrc", env, **frozen, **schedule).learn(40_000)
    return np.array(env.actions), agent.act([0])


def test_a_random_action_lasts_n_steps_with_chance_one_in_n():
    actions, _ = random_actions(1.0, float, persistence=10)
    lengths = np.diff(np.flatnonzero(np.diff(actions)))
    for n in (2, 5, 10):  # One draw in 50 repeats the action by chance.
        assert np.mean(lengths >= n) == pytest.approx(1 / n, abs=0.02)
    assert np.mean(lengths > 10) < 0.01


def test_epsilon_is_the_share_of_random_steps():
    actions, greedy = random_actions(0.3, lambda time: 1e-20 * (time % 2))
    assert np.mean(actions != greedy) == pytest.approx(0.3 * 49 / 50, abs=0.03)


def test_an_action_that_changes_nothing_is_not_held():
    actions, _ = random_actions(1.0, lambda _: 0)
    assert np.mean(np.diff(actions) == 0) == pytest.approx(1 / 50, abs=0.005)


def test_a_held_action_obeys_the_mask():
    agent, rng = bc.Agent("qrc", Clock(None, actions=4)), np.random.default_rng(0)
    agent.begin_episode([0.0])
    for step in range(1, 500):
        mask = rng.permutation([True, True, True, False])
        assert mask[agent.step([float(step)], 0.0, False, info={"action_mask": mask})]


@pytest.mark.parametrize(
    ("task", "cutoff", "floor"), [("cartpole", 500, 400), ("mountain-car", 200, -140)]
)
def test_the_defaults_learn(task, cutoff, floor):
    agents = (bc.Agent("qrc", task, seed=seed, cutoff=cutoff) for seed in range(3))
    assert np.median([agent.learn(60_000).evaluate().mean() for agent in agents]) > floor


def test_the_thesis_preset_has_none_of_it():
    used = resolve("qrc", "mountain-car", 1, {"preset": "thesis"}).settings
    thesis = {"beta": 1, "momentum": 0.9, "n_step": 1, "hidden": [32, 32], "layer_norm": False}
    thesis |= {"buffer_size": 4000, "epsilon": 0.1, "epsilon_steps": 0, "persistence": 1}
    thesis |= {"averaging": 1, "standardise": False, "value_scale": 0}
    assert {name: used[name] for name in thesis} == thesis


@pytest.mark.parametrize(
    ("shape", "axis", "layers"), [((10, 10, 4), "last", 1), ((4, 84, 84), "first", 3)]
)
def test_images_get_a_network_that_suits_their_size(shape, axis, layers):
    env = Clock(None)
    env.observation_space = spaces.Box(0, 255, shape, np.uint8)
    blueprint = Blueprint.plan("qrc", env, {"channel_axis": axis, "buffer_size": 100})
    assert len(blueprint.settings.convolutions) == layers
    assert blueprint.architecture.windows()[-1].grid == (8, 8)
