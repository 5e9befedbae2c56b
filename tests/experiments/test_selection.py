import shutil

import pytest
from fake_trials import seeds_run, study
from polars.testing import assert_frame_equal

import biconjugate as bc
from biconjugate.experiments.sweep import Sweep

pytestmark = pytest.mark.usefixtures("fake")


def two_stage(stepsizes=(1, 2, 3), **changes):
    algorithms = {"left": {"stepsize": list(stepsizes)}}
    return study(**{"algorithms": algorithms, "selection": {"seeds": 3}} | changes)


def winners(results):
    fresh = results.runs.filter(stage="evaluation")
    return fresh.select("environment", "stepsize").unique(maintain_order=True).rows()


def test_each_environment_evaluates_its_winner_on_fresh_seeds():
    results = bc.run(two_stage(environments=["error-3", "peak-2"]), "out")
    assert winners(results) == [("error-3", 3), ("peak-2", 2)]
    fresh, choosing = (results.runs.filter(stage=s) for s in ("evaluation", "selection"))
    assert (len(fresh), len(choosing), len(results.runs)) == (10, 18, 28)
    assert set(fresh["seed"]) == set(range(5))
    assert not set(fresh["seed"]) & set(choosing["seed"])


def test_the_vote_follows_the_majority_and_not_the_mean():
    # Stepsize 50 has the best mean over these environments; 2 beats each rival in most.
    environments = ["peak-1", "peak-2", "peak-1000"]
    selection = {"seeds": 2, "across_environments": True}
    results = bc.run(two_stage((1, 2, 50), environments=environments, selection=selection), "out")
    assert winners(results) == [(name, 2) for name in sorted(environments)]


def test_a_setting_that_loses_a_run_does_not_win():
    algorithms = {"left": {"diverge_on": [10, 11]}}
    sweep = two_stage(environments=["peak-9"], algorithms=algorithms, selection={"seeds": [10, 12]})
    assert set(bc.run(sweep, "out").runs.filter(stage="evaluation")["diverge_on"]) == {11}


def test_one_setting_needs_no_search():
    assert set(bc.run(two_stage([2]), "out").runs["stage"]) == {"evaluation"}


def test_a_new_winner_displaces_the_old_one():
    bc.run(two_stage((2, 3)), "a")
    bc.run(two_stage((1, 4)), "b")
    shutil.copytree("b", "a", dirs_exist_ok=True)
    assert winners(bc.load_results("a")) == [("peak-1", 1)]
    seeds_run()
    bc.run(two_stage((2, 3)), "a")
    assert winners(bc.load_results("a")) == [("peak-1", 2)]
    assert seeds_run() == []


@pytest.mark.parametrize("label", ["left", "renamed"])
def test_a_study_started_meanwhile_does_not_relabel_a_sweeps_own_results(label):
    sweep = Sweep(two_stage((2, 3)), "out")
    sweep.run()
    alone = sweep.results().runs
    bc.run(two_stage(algorithms={label: {"algorithm": "left", "stepsize": [1, 2]}}), "out")
    assert_frame_equal(sweep.results().runs, alone)


def test_shards_choose_only_on_the_whole_search(caplog):
    sweep = two_stage()
    assert winners(bc.run(sweep, "out", shard="0/2")) == []
    assert "run every shard again" in caplog.text
    assert bc.status("out").select("stage", "planned", "missing").rows() == [
        ("selection", 9, 4),
        ("evaluation", 5, 5),
    ]
    assert bc.dry_run(sweep, "out").missing == 9
    for shard in "1/2", "0/2":
        bc.run(sweep, "out", shard=shard)
    assert_frame_equal(bc.load_results("out").runs, bc.run(sweep, "whole").runs)
    assert bc.status("out")["missing"].sum() == 0


def test_a_vote_needs_one_grid():
    algorithms = {"left": {"stepsize": [1, 2], "environments": {"peak-2": {"stepsize": [3, 4]}}}}
    selection = {"seeds": 1, "across_environments": True}
    sweep = study(environments=["peak-1", "peak-2"], algorithms=algorithms, selection=selection)
    with pytest.raises(bc.InputError, match="differs between peak-1 and peak-2"):
        bc.run(sweep, "out")


def test_a_winner_keeps_earlier_fresh_seeds_but_not_those_of_an_earlier_search():
    bc.run(two_stage(seeds=[0], selection={"seeds": [10, 11]}), "out")
    bc.run(two_stage(seeds=[1], selection={"seeds": [10]}), "out")
    runs = bc.load_results("out").runs.filter(stepsize=1)
    assert dict(runs.select("seed", "stage").rows()) == {
        0: "evaluation",
        1: "evaluation",
        10: "selection",
        11: "sweep",
    }
