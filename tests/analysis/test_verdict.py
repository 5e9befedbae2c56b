from dataclasses import replace

import numpy as np
import pytest
from coverage_simulation import SHAPES
from made_up_results import runs, stored

from biconjugate.analysis.comparison import compare
from biconjugate.analysis.verdict import judge

nan = np.nan
NOISE = np.random.default_rng(0).normal(size=(3, 40))


def verdict_on(folder, higher_is_better=True, **scores):
    settings = [runs(name, s, higher_is_better=higher_is_better) for name, s in scores.items()]
    return judge(compare(stored(folder, *settings))[0])


@pytest.mark.parametrize(("higher_is_better", "winner"), [(True, "dqn"), (False, "qrc")])
def test_the_data_name_the_winner(tmp_path, higher_is_better, winner):
    verdict = verdict_on(tmp_path, higher_is_better, qrc=NOISE[0], dqn=NOISE[1] + 3)
    assert verdict.winner == winner
    assert verdict.headline.startswith(f"{winner} did better than")


@pytest.mark.parametrize(
    ("qrc", "dqn"),
    [(NOISE[0], NOISE[1]), ([500] * 10, [500] * 10), ([9], [1]), ([9, 9, 9], [1, 1, 1])],
)
def test_no_clear_difference(tmp_path, qrc, dqn):
    verdict = verdict_on(tmp_path, qrc=qrc, dqn=dqn)
    assert verdict.winner is None
    assert verdict.headline.startswith("No clear difference")
    assert "nan" not in " ".join(verdict.details)


def test_a_winner_must_beat_everyone(tmp_path):
    verdict = verdict_on(tmp_path, qrc=NOISE[0] + 0.01, qc=NOISE[0], dqn=NOISE[2] - 3)
    assert verdict.winner is None
    assert verdict.headline == "No clear difference between qrc and qc. qrc did better than dqn."


def test_good_survivors_do_not_make_a_winner(tmp_path):
    verdict = verdict_on(tmp_path, qrc=NOISE[0], dqn=np.r_[NOISE[1, :20] + 50, [nan] * 20])
    assert verdict.winner == "qrc"
    assert "20 of 40 with dqn" in verdict.details[-1]


@pytest.mark.parametrize(("bad", "merit"), [(nan, "lost runs less often"), (-999, "better mean")])
def test_usually_better_but_sometimes_far_worse_is_called_mixed(tmp_path, bad, merit):
    verdict = verdict_on(tmp_path, qrc=NOISE[0], dqn=np.r_[NOISE[1, :37] + 9, [bad] * 3])
    assert verdict.winner is None
    assert "a typical run of dqn did better" in verdict.headline and merit in verdict.headline


def test_runs_lost_at_other_settings_are_mentioned(tmp_path):
    results = stored(tmp_path, runs("td", [1, 2], stepsize=0.1), runs("td", [9, nan], stepsize=0.2))
    assert "all settings tried: 1 of 4 with td" in judge(compare(results)[0]).details[-1]


def test_one_lost_run_decides_nothing(tmp_path):
    assert verdict_on(tmp_path, qrc=NOISE[0], dqn=np.r_[NOISE[0, 1:], nan]).winner is None


def test_errors_too_large_to_square_still_lose(tmp_path):
    scores = {"tdrc": np.exp(NOISE[0]), "td": 1e250 * np.exp(20 * NOISE[1])}
    assert verdict_on(tmp_path, higher_is_better=False, **scores).winner == "tdrc"


def test_nothing_to_compare(tmp_path):
    assert "Only qrc" in verdict_on(tmp_path / "a", qrc=NOISE[0]).headline
    assert "Every run" in verdict_on(tmp_path / "b", qrc=[nan] * 9, dqn=[nan] * 9).headline


@pytest.mark.parametrize("seeds", [5, 30])
@pytest.mark.parametrize("losses", [0, 0.2])
@pytest.mark.parametrize("shape", SHAPES.values())
def test_equal_algorithms_rarely_get_a_winner(tmp_path, shape, losses, seeds):
    (task,) = compare(stored(tmp_path, runs("qrc", [0]), runs("dqn", [0])))
    random, winners = np.random.default_rng(1), 0
    for _ in range(400):
        scores = np.where(random.random((2, seeds)) < losses, nan, shape(random, (2, seeds)))
        ordered = sorted(scores, key=lambda row: (np.isnan(row).sum(), -np.nansum(row)))
        entries = [replace(e, scores=s) for e, s in zip(task.entries, ordered, strict=True)]
        winners += judge(replace(task, entries=entries)).winner is not None
    assert winners <= 0.05 * 400
