import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from fake_trials import CALLS, score, seeds_run, study
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import biconjugate as bc

pytestmark = pytest.mark.usefixtures("fake")


def test_every_grid_point_and_seed_gets_its_own_result():
    bc.run(study(environments=["peak-1", "peak-2"]), "out")
    runs = bc.load_results("out").runs
    assert len(runs) == runs["run_id"].n_unique() == 2 * 3 * 5
    assert runs["config_id"].n_unique() == 6
    for run in runs.iter_rows(named=True):
        assert run["auc"] == score(run["environment"], run["stepsize"], run["seed"])
        assert (run["label"], run["stage"], run["status"]) == (run["algorithm"], "sweep", "ok")


def test_repeating_does_nothing_and_writes_nothing():
    first = bc.run(study(), "out")
    files, _ = sorted(Path("out").iterdir()), seeds_run()
    assert_frame_equal(bc.run(study(), "out").runs, first.runs)
    assert seeds_run() == []
    assert sorted(Path("out").iterdir()) == files


def test_more_seeds_and_a_wider_grid_reuse_what_exists():
    bc.run(study(seeds=2, algorithms={"left": {"stepsize": [1.0]}}), "out")
    seeds_run()
    wider = study(seeds=3, algorithms={"left": {"stepsize": [1, 2]}})
    assert_frame_equal(bc.run(wider, "out").runs, bc.load_results("out").runs)
    assert seeds_run() == [(1.0, 2), (2.0, 0), (2.0, 1), (2.0, 2)]


def test_run_returns_its_own_study_and_the_folder_keeps_all():
    bc.run(study(), "out")
    assert len(bc.run(study(steps=200, seeds=[9]), "out").runs) == 3
    assert len(bc.load_results("out").runs) == 18


@settings(max_examples=10, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(shards=st.integers(1, 5), seeds=st.lists(st.integers(0, 2**63 - 1), min_size=1, max_size=4))
def test_shards_split_evenly_and_merge_into_the_whole(tmp_path_factory, shards, seeds):
    folder, sweep = tmp_path_factory.mktemp("shards"), study(seeds=seeds)
    whole = bc.run(sweep, folder / "whole")
    sizes = []
    for index in range(shards):
        sizes.append(len(bc.run(sweep, folder / str(index), shard=f"{index}/{shards}").runs))
        shutil.copytree(folder / str(index), folder / "merged", dirs_exist_ok=True)
    assert sum(sizes) == len(whole.runs) and max(sizes) - min(sizes) <= 1
    merged = bc.load_results(folder / "merged")
    assert_frame_equal(merged.runs, whole.runs, check_exact=True)
    assert_frame_equal(merged.curves, whole.curves, check_exact=True)


def test_overlapping_folders_merge_with_each_run_once():
    bc.run(study(seeds=[0, 1, 2]), "a")
    bc.run(study(seeds=[2, 3, 4]), "b")
    shutil.copytree("b", "a", dirs_exist_ok=True)
    assert_frame_equal(bc.load_results("a").runs, bc.run(study(), "whole").runs)


def test_relabelling_reuses_runs_and_the_newest_label_holds():
    def labelled(label):
        return study(algorithms={label: {"algorithm": "left"}})

    for label in "old", "new", "old":
        bc.run(labelled(label), "out")
        assert bc.load_results("out").runs["label"].to_list() == [label] * 5
    assert len(seeds_run()) == 5


def test_variants_that_overlap_share_runs_and_both_keep_them():
    variants = {"left": {"stepsize": [1, 2, 2]}, "fixed": {"algorithm": "left", "stepsize": 2}}
    results = bc.run(study(algorithms=variants), "out")
    assert results.runs["label"].to_list() == ["fixed"] * 5 + ["left"] * 10
    assert len(seeds_run()) == 10
    assert len(results.curves) == 15 * 4


def test_results_of_edited_code_are_kept_apart(monkeypatch):
    for digest in "aaaaaaaa", "bbbbbbbb":
        monkeypatch.setenv("FAKE_CODE", digest)
        assert set(bc.run(study(), "out").runs["environment"]) == {"peak-1"}
        assert len(seeds_run()) == 15
    environments = bc.load_results("out").runs["environment"].to_list()
    assert environments == ["peak-1"] * 15 + ["peak-1 (earlier code aaaaaa)"] * 15


@pytest.mark.parametrize(("environment", "worst"), [("peak-1", -np.inf), ("error-1", np.inf)])
def test_lost_runs_score_worst(environment, worst):
    runs = bc.run(study(environments=[environment], diverge_on=1, fail_on=2), "out").runs
    lost = runs.filter(pl.col("status") != "ok")
    assert set(lost["auc"]) == set(lost["final"]) == {worst}
    assert set(runs.sort("auc", descending=worst < 0).tail(6)["seed"]) == {1, 2}
    assert set(runs.filter(pl.col("error").is_not_null())["seed"]) == {2}


def test_failed_runs_are_tried_again_and_diverged_ones_are_not():
    sweep = study(algorithms=["left"], diverge_on=1, fail_on=2)
    bc.run(sweep, "out")
    seeds_run()
    Path("mended").touch()
    assert bc.run(sweep, "out").runs["status"].to_list() == ["ok", "diverged", "ok", "ok", "ok"]
    assert seeds_run() == [(1.0, 2)]


def test_cheap_runs_go_in_large_batches():
    bc.run(study(seeds=3000), "out")
    assert len(CALLS) < 100


def test_status_counts_what_is_missing():
    bc.run(study(algorithms=["left"], seeds=10, diverge_on=2, fail_on=4), "out", shard="0/2")
    assert bc.status("out").rows() == [("peak-1", "left", "sweep", 10, 3, 1, 1, 5)]


def test_a_dry_run_counts_and_writes_nothing():
    bc.run(study(seeds=2, seconds=0.02), "out")
    files = sorted(Path("out").rglob("*"))
    estimate = bc.dry_run(study(seconds=0.02), "out", workers=3)
    assert (estimate.runs, estimate.missing) == (15, 9)
    assert estimate.core_seconds >= 9 * 0.02 * 0.9  # The runs sleep for at least this long.
    assert estimate.seconds == estimate.core_seconds / 3
    assert sorted(Path("out").rglob("*")) == files


def test_checkpoints_are_deleted_once_their_runs_are_stored():
    bc.run(study(seconds=0.01), "out")
    assert list(Path("out/checkpoints").iterdir()) == []


def test_runs_that_cannot_fit_in_memory_are_refused_before_any_work():
    with pytest.raises(bc.InputError, match="GB of free memory"):
        bc.run(study(gigabytes=1e6), "out")
    assert not Path("out").exists()


def test_a_crashing_process_costs_only_the_run_to_blame():
    sweep = study(environments=["python-1"], algorithms=["left"], seeds=12, crash_on=7)
    results = bc.run(sweep, "out", workers=1)
    assert seeds_run() == []  # Nothing ran in this process.
    failed = results.runs.filter(status="failed")
    assert failed.select("seed", "error").rows() == [
        (7, "The worker process died with exit code 9.")
    ]
    _, values = results.curve_matrix(results.runs["run_id"])
    assert np.isnan(values).all(axis=1).tolist() == [seed == 7 for seed in range(12)]
    assert len(results.curves) == 11 * 4
