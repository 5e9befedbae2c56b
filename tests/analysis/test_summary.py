import numpy as np
import pytest
import scipy.stats
from made_up_results import runs, stored
from rich.console import Console

from biconjugate import InputError
from biconjugate.analysis.comparison import compare
from biconjugate.analysis.summary import settings_table, summarise
from biconjugate.analysis.terminal import print_summary

nan = np.nan


def printed(results):
    console = Console(width=80, color_system=None)
    with console.capture() as capture:
        print_summary(results, console)
    return capture.get()


def test_a_row_holds_the_statistics_of_its_runs(tmp_path):
    scores = np.arange(30.0) ** 2
    results = stored(tmp_path, runs("qrc", scores, preset="thesis"))
    row = summarise(results).row(0, named=True)
    expected = tuple(scipy.stats.ttest_1samp(scores, 0).confidence_interval())
    assert (row["mean_low"], row["mean_high"]) == pytest.approx(expected)
    assert settings_table(compare(results)[0])["mean_low", "mean_high"].row(0) == pytest.approx(
        expected
    )
    assert (row["tolerance_low"], row["tolerance_high"]) == (0, 841)
    assert row["tolerance_confidence"] == pytest.approx(0.816, abs=1e-3)
    assert (row["preset"], row["seeds"]) == ("thesis", "untuned")


def test_lost_runs_are_counted_and_rank_last(tmp_path):
    settings = (
        runs("dqn", [9, 9, nan]),
        runs("qc", [9, nan, nan], error="boom"),
        runs("qrc", [1, 2, 3]),
    )
    table = summarise(stored(tmp_path, *settings))
    assert table["label", "runs", "diverged", "failed", "mean"].rows() == [
        ("qrc", 3, 0, 0, 2),
        ("dqn", 3, 1, 0, -np.inf),
        ("qc", 3, 0, 2, -np.inf),
    ]


def test_the_best_setting_is_neither_a_diverging_nor_a_barely_run_one(tmp_path):
    results = stored(
        tmp_path,
        runs("qrc", [1, 2, 3, 4], stepsize=0.1),
        runs("qrc", [2, 3, 4, 5], stepsize=0.2),
        runs("qrc", [90, 90, 90, nan], stepsize=0.4),
        runs("qrc", [99], stepsize=0.8),
    )
    assert summarise(results)["chosen", "seeds"].row(0) == ("stepsize 0.2", "reused")
    assert "on the seeds that chose it" in printed(results)


def test_a_two_stage_study_reports_only_the_fresh_seeds(tmp_path):
    results = stored(
        tmp_path,
        runs("qrc", [50, 50], stepsize=0.1, stage="selection", first_seed=100, preset="thesis"),
        runs("qrc", [90, 90], stepsize=0.2, stage="selection", first_seed=100, preset="thesis"),
        runs("qrc", [1, 2, 3], stepsize=0.2, stage="evaluation", preset="thesis"),
    )
    assert summarise(results)["runs", "mean", "settings_tried"].row(0) == (3, 2, 2)
    text = printed(results)
    assert "Preset: thesis." in text and "fresh" in text and "the largest stepsize tried" in text


def test_runs_of_different_lengths_are_not_compared(tmp_path):
    results = stored(tmp_path, runs("qrc", [1], steps=100), runs("dqn", [2], steps=200))
    assert [[entry.label for entry in task.entries] for task in compare(results)] == [
        ["qrc"],
        ["dqn"],
    ]


def test_the_terminal_keeps_labels_as_text_and_numbers_whole(tmp_path):
    label = "[/red]\x1b[2J " + "long " * 12
    scores = -1000 + np.arange(50) * 16.4
    text = printed(stored(tmp_path, runs(label, scores, algorithm="qrc"), runs("dqn", [nan] * 50)))
    assert "[/red]" in text and "\x1b" not in text
    assert "-598.2 [-666.1, -530.3]" in text and "[-1000, -196.4]" in text and "50/50" in text
    assert max(map(len, text.splitlines())) <= 80


def test_no_runs_is_a_clear_error(tmp_path):
    with pytest.raises(InputError, match="no finished runs"):
        summarise(stored(tmp_path, runs("qrc", [1])).filter(label="dqn"))
