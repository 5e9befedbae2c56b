import copy
import os
import signal
import threading

import gymnasium
import numpy as np
import pytest
from PIL import Image
from probes import SMALL, Scripted, assert_same_bits, stored

import biconjugate as bc


@pytest.mark.parametrize("env", ["cartpole", "CartPole-v1"])
def test_splitting_evaluating_and_asking_change_nothing(env, tmp_path):
    settings = SMALL | {"seed": 7, "standardise": True, "value_scale": 1, "updates_per_step": 0.3}
    whole, pieces = bc.Agent("qrc", env, **settings), bc.Agent("qrc", env, **settings)
    for steps in 1, 0, 333, 666:
        pieces.learn(steps)
        pieces.evaluate(2), pieces.act(np.ones(4)), pieces.q_values(np.ones(4))
    assert_same_bits(stored(whole.learn(1000), tmp_path), stored(pieces, tmp_path))
    other = bc.Agent("qrc", env, **settings | {"seed": 8}).learn(1000)
    assert not np.array_equal(other.q_values(np.ones(4)), whole.q_values(np.ones(4)))


def test_evaluating_spares_an_object_that_a_factory_returns_again(tmp_path):
    env = gymnasium.make("CartPole-v1")
    shared = bc.Agent("qrc", lambda: env, **SMALL).learn(105)
    shared.evaluate(2)
    whole = bc.Agent("qrc", "CartPole-v1", **SMALL).learn(200)
    assert_same_bits(stored(shared.learn(95), tmp_path), stored(whole, tmp_path))


def test_evaluation_in_another_environment():
    def paying(reward):
        return Scripted(lambda t, _: (0, reward, t == 3, False))

    env = paying(1)
    env.connection = threading.Lock()
    agent = bc.Agent("qrc", env, **SMALL).learn(4)
    with pytest.raises(bc.InputError, match="cannot be copied"):
        agent.evaluate()
    assert agent.evaluate(1, env=paying(2))[0] == agent.evaluate(1, env=lambda: paying(2))[0] == 6
    with pytest.raises(bc.InputError, match="other observations or actions"):
        agent.evaluate(env="cartpole")
    generator = env.np_random.bit_generator.state
    assert agent.evaluate(1, env=env)[0] == 3  # This ends the training episode.
    assert env.np_random.bit_generator.state == generator
    assert agent.learn(3).episode_ends.tolist() == [3, 7]


def test_evaluation_is_greedy_seeded_and_bounded(caplog):
    agent = bc.Agent("qrc", "CartPole-v1", **SMALL).learn(2000)
    returns = agent.evaluate(10, seed=1)
    assert np.array_equal(returns, agent.evaluate(10, seed=1)) and len(set(returns)) > 1
    assert not np.array_equal(returns, agent.evaluate(10, seed=2))
    endless = bc.Agent("qrc", Scripted(lambda *_: (0, 1, False, False)), **SMALL)
    assert endless.evaluate(2, max_steps=7).tolist() == [7, 7]
    assert endless.evaluate(1).tolist() == [10_000] and "had not ended" in caplog.text


def test_a_loop_of_ones_own_learns_the_same_bits_as_learn(tmp_path):
    def make():
        return Scripted(
            lambda t, a: (a, t * a, t == 7, False), actions=gymnasium.spaces.Discrete(2)
        )

    env, driven = make(), bc.Agent("qrc", make, **SMALL)
    with pytest.raises(bc.InputError, match="begin_episode"):
        driven.step(0, 0, False)
    for _ in range(20):
        action = driven.begin_episode(*env.reset())
        while action is not None:
            action = driven.step(*env.step(action))
    assert_same_bits(
        stored(driven, tmp_path), stored(bc.Agent("qrc", make, **SMALL).learn(140), tmp_path)
    )
    driven.begin_episode(0)
    with pytest.raises(bc.InputError, match="action = 2"):
        driven.step(0, 0, False, action=2)


def test_more_episodes_than_the_log_holds_are_all_kept():
    agent = bc.Agent("qrc", Scripted(lambda *_: (0, 2, True, False)), **SMALL).learn(9000)
    for _ in range(5000):
        agent.begin_episode(0), agent.step(0, 3, True)
    assert agent.episode_returns.tolist() == [2] * 9000 + [3] * 5000
    assert agent.episode_ends.tolist() == list(range(1, 14_001))


def test_callbacks_keep_their_rhythm_and_can_stop_learning():
    agent, seen = bc.Agent("qrc", "cartpole", **SMALL).learn(150), []
    callbacks = [lambda a: np.int64(a.steps) < 400, lambda a: seen.append(a.steps)]
    agent.learn(10_000, callback=callbacks, callback_every=100)
    assert seen == [200, 300, 400] and agent.steps == 400


def test_progress_ends_with_the_steps_and_the_return(capsys):
    bc.Agent("qrc", Scripted(lambda *_: (0, 3, True, False)), **SMALL).learn(1200, progress=True)
    assert capsys.readouterr().err.splitlines()[-1] == "1,200 of 1,200 steps, recent return 3"


def test_tensorboard_reads_the_logs(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    env = Scripted(lambda t, _: (0, 3, t == 4, False))
    bc.Agent("qrc", env, diagnostics=True, **SMALL).learn(2500, tensorboard=tmp_path / "logs")
    logs = EventAccumulator(str(tmp_path / "logs")).Reload()
    points = [(point.step, point.value) for point in logs.Scalars("episode/return")]
    assert points == [(1000, 12), (2000, 12), (2500, 12)]
    assert {point.value for point in logs.Scalars("episode/length")} == {4}
    assert logs.Scalars("diagnostics/max_return")[0].value == pytest.approx(300)


@pytest.mark.parametrize(
    "env", ["mountain-car", "cartpole", "acrobot", "cliff-world", "Taxi-v4", "MinAtar/Freeway-v1"]
)
def test_a_recording_shows_a_picture_and_leaves_the_returns_alone(env, tmp_path, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    agent = bc.Agent("qrc", env, preset="thesis")
    returns = agent.evaluate(2, max_steps=8, gif=tmp_path / "play.gif")
    assert np.array_equal(returns, agent.evaluate(2, max_steps=8))
    with Image.open(tmp_path / "play.gif") as gif:
        assert max(gif.size) >= 300 and len(gif.getcolors()) > 2
        assert gif.n_frames > 1 or env == "cliff-world"  # There it may stand against a wall.


def test_an_environment_that_cannot_draw_is_not_recorded(tmp_path):
    with pytest.raises(bc.InputError, match="no rgb_array render mode"):
        bc.Agent("qrc", Scripted(None), **SMALL).evaluate(gif=tmp_path / "play.gif")


def test_ctrl_c_stops_a_compiled_run_between_steps(tmp_path):
    agent = bc.Agent("qrc", "cartpole", **SMALL).learn(10)
    threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        agent.learn(10**8)
    unbroken = bc.Agent("qrc", "cartpole", **SMALL).learn(agent.steps + 100)
    assert_same_bits(stored(agent.learn(100), tmp_path), stored(unbroken, tmp_path))


def test_divergence_is_an_error():
    agent = bc.Agent("qrc", "cartpole", optimizer="sgd", stepsize=1e6, **SMALL)
    with pytest.raises(bc.DivergenceError, match="smaller stepsize"):
        agent.learn(1000)


@pytest.mark.parametrize(
    ("algorithm", "keywords", "message"),
    [
        ("qrcc", {}, "Did you mean 'qrc'"),
        ("qrc", {"gamma": 0.9}, "Did you mean 'discount'"),
        ("qrc", {"step_size": 0.1}, "Did you mean 'stepsize'"),
        ("qrc", {"stepsize": -1}, "stepsize = -1"),
        ("qrc", {"stepsize": np.nan}, "stepsize = nan"),
        ("qrc", {"discount": 1.5}, "discount = 1.5"),
        ("qrc", {"hidden": [0]}, "hidden"),
        ("qrc", {"seed": -1}, "seed = -1"),
        ("qrc", {"preset": "theis"}, "thesis"),
        ("qrc", {"buffer_size": 10**12}, "buffer_size = 1000000000000 .* GiB"),
        ("qrc", {"device": "cuda"}, "device needs a PyTorch network"),
        ("dqn", {"beta": 1}, "'beta' is not used by dqn"),
    ],
)
def test_a_bad_name_or_setting_gets_one_line(algorithm, keywords, message):
    with pytest.raises(bc.InputError, match=message) as raised:
        bc.Agent(algorithm, "cartpole", **keywords)
    assert "\n" not in str(raised.value)


def test_bad_arguments_are_refused_before_any_work():
    agent = bc.Agent("qrc", "cartpole", **SMALL)
    for keywords in {"steps": -1}, {"steps": 1.5}, {"steps": 9, "callback": "print"}:
        with pytest.raises(bc.InputError):
            agent.learn(**keywords)
    with pytest.raises(bc.InputError, match="episodes = 0"):
        agent.evaluate(0)
    with pytest.raises(TypeError, match="Use save"):
        copy.deepcopy(agent)
    assert agent.steps == 0 and agent.learn(1e2).steps == 100
