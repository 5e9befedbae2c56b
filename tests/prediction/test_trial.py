from pathlib import Path

import cloudpickle
import numpy as np
import pytest
from finite_problems import REFERENCES, Unwatched, random_problem, run_trial
from numpy.testing import assert_allclose, assert_array_equal

import biconjugate as bc
from biconjugate.prediction import trial

EXAMPLE = Path(__file__).parents[2] / "examples" / "own_problem.py"


@pytest.mark.parametrize(
    "row", REFERENCES["runs"], ids=lambda row: "{problem}-{algorithm}-{optimizer}".format(**row)
)
def test_the_authors_learning_results(row):
    settings = {name: row[name] for name in ("optimizer", "eta", "beta") if row[name] is not None}
    names = (row["algorithm"].lower(), row["problem"].replace("_", "-"))
    auc = run_trial(*names, row["steps"], range(100), stepsize=row["alpha"], **settings).auc
    error = np.hypot(row["auc"]["se"], auc.std(ddof=1) / 10)
    assert abs(auc.mean() - row["auc"]["mean"]) < 4 * error


def test_td_diverges_on_baird_and_tdrc_does_not():
    td, tdrc = (
        run_trial(name, "baird", 50_000, range(5), stepsize=0.01) for name in ("td", "tdrc")
    )
    assert list(td.status) == ["diverged"] * 5 and np.isnan([td.auc, td.final]).all()
    assert np.isfinite(td.curves["performance"][:, 0]).all()
    assert np.isnan(td.curves["performance"][:, -1]).all()
    assert list(tdrc.status) == ["ok"] * 5 and (tdrc.final < 8.22 / 100).all()


@pytest.mark.parametrize("algorithm", sorted(trial.ALGORITHMS.keys() - {"tdc-abs", "tdrc-abs"}))
def test_algorithms_learn_the_walk(algorithm):
    # sign(h) moves w at full speed however small the error, so w must be slower than h.
    pace = {"stepsize": 1e-4, "eta": 20} if algorithm == "gtd2-abs" else {"stepsize": 0.002}
    outcome = run_trial(algorithm, "walk-tabular", 500_000, [0], **pace)
    assert outcome.final[0] < outcome.curves["performance"][0, 0] / 4


def test_the_absolute_correction_can_settle_away_from_the_solution():
    # With one looping state, δ − γ sign(h) is also zero at |δ| = γ, and that is where it rests.
    problem = bc.exact.Problem(bc.exact.RewardProcess([[1]], [1], 0.5), [1])
    assert_allclose(run_trial("tdc-abs", problem, 10_000, [0]).final, 0.5)
    assert_allclose(run_trial("tdc", problem, 10_000, [0], stepsize=0.1).final, 0, atol=1e-9)


@pytest.mark.parametrize("name", trial.ENVIRONMENTS)
def test_each_metric_starts_at_its_objective(name):
    problem = bc.exact.load(name)
    for metric, choices, power in (
        ("rmspbe", {"dual": "features"}, 0.5),
        ("rmsbe", {}, 0.5),
        ("rmsve", {"error": "value"}, 0.5),
        ("msve", {"error": "value"}, 1),
    ):
        expected = problem.objective(**choices)(problem.initial_weights) ** power
        measured = run_trial("td", name, 1, [0], stepsize=1e-300, metric=metric).auc[0]
        assert_allclose(measured, expected, atol=1e-12)


def test_errors_are_taken_after_updates_1_11_21():
    # One state that pays 1 and ends: after n updates of a half, the error is 2⁻ⁿ.
    problem = bc.exact.Problem(bc.exact.RewardProcess([[0]], [1], 1), [1])
    outcome = run_trial("td", problem, 35, [0], stepsize=0.5)
    errors = 0.5 ** np.array([1, 11, 21, 31])
    assert outcome.curve_steps.tolist() == [1, 11, 21, 31]
    assert_allclose(outcome.curves["performance"][0], errors)
    assert_allclose([outcome.auc[0], outcome.final[0]], [errors.mean(), errors[-1]])
    diagnostics = run_trial("tdc", problem, 1, [0], stepsize=0.5, eta=0.5, diagnostics=True).curves
    assert [diagnostics[name][0, 0] for name in ("h", "h_norm", "weight_norm")] == [0.25, 0.25, 0.5]


def test_a_random_problem_is_simulated_as_its_model_says():
    outcome = run_trial("tdrc", random_problem(5), 2_000_000, [0], stepsize=1e-4)
    assert outcome.final[0] < outcome.curves["performance"][0, 0] / 10


def test_rewards_scale():
    plain, scaled = (run_trial("tdrc", "boyan", 500, [0], reward_scale=scale) for scale in (1, 8))
    assert_allclose(scaled.auc, 8 * plain.auc)


@pytest.mark.parametrize("name", ["walk-dependent", "small-chain"])
def test_a_run_depends_on_its_seed_alone(name, monkeypatch):
    settings = {"optimizer": "adam", "trace_decay": 0.5, "emphatic": True}
    alone = run_trial("tdrc", name, 999, [7], **settings)
    monkeypatch.setattr(trial, "_WORK_PER_CALL", 500)
    monitor = Unwatched()
    sent = cloudpickle.loads(cloudpickle.dumps(trial.resolve("tdrc", name, 999, settings)))
    among = sent.run([3, 7, 9], monitor)
    assert among.auc[1] == alone.auc[0] != among.auc[0]
    assert_array_equal(among.curves["performance"][1], alone.curves["performance"][0])
    assert monitor.steps == 3 * 999


def test_the_thesis_preset_chooses_the_optimizer():
    def optimizer(problem, **settings):
        return trial.resolve("td", problem, 1, {"preset": "thesis", **settings}).settings[
            "optimizer"
        ]

    assert [optimizer("baird"), optimizer("outlier")] == ["adagrad", "sgd"]
    assert optimizer("baird", optimizer="adam") == "adam"


def test_a_users_file_is_known_by_its_numbers(tmp_path):
    copy = tmp_path / "mine.py"

    def resolved(text):
        copy.write_text(text)
        return trial.resolve("tdrc", f"{copy}:machine", 20_000, {})

    text = EXAMPLE.read_text()
    first = resolved(text)
    assert first.environment == "mine.py:machine"
    assert resolved(text + "# A comment.\n").code_digest == first.code_digest
    assert resolved(text.replace("0.95", "0.9")).code_digest != first.code_digest
    outcome = first.run([0], Unwatched())
    assert outcome.final[0] < outcome.curves["performance"][0, 0] / 5


def test_a_users_function_of_the_seed_gives_each_run_its_problem(tmp_path):
    (tmp_path / "drawn.py").write_text(
        "import biconjugate as bc\n"
        "def make(seed: OnlyForTheTypeChecker):\n"
        "    return bc.exact.Problem(bc.exact.RewardProcess([[0]], [seed], 1), [1])\n"
    )
    outcome = run_trial("td", f"{tmp_path}/drawn.py:make", 1, [2, 6], stepsize=0.5)
    assert_allclose(outcome.auc, [1, 3])


@pytest.mark.parametrize(
    ("algorithm", "environment", "settings", "message"),
    [
        ("tdcr", "baird", {}, "Unknown prediction algorithm"),
        ("td", "cartpole", {}, "Unknown prediction problem"),
        ("td", "baird", {"beta": 1}, "td does not use the setting 'beta'"),
        ("tdrc", "baird", {"threshold": 1}, "does not use"),
        ("tdrc", "baird", {"stepsize": -1}, "stepsize = -1"),
        ("tdrc", "baird", {"metric": "mse"}, "metric"),
        ("tdrc", f"{EXAMPLE}:np", {}, "must be a bc.exact.Problem"),
    ],
)
def test_bad_input_is_named(algorithm, environment, settings, message):
    with pytest.raises(bc.InputError, match=message):
        trial.resolve(algorithm, environment, 100, settings)
