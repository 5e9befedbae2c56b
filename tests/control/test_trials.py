"""Control runs inside sweeps."""

from pathlib import Path

import gymnasium
import numpy as np
import pytest
from probes import SMALL, Scripted

import biconjugate as bc
from biconjugate.control import trial as trials


class Monitor:
    def __init__(self, folder=None, stop_after=None):
        self.folder, self.stop_after, self.reports = folder, stop_after, []

    def advance(self, steps):
        self.reports.append(steps)
        if self.stop_after is not None and sum(self.reports) > self.stop_after:
            raise TimeoutError

    def checkpoint_path(self, seed):
        return self.folder and self.folder / f"{seed}.safetensors"


def sweep(environments, out, seeds=2, steps=300, workers=1, **settings):
    study = {"environments": environments, "steps": steps, "seeds": seeds}
    study["algorithms"] = {"qrc": SMALL | settings}
    return bc.run(study, out, workers=workers, progress=False).runs


def test_auc_and_final_by_hand():
    class Growing(Scripted):  # Episodes of 10, 20, 30, … steps, each step paying 1.
        length = 0

        def reset(self, **options):
            self.length += 10
            self.script = lambda t, _: (0, 1, t == self.length, False)
            return super().reset(**options)

    monitor = Monitor()
    outcome = trials.resolve("qrc", Growing(None), 120, SMALL).run([0], monitor)
    # The fifth episode is played out, and its return of 50 is credited to steps 101 to 120.
    assert outcome.auc[0] == pytest.approx((10**2 + 20**2 + 30**2 + 40**2 + 20 * 50) / 120)
    assert outcome.final[0] == pytest.approx((10 * 40 + 20 * 50) / 30)
    assert outcome.curve_steps.tolist() == [40, 80, 120]
    assert outcome.curves["performance"][0].tolist() == [20, 35, 45]
    assert sum(monitor.reports) == 120


@pytest.mark.parametrize("algorithm", trials.ALGORITHMS)
def test_a_run_forgets_the_seed_before_it(algorithm):
    settings = {"preset": "thesis", "standardise": True, "value_scale": 1, "diagnostics": True}
    trial = trials.resolve(algorithm, "cartpole", 400, settings)
    alone, second = trial.run([7], Monitor()), trial.run([3, 7], Monitor())
    for name, curve in alone.curves.items():
        np.testing.assert_array_equal(curve[0], second.curves[name][1])
    assert not np.array_equal(*second.curves["max_value"], equal_nan=True)


def test_a_seed_does_not_depend_on_its_company(tmp_path):
    def auc(name, **options):
        return sweep(["cartpole"], tmp_path / name, steps=1000, **options).filter(seed=7)["auc"][0]

    assert auc("alone", seeds=[7]) == auc("one", seeds=100) == auc("two", seeds=100, workers=2)
    agent = bc.Agent("qrc", "cartpole", seed=7, **SMALL).learn(1000)
    end = int(agent.episode_ends[-1])
    found = sweep(["cartpole"], tmp_path / "short", seeds=[7], steps=end)["auc"][0]
    assert found == pytest.approx(np.sum(agent.episode_returns**2) / end)


def test_ids_objects_and_factories_agree_on_processes(tmp_path):
    def made():
        return gymnasium.make("CartPole-v1")

    wrapped = gymnasium.wrappers.RecordEpisodeStatistics(made())
    runs = sweep(["CartPole-v1", wrapped, made], tmp_path, workers=2)
    assert runs["status"].to_list() == ["ok"] * 6 and runs["environment"].n_unique() == 3
    assert runs.select("seed", "auc").n_unique() == runs["auc"].n_unique() == 2


def test_compare_takes_a_factory(tmp_path):
    options = {"seeds": 2, "steps": 100, "workers": 1, "progress": False, "preset": "thesis"}
    runs = bc.compare(lambda: gymnasium.make("Blackjack-v1"), out=tmp_path, **options).runs
    chosen = runs.filter(stage="evaluation", status="ok", environment="Blackjack-v1")
    assert sorted(chosen["algorithm"]) == ["dqn", "dqn", "qrc", "qrc"]


def test_two_environments_of_one_name_are_not_mixed(tmp_path):
    lakes = [gymnasium.make("FrozenLake-v1", is_slippery=slips) for slips in (True, False)]
    with pytest.raises(bc.InputError, match="both called FrozenLake-v1"):
        sweep(lakes, tmp_path)


def test_failed_and_diverged_runs_are_marked_and_the_rest_go_on(tmp_path):
    def brittle():
        return Scripted(lambda t, _: (0, 1 / (17 - t), False, False))

    def poisoned():
        return Scripted(lambda t, _: (0, np.nan if t == 17 else 0, False, False))

    runs = sweep([brittle, poisoned, "cartpole"], tmp_path, optimizer="sgd", stepsize=[1e-3, 1e9])
    calm, wild = runs.filter(stepsize=1e-3), runs.filter(stepsize=1e9, environment="cartpole")
    assert wild["status"].to_list() == ["diverged"] * 2
    for name, status, words in [
        ("brittle", "failed", "ZeroDivisionError"),
        ("poisoned", "failed", "reward is nan, which is not finite in float32, at step 17"),
        ("cartpole", "ok", ""),
    ]:
        rows = calm.filter(environment=name)
        assert rows["status"].to_list() == [status] * 2
        assert all(words in (error or "") for error in rows["error"])
    assert "Traceback" in calm.filter(environment="brittle")["error"][0]


@pytest.mark.parametrize("diagnostics", [False, True])
@pytest.mark.parametrize("env", ["cartpole", "CartPole-v1"])
def test_a_checkpoint_resumes_to_the_same_bits(env, diagnostics, tmp_path, monkeypatch):
    settings = SMALL | {"diagnostics": diagnostics, "epsilon": 1.0}
    trial = trials.resolve("qrc", env, 2000, settings)
    unbroken = trial.run([5], Monitor())
    monkeypatch.setattr(trials, "CHECKPOINT_SECONDS", 0.0)
    monkeypatch.setattr("biconjugate.control.run.LOG_SIZE", 30)  # Short slices.
    with pytest.raises(TimeoutError):
        trial.run([5], Monitor(tmp_path, stop_after=1000))
    resumed = trial.run([5], monitor := Monitor(tmp_path))
    assert monitor.reports[0] > 500 and sum(monitor.reports) == 2000
    for name, curve in unbroken.curves.items():
        np.testing.assert_array_equal(resumed.curves[name], curve)
    Path(tmp_path / "5.safetensors").write_bytes(b"cut short")
    assert trial.run([5], Monitor(tmp_path)).auc == unbroken.auc
