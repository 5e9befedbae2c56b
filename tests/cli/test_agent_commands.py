from pathlib import Path

import onnxruntime
import pytest
from probes import arrays_in, assert_same_bits

import biconjugate as bc

TRAIN = "train cartpole --preset thesis --set hidden=[16] --out"
BRITTLE = """
import gymnasium

class Brittle(gymnasium.Wrapper):
    steps = 0

    def __init__(self):
        super().__init__(gymnasium.make("CartPole-v1"))

    def step(self, action):
        self.steps += 1
        if self.steps == 301:
            raise KeyboardInterrupt
        return super().step(action)
"""


def test_steps_may_be_written_as_a_power_of_ten(terminal):
    assert terminal(f"{TRAIN} agent.safetensors --steps 1.2e2")[0] == 0
    assert bc.Agent.load("agent.safetensors").steps == 120


def test_train_go_on_evaluate_and_export(terminal):
    assert (
        terminal(f"{TRAIN} whole --steps 900")[0] == terminal(f"{TRAIN} new/a --steps 400")[0] == 0
    )
    assert "Going on from step 400" in terminal(f"{TRAIN} new/a --steps 900 --tensorboard logs")[1]
    assert "Nothing to do" in terminal(f"{TRAIN} new/a --steps 900")[1]
    assert_same_bits(arrays_in("new/a"), arrays_in("whole"))
    assert list(Path("logs").glob("events.*"))

    code, output = terminal("evaluate whole --episodes 3 --seed 5 --gif play.gif")
    mean = bc.Agent.load("whole").evaluate(3, seed=5).mean()
    assert code == 0 and f"3 greedy episodes: mean {mean:.6g}," in output
    assert Path("play.gif").read_bytes().startswith(b"GIF8")
    assert terminal("export whole --out agent.onnx")[0] == 0
    assert onnxruntime.InferenceSession("agent.onnx").get_inputs()[0].shape == ["batch", 4]


def test_ctrl_c_saves_and_the_same_command_goes_on(terminal):
    Path("brittle.py").write_text(BRITTLE)
    line = "train brittle.py:Brittle --out agent --steps 500"
    code, output = terminal(line)
    assert code == 130 and "Saved agent after 300 steps. Repeat the command" in output
    assert "Saved agent after 500 steps" in terminal(line)[1]
    assert "--env on the command line" in terminal("evaluate agent")[1]
    assert terminal("evaluate agent --env CartPole-v1 --episodes 1")[0] == 0


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{TRAIN} agent --set stepsize=0.5", "stepsize = 0.001953125, not 0.5"),
        (f"{TRAIN} agent --seed 1", "seed = 0, not 1"),
        ("train CartPole-v1 --out agent", "environment = 'cartpole', not 'CartPole-v1'"),
        (f"{TRAIN} notes.txt", "not a biconjugate agent file"),
        (f"{TRAIN} .", "is a folder"),
        (f"{TRAIN} notes.txt/agent", "notes.txt"),
        (f"{TRAIN} agent --overwrite --set optimizer=sgd --set stepsize=1e9", "no longer finite"),
        (f"{TRAIN} other --set seed=3", "not a setting"),
        ("train Pendulum-v1 --out other", "continuous actions"),
        ("evaluate missing", "There is no file"),
        ("evaluate agent --gif agent", "the agent file itself"),
        ("export agent --out agent", "the agent file itself"),
    ],
)
def test_a_mistake_gets_one_line_and_costs_no_file(terminal, line, message):
    terminal(f"{TRAIN} agent --steps 100")
    Path("notes.txt").write_text("mine")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    code, output = terminal(line)
    assert code == 1 and output.splitlines()[-1].startswith("Error:") and message in output
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_overwrite_starts_afresh(terminal):
    terminal(f"{TRAIN} agent --steps 100")
    terminal("train acrobot --algorithm dqn --out agent --steps 50 --overwrite")
    assert repr(bc.Agent.load("agent")) == "Agent('dqn', 'acrobot', steps=50)"
