import subprocess
import sys
from pathlib import Path

import pytest
from polars.testing import assert_frame_equal

import biconjugate as bc
from biconjugate.experiments.comparison import comparison_study
from biconjugate.experiments.sweep import Sweep

EXAMPLE = Path(__file__).parents[2] / "examples" / "sweep.toml"


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "biconjugate", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split()[-1] for line in done.stderr.splitlines()}
    assert "compare" in done.stdout and "typer" in imported
    assert not imported & {"numpy", "numba", "polars", "pydantic", "matplotlib"}


def test_a_sweep_from_dry_run_to_report(command):
    Path("sweep.toml").write_text(
        'environments = ["walk-tabular"]\nsteps = 200\nseeds = 4\n'
        '[algorithms."[bold]mine[/]"]\nalgorithm = "tdrc"\nstepsize = [0.1, 0.2]\n'
    )
    assert command("run sweep.toml --out out --dry-run")[1].startswith("8 runs, 8 to do: about")
    assert not Path("out").exists()
    assert "Ran 4 runs" in command("run sweep.toml --out out --shard 1/2")[1]
    status = command("status out")[1]
    assert "[bold]mine[/]" in status and "4 of 8 runs are done" in status
    assert "Ran 4 runs" in command("run sweep.toml --out out")[1]
    assert "Nothing to do" in command("run sweep.toml --out out")[1]
    bc.run({"environments": "cartpole", "algorithms": "qrc", "steps": 200, "seeds": 2}, "out")
    code, printed, _ = command("report out")
    assert code == 0 and "[bold]mine[/]" in printed and "cartpole" in printed
    assert Path("out/report.html").is_file()


def test_compare_tunes_each_algorithm_and_reports_on_fresh_seeds(command):
    code, printed, _ = command("compare cartpole --preset thesis --seeds 3 --steps 500")
    assert code == 0 and "thesis preset" in printed
    assert Path("results/cartpole/report.html").is_file()
    runs = bc.load_results("results/cartpole").runs
    search, fresh = runs.filter(stage="selection"), runs.filter(stage="evaluation")
    assert search.filter(label="qrc")["stepsize"].n_unique() == 6
    assert search.filter(label="dqn").select("stepsize", "target_refresh", "loss").n_unique() == 36
    assert fresh.select("label", "seed").rows() == [
        (a, s) for a in ("dqn", "qrc") for s in range(3)
    ]
    assert not set(search["seed"]) & set(fresh["seed"])
    again = bc.compare("cartpole", out="again", seeds=3, steps=500, preset="thesis", workers=1)
    assert_frame_equal(again.runs, runs, check_exact=True)


def test_compare_serves_prediction_problems():
    study = comparison_study("baird", None, 10, None, {"stepsize": 0.01})
    assert study["algorithms"] == {a: {"stepsize": 0.01} for a in ("tdrc", "tdc", "gtd2", "td")}


def test_a_script_without_a_main_guard_sweeps_its_own_environment(tmp_path):
    (tmp_path / "script.py").write_text("""
import os, gymnasium as gym, biconjugate as bc
print("started")

class Coin(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)
    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}
    def step(self, action):
        print("noise")
        return 0, float(os.getpid() != parent), True, False, {}

parent = os.getpid()
gym.register("Coin-v0", Coin)
study = {"environments": [Coin(), "Coin-v0"], "algorithms": "qrc", "steps": 50, "seeds": 2}
print(bc.run(study, "out", workers=1).runs["auc"].to_list())
""")
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout.splitlines() == ["started", "[1.0, 1.0, 1.0, 1.0]"], done.stderr


def test_list_names_both_families(command):
    printed = command("list")[1]
    assert all(name in printed for name in ("qrc-huber", "tdrc", "acrobot", "baird", "stepsize"))


def test_the_example_study_is_valid(tmp_path):
    assert [len(variant.configs) for variant in Sweep(EXAMPLE, tmp_path).variants] == [
        *(4, 4, 12, 12, 2, 2)
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("compare mountian-car", "mountain-car"),
        ("compare cartpole --steps 1.5", "must be a whole number"),
        ("compare cartpole --steps many", "--steps"),
        ("compare cartpole --algorithms qrc,dqm", "Did you mean 'dqn'?"),
        ("compare cartpole --algorithms [/bold]", "'[/bold]'"),
        ("compare cartpole --preset theses", "thesis"),
        ("compare cartpole --seeds 0", "seeds = 0"),
        ("compare cartpole --seeds many", "'--seeds'"),
        ("compare cartpole --set stepsize=-1", "stepsize = -1"),
        ("compare cartpole --set stepsise=1", "Did you mean 'stepsize'?"),
        ("compare cartpole --set stepsize", "NAME=VALUE"),
        ("compare cartpole --algorithms qrc,tdrc", "cartpole"),
        ("run none.toml --out out", "There is no file none.toml"),
        ("status none", "There is no folder none"),
        ("report .", "holds no results"),
        ("runn", "Did you mean 'run'?"),
    ],
)
def test_bad_input_is_one_line_and_no_work(command, line, message):
    code, printed, errors = command(line)
    assert code and not printed and not list(Path().iterdir())
    assert message in errors and errors.count("\n") == 1
