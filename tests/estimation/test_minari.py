import json
import warnings

import gymnasium
import minari
import numpy as np
import pytest
from numpy.testing import assert_allclose

import biconjugate as bc


class Chances(gymnasium.Wrapper):
    """Logs the probabilities of a uniform behaviour, and of a target that prefers action 1."""

    def reset(self, **options):
        return self.env.reset(**options)[0], {"behaviour_prob": 1.0, "target_prob": 1.0}

    def step(self, action):
        chances = {"behaviour_prob": 0.5, "target_prob": 0.4 + 0.2 * float(action)}
        return *self.env.step(action)[:4], chances


@pytest.fixture
def record(tmp_path, monkeypatch):
    """Return a function that has Minari record random play, and keeps its own copy of the steps."""
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))

    def record(env, episodes, **options):
        env, rows = minari.DataCollector(env, **options), []
        env.action_space.seed(0)
        for episode in range(episodes):
            x, done = env.reset(seed=episode)[0], False
            while not done:
                action = env.action_space.sample()
                next_x, reward, terminated, truncated, _ = env.step(action)
                rows.append((episode, x, action, reward, terminated, next_x))
                x, done = next_x, terminated or truncated
        with warnings.catch_warnings(action="ignore"):  # About missing authors and links.
            dataset = env.create_dataset("test/random-v0")
        names = ["episode", "x", "action", "reward", "terminated", "next_x"]
        return dataset, dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True))

    return record


def test_a_dataset_is_read_by_id_folder_or_object(record, tmp_path):
    env = Chances(gymnasium.make("CartPole-v1", max_episode_steps=15))
    dataset, log = record(env, 25, record_infos=True)
    log["target_prob"] = 0.4 + 0.2 * log["action"]
    expected = bc.estimate(log, "x", discount=0.9, behaviour_prob=0.5)
    for given in ("test/random-v0", tmp_path / "test" / "random-v0", dataset):
        result = bc.estimate(given, discount=0.9)
        assert_allclose(result.values, expected.values)
        assert result.diagnostics.cut_off > 0 and result.diagnostics.rows_not_fitted == 0
    assert_allclose(result.model.predict({"observation": log["x"]}), expected.values)


def test_discrete_observations_are_categories(record):
    dataset, log = record(gymnasium.make("Blackjack-v1"), 60)
    expected = bc.estimate(log, "x", categorical="x", discount=1)
    assert_allclose(bc.estimate(dataset, discount=1).values, expected.values, atol=1e-6)


def test_a_saved_agent_is_a_target(record, tmp_path):
    dataset, log = record(gymnasium.make("CartPole-v1"), 25)
    agent = bc.Agent("qrc", "cartpole", seed=0)
    agent.save(tmp_path / "agent")
    options = {"discount": 0.5, "behaviour_prob": 0.5}
    expected = bc.estimate(
        log | {"target_prob": agent.act(log["x"]) == log["action"]}, "x", **options
    )
    assert_allclose(bc.estimate(log, "x", target=agent, **options).values, expected.values)
    assert_allclose(
        bc.estimate(dataset, target=tmp_path / "agent", **options).values, expected.values
    )


def test_a_dataset_is_never_downloaded_and_never_runs_code(record, tmp_path):
    record(gymnasium.make("CartPole-v1"), 1)
    with pytest.raises(bc.InputError, match="nor a local Minari dataset"):
        bc.estimate("test/absent-v0", discount=0.9)
    path = tmp_path / "test" / "random-v0" / "data" / "metadata.json"
    metadata = json.loads(path.read_text())
    del metadata["observation_space"]
    path.write_text(json.dumps(metadata))
    with pytest.raises(bc.InputError, match="would run its environment's code"):
        bc.estimate("test/random-v0", discount=0.9)
