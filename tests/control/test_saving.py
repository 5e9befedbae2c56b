import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from probes import SMALL, SPACES, Noise, arrays_in, assert_same_bits, stored
from safetensors.numpy import save_file

import biconjugate as bc
from biconjugate.control.algorithms import ALGORITHMS
from biconjugate.foundation import files

EVERYTHING = SMALL | {
    "standardise": True,
    "value_scale": 1.0,
    "averaging": 30,
    "priority": "h",
    "n_step": 3,
    "target_refresh": 70,
    "epsilon_steps": 1500,
    "updates_per_step": 0.7,
    "reserved_units": 5,
    "diagnostics": True,
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "agent.safetensors"


@pytest.mark.parametrize("settings", [{}, EVERYTHING])
def test_a_new_process_goes_on_bit_for_bit(settings, path):
    bc.Agent("qrc", "acrobot", seed=3, **settings).learn(777).save(path)
    script = "import sys, biconjugate as bc; bc.Agent.load(p := sys.argv[1]).learn(1223).save(p)"
    subprocess.run([sys.executable, "-c", script, path], check=True)
    unbroken = bc.Agent("qrc", "acrobot", seed=3, **settings).learn(2000)
    assert_same_bits(arrays_in(path), stored(unbroken, path.parent))


@pytest.mark.parametrize("env", ["cartpole", "CartPole-v1"])
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_algorithm_resumes_bit_for_bit(algorithm, env, path):
    unbroken, broken = (bc.Agent(algorithm, env, preset="thesis") for _ in range(2))
    before = unbroken.q_values(np.ones(4))
    ends = unbroken.learn(600).episode_ends
    assert not np.allclose(before, unbroken.q_values(np.ones(4)))
    # A Gymnasium episode cannot be saved, so that run is broken between two.
    broken.learn(277 if env == "cartpole" else ends[len(ends) // 2]).save(path)
    resumed = bc.Agent.load(path).learn(600 - broken.steps)
    assert_same_bits(stored(resumed, path.parent), stored(unbroken, path.parent))


def test_only_the_unfinished_gymnasium_episode_is_lost(path):
    agent = bc.Agent("qrc", "MountainCar-v0", **SMALL).learn(250)
    agent.save(path)
    loaded = bc.Agent.load(path)
    before, after = arrays_in(path), stored(loaded, path.parent)
    assert [name for name in before if not np.array_equal(before[name], after[name])] == ["clock"]
    assert loaded.learn(200).episode_ends.tolist() == [200, 450]
    assert loaded.episode_returns.tolist() == [-200, -200]


def test_a_callers_episode_goes_on_after_loading(path):
    env = Noise(SPACES["nested"], masks=True)
    agent = bc.Agent("qrc", env, **SMALL).learn(50)
    action = agent.begin_episode(*env.reset())
    agent.save(path)
    loaded, outcome = bc.Agent.load(path, env), env.step(action)
    assert loaded.step(*outcome) == agent.step(*outcome)
    assert_same_bits(stored(loaded, path.parent), stored(agent, path.parent))


def test_loading_never_runs_code(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    Path("mine.py").write_text(
        "import gymnasium, pathlib\npathlib.Path('ran').touch()\n"
        "make = lambda: gymnasium.make('CartPole-v1')\n"
        "rule = lambda delta, h, discount, ratio: (delta, 0.0, 0.0)\n"
    )
    bc.Agent("qrc", "mine.py:make", rule="mine.py:rule", **SMALL).learn(20).save(path)
    Path("ran").unlink()
    Path("mine.py").write_text(Path("mine.py").read_text() + "# Edited, so it would run again.\n")
    with pytest.raises(bc.InputError, match="Give it again, as env="):
        bc.Agent.load(path)
    with pytest.raises(bc.InputError, match="Give it again, as rule="):
        bc.Agent.load(path, "CartPole-v1")
    assert not Path("ran").exists()
    assert bc.Agent.load(path, "mine.py:make", rule="mine.py:rule").steps == 20


@pytest.mark.parametrize(
    "names", [("mountain-car", "MountainCar-v0"), ("MountainCar-v0", "mountain-car")]
)
def test_an_agent_moves_between_a_port_and_its_original(names, path):
    agent = bc.Agent("qrc", names[0], epsilon=1.0, **SMALL).learn(50)
    agent.save(path)
    moved = bc.Agent.load(path, names[1])
    assert np.array_equal(moved.q_values([0, 0]), agent.q_values([0, 0]))
    assert moved.learn(1000).episode_ends[0] == {"mountain-car": 1050}.get(names[1], 250)


def test_another_environment_is_refused(path):
    spaces = gymnasium.spaces
    bc.Agent("qrc", Noise(spaces.MultiDiscrete([2, 3])), **SMALL).save(path)
    others = [
        "cartpole",
        Noise(spaces.MultiDiscrete([3, 2])),
        Noise(spaces.MultiDiscrete([2, 3]), spaces.Discrete(3, start=1)),
    ]
    for other in others:
        with pytest.raises(bc.InputError, match="observations or actions differ"):
            bc.Agent.load(path, other)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda p: p.unlink(), "There is no file"),
        (lambda p: p.write_bytes(b""), "damaged"),
        (lambda p: p.write_bytes(p.read_bytes()[:-10]), "damaged"),
        (lambda p: p.write_bytes(p.read_bytes()[:-1] + b"\xff"), "checksum"),
        (lambda p: p.write_bytes(b"PK\x03\x04" + bytes(100)), "not a biconjugate agent"),
        (lambda p: save_file({"weight": np.ones(3)}, p), "not a biconjugate agent"),
        (lambda p: files.save_arrays(p, "predictor", 1, {}, {}), "not a biconjugate agent"),
        (lambda p: files.save_arrays(p, "agent", 99, {}, {}), "format 99"),
    ],
)
def test_a_damaged_or_foreign_file_gets_a_clear_error(damage, message, path):
    bc.Agent("qrc", "cartpole", **SMALL).learn(50).save(path)
    damage(path)
    with pytest.raises(bc.InputError, match=message):
        bc.Agent.load(path)


def test_a_failed_save_leaves_the_old_file_whole(path, monkeypatch):
    def fill_the_disk(arrays, temporary, metadata):
        temporary.write_bytes(b"half")
        raise OSError("No space left on device")

    agent = bc.Agent("qrc", "cartpole", **SMALL).learn(50)
    agent.save(path)
    monkeypatch.setattr(files, "save_file", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        agent.learn(50).save(path)
    assert bc.Agent.load(path).steps == 50 and list(path.parent.iterdir()) == [path]


def test_a_file_of_format_1_still_opens_and_goes_on():
    agent = bc.Agent.load(Path(__file__).with_name("agent-format-1.safetensors"))
    observation = [0, 0.1, 0, -0.1]
    assert (agent.steps, agent.settings["hidden"]) == (60, [5, 3])  # No multiple of a vector.
    assert agent.q_values(observation) == pytest.approx([0.335413, -0.200367], abs=1e-5)
    assert agent.learn(20).q_values(observation) == pytest.approx([0.477717, -0.261494], abs=1e-4)
