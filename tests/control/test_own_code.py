"""A user's rule and compiled task."""

import runpy
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from probes import SMALL, Scripted

import biconjugate as bc
from biconjugate.control.trial import resolve

EXAMPLES = Path(__file__).parents[2] / "examples"

TASK = """
import biconjugate as bc
import prize

def reset(state, stream):
    state[0] = 0

def step(state, action, stream):
    return 1 * prize.amount(), True

task = bc.Task(reset=reset, step=step, state_size=1, actions=2)
"""


def reset(state, stream):
    state[0] = 0


def step(state, action, stream):
    return 0.0, True


def test_qrc_written_as_a_rule_is_qrc():
    def qrc(delta, h, discount, ratio):
        return ratio * delta, -ratio * discount * h, ratio * delta - h

    def values(**rule):
        return bc.Agent("qrc", "cartpole", **SMALL, **rule).learn(300).q_values(np.ones(4))

    np.testing.assert_allclose(values(rule=qrc), values(), rtol=1e-4)
    assert not np.allclose(values(rule=lambda delta, h, g, r: (delta, 0, 0)), values(), rtol=1e-2)


def test_annotations_are_never_evaluated():
    def rule(delta: OnlyForTheTypeChecker, h, discount, ratio):  # noqa: F821
        return delta, 0, 0

    assert bc.Agent("qrc", "cartpole", rule=rule, **SMALL).learn(20).steps == 20


def test_the_examples_learn_in_a_sweep_on_threads(tmp_path):
    task, rule = f"{EXAMPLES}/corridor_task.py:corridor", f"{EXAMPLES}/smooth_rule.py:smooth_huber"
    study = {"environments": [task], "steps": 4000, "seeds": 3, "preset": "thesis"}
    runs = bc.run(study | {"algorithms": {"qrc": {"rule": rule}}}, tmp_path, progress=False).runs
    assert runs["final"].min() > -16  # Walking straight takes about 10 steps, and at random 80.
    assert resolve("qrc", task, 1, {"rule": rule}).releases_gil


def test_editing_a_file_or_its_helper_runs_the_new_code(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study = {"environments": ["game.py:task"], "steps": 20, "seeds": 1, "algorithms": ["qrc"]}
    edits = [(TASK, 3.0, 3), (TASK, 4.0, 4), (TASK.replace("1 *", "2 *"), 4.0, 8), (TASK, 3.0, 3)]
    for text, amount, expected in edits:
        Path("game.py").write_text(text)
        Path("prize.py").write_text(f"def amount():\n    return {amount}\n")
        assert bc.run(study, "results", progress=False).runs["auc"].to_list() == [expected]
    assert len(bc.load_results("results").runs) == 3
    del sys.modules["game"], sys.modules["prize"]


def test_changing_a_constant_in_a_notebook_compiles_again():
    cell = {"AMOUNT": 1.0, "__name__": "__main__"}
    exec(
        "def amount(): return AMOUNT\ndef step(state, action, stream): return amount(), True", cell
    )
    task, digests = bc.Task(reset=reset, step=cell["step"], state_size=1, actions=2), set()
    for cell["AMOUNT"] in 1.0, 2.0:
        assert bc.Agent("qrc", task, **SMALL).evaluate(1)[0] == cell["AMOUNT"]
        digests.add(resolve("qrc", task, 1, {}).code_digest)
    assert len(digests) == 2


def test_editing_a_rule_or_a_registration_changes_the_identity(tmp_path, monkeypatch):
    monkeypatch.setitem(gymnasium.registry, "Lake-v0", None)
    digests, rule = set(), tmp_path / "own_rule.py"
    for factor, slips in (1, True), (2, True), (2, False), (2, False):
        rule.write_text(f"def rule(d, h, g, r):\n    return {factor} * d, 0.0, 0.0\n")
        gymnasium.registry["Lake-v0"] = gymnasium.envs.registration.EnvSpec(
            "Lake-v0", "gymnasium.envs.toy_text:FrozenLakeEnv", kwargs={"is_slippery": slips}
        )
        digests.add(resolve("qrc", "Lake-v0", 1, {"rule": f"{rule}:rule"}).code_digest)
    assert len(digests) == 3


def test_a_task_resumes_bit_for_bit(tmp_path):
    task = runpy.run_path(str(EXAMPLES / "corridor_task.py"))["corridor"]
    agent = bc.Agent("qrc", task, **SMALL).learn(333)
    agent.save(tmp_path / "agent")
    loaded = bc.Agent.load(tmp_path / "agent", task)
    assert np.array_equal(loaded.learn(300).q_values([1]), agent.learn(300).q_values([1]))


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda delta, h: 0, r"function of \(delta, h, discount, ratio\), but .* \(delta, h\)"),
        (lambda d, h, g, r: (d, h), "rule must return three numbers"),
        (lambda d, h, g, r: (d, h, g, r), "rule must return three numbers"),
        (lambda d, h, g, r: d, "rule must return three numbers"),
        (lambda d, h, g, r: (open("x"), h, h), "could not compile.*'open'.*test_own_code.py"),  # noqa: SIM115, PTH123
        (print, "must be a plain function"),
        ("huber", "must be a function, or file.py:name"),
        (f"{EXAMPLES}/smooth_rule.py:smooth", "Did you mean 'smooth_huber'"),
    ],
)
def test_a_bad_rule_gets_one_line(rule, message):
    with pytest.raises(bc.InputError, match=message) as raised:
        bc.Agent("qrc", Scripted(None), rule=rule, **SMALL)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"step": reset}, r"step must be a plain function of \(state, action, stream\)"),
        ({"step": lambda s, a, r: 1.0}, "step must return a reward and whether"),
        ({"step": lambda s, a, r: (True, 1.0)}, "step must return a reward and whether"),
        ({"step": lambda s, a, r: (np.nan, True)}, "reward is nan, .* at step 1"),
        ({"step": lambda s, a, r: (np.random.rand(), True)}, "bc.streams"),
        ({"actions": 0}, "actions = 0"),
        ({"observation_size": 2}, "needs an observe function"),
    ],
)
def test_a_bad_task_gets_one_line(changes, message):
    parts = {"reset": reset, "step": step, "state_size": 1, "actions": 2} | changes
    with pytest.raises(bc.InputError, match=message) as raised:
        bc.Agent("qrc", bc.Task(**parts), **SMALL).learn(1)
    assert "\n" not in str(raised.value)


def test_an_index_out_of_bounds_raises():
    task = bc.Task(reset=reset, step=lambda s, a, r: (s[5], True), state_size=1, actions=2)
    with pytest.raises(IndexError, match="In your compiled code, at step 1"):
        bc.Agent("qrc", task, **SMALL).learn(1)
