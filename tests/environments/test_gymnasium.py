"""Faults at the border between an agent and a Gymnasium environment."""

import sys

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from probes import SMALL, SPACES, Noise, Scripted, assert_same_bits, stored

import biconjugate as bc
from biconjugate.control.algorithms import ALGORITHMS

TABULAR = SMALL | {"hidden": [], "optimizer": "sgd", "stepsize": 0.1, "discount": 0.9}
BOX = spaces.Box(-1, 1, (2,))
ORIGIN = np.zeros(2, np.float32)


@pytest.mark.parametrize("algorithm", ["qrc", "dqn"])
def test_a_time_limit_is_not_an_ending(algorithm):
    env = Scripted(lambda t, _: (0, 1.0, False, t == 5))
    agent = bc.Agent(algorithm, env, **TABULAR).learn(6000)
    assert agent.q_values(0) == pytest.approx([10], abs=0.01)


def test_both_flags_together_are_an_ending():
    agent = bc.Agent("qrc", Scripted(lambda t, _: (0, 1.0, True, True)), **TABULAR).learn(1000)
    assert agent.q_values(0) == pytest.approx([1], abs=0.01)


def test_the_last_observation_survives_a_reset_and_a_wrapping_buffer():
    env = Scripted(lambda t, _: (1, float(t == 2), False, t == 2))
    agent = bc.Agent("qrc", env, **TABULAR | {"buffer_size": 13}).learn(6000)
    assert agent.q_values(np.arange(2))[:, 0] == pytest.approx([9, 10], abs=0.01)


def test_an_environment_may_reuse_its_array(tmp_path):
    shared = np.zeros(1, np.float32)
    env = Scripted(lambda *_: (np.add(shared, 1, out=shared), 0, 0, 0), spaces.Box(0, 9), shared)
    replay = stored(bc.Agent("qrc", env, **SMALL).learn(2), tmp_path)["replay.numbers"]
    assert replay.ravel().tolist() == [0, 1, 2]


def test_actions_need_not_start_at_zero(tmp_path):
    env = Scripted(
        lambda _, a: (0, float(a == -1), True, False), actions=spaces.Discrete(3, start=-1)
    )
    agent = bc.Agent("qrc", env, epsilon=0.5, **TABULAR).learn(1000)
    agent.save(tmp_path / "agent")
    assert set(env.taken) == {-1, 0, 1}
    assert agent.act(0) == bc.Agent.load(tmp_path / "agent", env).act(0) == -1
    assert agent.evaluate(3).tolist() == [1, 1, 1]


def test_blackjack_trains_without_a_wrapper():
    agent = bc.Agent("qrc", "Blackjack-v1", preset="thesis", epsilon=0.5).learn(5000)
    assert agent.act((20, 5, 0)) == 0
    assert agent.evaluate(1000).mean() > -0.25  # Random play earns about −0.39.


@pytest.mark.parametrize("name", SPACES)
def test_every_space_trains_and_answers_batches(name):
    space = SPACES[name]
    agent = bc.Agent("qrc", Noise(space), discount=0.0, standardise=True, epsilon=1.0, **SMALL)
    agent.learn(2000)
    for size in (1, 5, 70):
        batch = gymnasium.vector.utils.batch_space(space, size)
        batch.seed(0)
        rows = list(gymnasium.vector.utils.iterate(batch, observations := batch.sample()))
        assert agent.act(observations).tolist() == [agent.act(row) for row in rows] == [0] * size
        alone = np.array([agent.q_values(row) for row in rows])
        assert agent.q_values(observations) == pytest.approx(alone, abs=1e-5)


@pytest.mark.parametrize("algorithm", ["qrc", "sbeed"])
def test_a_batch_obeys_each_rows_mask_and_names_a_bad_row(algorithm):
    agent, random = bc.Agent(algorithm, "acrobot").learn(100), np.random.default_rng(0)
    observations = random.normal(size=(150, 6))
    masks = random.permuted(np.tile([1, 1, 0], (150, 1)), axis=1)
    values = agent.q_values(observations)
    assert values[149] == pytest.approx(agent.q_values(observations[149]), abs=1e-4)
    best_allowed = np.where(masks, values, -np.inf).argmax(axis=1)
    assert agent.act(observations, masks).tolist() == best_allowed.tolist()
    assert agent.act(observations).tolist() == values.argmax(axis=1).tolist()
    assert agent.q_values(observations[:0]).shape == (0, 3)

    with pytest.raises(bc.InputError, match="a row of 3 ones and zeros for each of 150"):
        agent.act(observations, masks[0])
    masks[70] = 0
    with pytest.raises(bc.InputError, match="allows no action, in row 70"):
        agent.act(observations, masks)
    observations[131, 2] = np.nan
    with pytest.raises(bc.InputError, match=r"observation\[2\] is nan.*in row 131"):
        agent.q_values(observations)
    assert np.array_equal(agent.q_values(observations[:100]), values[:100])


def test_bytes_are_scaled_by_their_bounds_and_stay_bytes(tmp_path):
    def agent(high):
        return bc.Agent("qrc", Noise(spaces.Box(0, high, (3, 3), np.uint8)), **SMALL)

    picture = np.eye(3, dtype=np.uint8)
    assert agent(255).q_values(255 * picture) == pytest.approx(agent(1).q_values(picture), abs=1e-6)
    assert not np.allclose(agent(255).q_values(picture), agent(1).q_values(picture), atol=1e-2)
    cells = stored(agent(255).learn(5), tmp_path)["replay.cells"]
    assert (cells.dtype, cells.shape[1]) == (np.uint8, 9)


def test_the_channel_axis_is_never_guessed():
    env, settings = Noise(SPACES["screen"]), SMALL | {"convolutions": [16]}
    with pytest.raises(bc.InputError, match="channel_axis"):
        bc.Agent("qrc", env, **settings)
    first, last = (bc.Agent("qrc", env, channel_axis=a, **settings) for a in ("first", "last"))
    screen = np.random.default_rng(0).random((10, 10, 10)) < 0.2
    assert np.array_equal(first.q_values(screen), last.q_values(screen.transpose(1, 2, 0)))
    assert not np.allclose(first.q_values(screen), last.q_values(screen))
    assert first.q_values([screen, ~screen])[0] == pytest.approx(first.q_values(screen), abs=1e-5)


@pytest.mark.parametrize("algorithm", ["qrc", "dqn", "double-dqn", "gq"])
def test_a_masked_action_is_left_out_of_the_target_and_the_correction(algorithm):
    agent = bc.Agent(algorithm, Noise(spaces.Discrete(2), spaces.Discrete(2)), **TABULAR)
    for episode in range(9000):
        if episode % 3 < 2:  # State 1's actions are worth 1 and 100...
            agent.begin_episode(1)
            agent.step(0, [1, 100][episode % 3], True, action=episode % 3)
        else:  # ...but on arrival from state 0, only the first is allowed.
            agent.begin_episode(0)
            agent.step(1, 0, False, True, {"action_mask": [1, 0]}, action=0)
    assert agent.q_values(1) == pytest.approx([1, 100], abs=0.01)
    assert agent.q_values(0)[0] == pytest.approx(0.9, abs=0.01)
    assert (agent.act(1), agent.act(1, [True, False])) == (1, 0)
    assert agent.act([1, 1], [[1, 1], [1, 0]]).tolist() == [1, 0]


def test_the_correction_never_moves_a_masked_value():
    info = {"action_mask": np.array([1, 0], np.int8)}
    env = Scripted(lambda *_: (0, -1.0, False, False), actions=spaces.Discrete(2), info=info)
    agent = bc.Agent("qrc", env, **TABULAR)
    before = agent.q_values(0)
    after = agent.learn(300).q_values(0)
    assert after[0] < after[1] == before[1]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_exploration_obeys_the_mask(algorithm):
    info = {"action_mask": np.array([1, 0, 1], np.int8)}
    env = Scripted(lambda t, _: (0, 0, t == 9, False), actions=spaces.Discrete(3), info=info)
    bc.Agent(algorithm, env, preset="thesis").learn(300)
    assert set(env.taken) == {0, 2}


@pytest.mark.parametrize(
    ("observation", "reward", "message"),
    [
        (ORIGIN, np.nan, "The reward is nan, .* at step 17"),
        (ORIGIN, -np.inf, "The reward is -inf, .* at step 17"),
        (ORIGIN, None, "reward .* must be scalars, not None, .* at step 17"),
        (np.array([0, 1e39]), 0, r"The observation\[1\] is 1e\+39, .* at step 17"),
        (np.array([np.nan, 0]), 0, r"The observation\[0\] is nan, .* at step 17"),
        (np.zeros(1), 0, r"observation has shape \(1,\), but its space has shape \(2,\).* 17"),
        (["a", "b"], 0, "observation does not fit its space .* at step 17"),
    ],
)
def test_bad_feedback_is_named_and_nothing_of_it_is_learned(observation, reward, message):
    def script(t, _):
        return (observation, reward, False, False) if t == 17 else (ORIGIN, 1, False, False)

    agent, clean = (bc.Agent("qrc", Scripted(script, BOX, ORIGIN), **SMALL) for _ in range(2))
    with pytest.raises(bc.InputError, match=message):
        agent.learn(100)
    assert agent.steps == 16
    assert np.array_equal(agent.q_values(ORIGIN), clean.learn(16).q_values(ORIGIN))
    assert agent.learn(10).steps == 26


@pytest.mark.parametrize(
    ("name", "observation", "message"),
    [
        ("discrete", 33, "observation is 33, which is not a whole number from -7 to 32"),
        ("discrete", 0.5, "observation is 0.5"),
        ("multi-binary", [0, 0, 2, 0, 0, 0], r"observation\[2\] is 2"),
        ("bytes", np.full((4, 3), 300), r"observation\[0, 0\] is 300"),
        ("nested", {"kind": 1}, r"observation\['pair'\]\[1\] does not fit"),
        ("nested", {"kind": 1, "pair": ([0] * 3, [0, 0], 0), "place": [0] * 3}, "has 3 parts"),
        ("box", np.zeros((2, 4)), r"shape \(2, 4\)"),
    ],
)
def test_an_observation_outside_its_space_is_refused(name, observation, message):
    agent = bc.Agent("qrc", Noise(SPACES[name]), **SMALL)
    for ask in agent.act, agent.q_values, agent.begin_episode:
        with pytest.raises(bc.InputError, match=message):
            ask(observation)


@pytest.mark.parametrize(
    ("mask", "message"),
    [([0, 0, 0], "allows no action"), ([1, 1], r"shape \(2,\) for 3"), ("abc", "shape")],
)
def test_a_bad_mask_is_refused(mask, message):
    with pytest.raises(bc.InputError, match=message):
        bc.Agent("qrc", Noise(BOX), **SMALL).act(ORIGIN, mask)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: "Pendulum-v1", "continuous actions"),
        (lambda: Noise(BOX, spaces.MultiDiscrete([2, 2])), "only Discrete actions"),
        (lambda: Noise(spaces.Dict(note=spaces.Text(5))), r"observation\['note'\] is a Text space"),
        (lambda: Noise(spaces.Sequence(BOX)), "Sequence space"),
        (lambda: Noise(spaces.Discrete(10**9)), "the limit is 10,000,000"),
        (lambda: Noise(None), "needs a Gymnasium space as its observation_space"),
        (lambda: gymnasium.make_vec("CartPole-v1", 2), "vector environment"),
        (lambda: "Cartpole-v1", "Did you mean 'CartPole-v1'"),
        (lambda: "no_such_module:Maze-v0", "Could not import 'no_such_module'"),
        (lambda: "missing.py:Maze", "There is no file missing.py"),
        (lambda: 7, "not a Gymnasium environment"),
        (lambda: lambda: None, "not a Gymnasium environment"),
    ],
)
def test_an_unsupported_environment_is_named_at_construction(make, message):
    with pytest.raises(bc.InputError, match=message) as raised:
        bc.Agent("qrc", make())
    assert "\n" not in str(raised.value)


def test_the_old_gym_interface_is_named():
    with pytest.raises(bc.InputError, match="step must return"):
        bc.Agent("qrc", Scripted(lambda *_: (0, 0, False)), **SMALL).learn(1)
    env = Noise(BOX)
    env.reset = lambda seed: ORIGIN
    with pytest.raises(bc.InputError, match="reset must return"):
        bc.Agent("qrc", env, **SMALL).learn(1)


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    for name in [name for name in gymnasium.registry if name.startswith("MinAtar/")]:
        monkeypatch.delitem(gymnasium.registry, name)
    for name in [name for name in sys.modules if name.startswith("gymnasium.envs.box2d")]:
        monkeypatch.delitem(sys.modules, name)
    for module in "minatar.gym", "Box2D":
        monkeypatch.setitem(sys.modules, module, None)
    for name, extra in ("MinAtar/Breakout-v0", "minatar"), ("LunarLander-v3", "box2d"):
        with pytest.raises(bc.BiconjugateError, match=rf'pip install ".\[{extra}\]"'):
            bc.Agent("qrc", name)


def test_an_agent_keeps_its_learning_when_the_environment_raises():
    env = Scripted(lambda t, _: (0, 1 / (300 - t) and 1, False, False))
    agent = bc.Agent("qrc", env, **TABULAR)
    with pytest.raises(ZeroDivisionError):
        agent.learn(1000)
    assert agent.steps == 299 and agent.q_values(0)[0] > 5
    assert agent.learn(100).steps == 399 and env.t == 100


def test_an_id_an_object_and_a_factory_learn_the_same_bits(tmp_path):
    forms = ["CartPole-v1", gymnasium.make("CartPole-v1"), lambda: gymnasium.make("CartPole-v1")]
    agents = [bc.Agent("qrc", form, preset="thesis").learn(300) for form in forms]
    for agent in agents[1:]:
        assert_same_bits(stored(agent, tmp_path), stored(agents[0], tmp_path))
        assert np.array_equal(agent.evaluate(3), agents[0].evaluate(3))


@pytest.mark.parametrize("game", ["Asterix", "Breakout", "Freeway", "Seaquest", "SpaceInvaders"])
def test_minatar_games_train_with_the_thesis_network(game, tmp_path):
    agent = bc.Agent("qrc", f"MinAtar/{game}-v0", preset="thesis", warmup_steps=0)
    assert (agent.settings["convolutions"], agent.settings["hidden"]) == ([16], [128])
    before, after = stored(agent, tmp_path), stored(agent.learn(50), tmp_path)
    name = "value.weights.layer0.matrix"
    assert np.isfinite(after[name]).all() and not np.array_equal(before[name], after[name])


def test_lunar_lander_trains_and_evaluates():
    agent = bc.Agent("qrc", gymnasium.make("LunarLander-v3"), preset="thesis").learn(300)
    assert agent.settings["hidden"] == [64, 64] and len(agent.episode_returns) > 0
    assert np.isfinite(agent.evaluate(1, max_steps=50)).all()
