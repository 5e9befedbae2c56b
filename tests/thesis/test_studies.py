"""Every study, far below its quick size, and the machinery that runs them."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import biconjugate as bc
from biconjugate.experiments.plan import resolve_variants
from biconjugate.experiments.study_file import read_study
from biconjugate.thesis import chapter3, chapter4, chapter5, chapter6_control, chapter6_prediction
from biconjugate.thesis.catalogue import FIGURES
from biconjugate.thesis.figures import Canvas, by_auc, entry, scores, searched
from biconjugate.thesis.jobs import SCALES, Blocks, Lab, Study
from biconjugate.thesis.reproduction import reproduce


def tiny(job):
    if isinstance(job, Blocks):
        return replace(job, draws=100, size=50)

    def shrink(table):
        small = {key: shrink(v) if isinstance(v, dict) else v for key, v in table.items()}
        limits = {"steps": 200, "seeds": 2}
        small |= {key: min(small[key], limit) for key, limit in limits.items() if key in small}
        return small | ({"stepsize": small["stepsize"][:2]} if "stepsize" in small else {})

    return replace(job, parts=list(map(shrink, job.parts)), then=job.then and shrink(job.then))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Return a function from a declaration to its data, which figures share."""
    lab = Lab(tmp_path_factory.mktemp("thesis"), workers=1)
    return cache(lambda declare: tiny(declare("quick")).run(lab))


def test_the_catalogue_is_the_thesis():
    counts = {3: 2, 4: 6, 5: 10, 6: 10}
    ids = [f"{chapter}.{n}" for chapter, count in counts.items() for n in range(1, count + 1)]
    assert list(FIGURES) == [*ids, "table-6.1"]


@pytest.mark.parametrize("id", FIGURES)
def test_every_figure_draws_and_states_its_claims(id, data, monkeypatch):
    monkeypatch.setattr(chapter6_prediction, "DRAWS", 2)
    figure, canvas = FIGURES[id], Canvas()
    with np.errstate(invalid="ignore", divide="ignore"):
        claims = figure.analyse(canvas, *map(data, figure.jobs))
    assert canvas.axes and all(ax.has_data() for ax in canvas.axes)
    assert claims and len({claim.statement for claim in claims}) == len(claims)
    for claim in claims:
        assert claim.measures
        for measure in claim.measures:
            assert np.isfinite(measure.value.estimate)
            assert np.isfinite([measure.above, measure.below]).any()
    if figure.jobs and id != "3.2":
        assert {claim.verdict for claim in claims} == {"inconclusive at this scale"}


def settings_tried(study):
    variants = [v for part in study.parts for v in resolve_variants(read_study(part))]
    return {variant.label: len(variant.configs) for variant in variants}


@pytest.mark.parametrize("scale", SCALES[1:])
def test_the_larger_studies_are_valid(scale):
    for declare in {declare for figure in FIGURES.values() for declare in figure.jobs}:
        if isinstance(study := declare(scale), Study):
            assert min(settings_tried(study).values()) > 1


def test_the_full_scale_has_the_thesis_counts():
    found = settings_tried(chapter6_control.five_environments("full"))
    assert found == {"qrc-huber": 6, "qrc": 6, "dqn": 120, "sbeed-mellowmax": 360}
    assert chapter5.long_runs("full").then == {"steps": 1_500_000, "seeds": 200}
    assert chapter3.random_walks("standard").draws == 1_000_000


def test_figure_4_4_has_the_published_bars(tmp_path):
    finding, image = reproduce(FIGURES["4.4"], "quick", Lab(tmp_path, workers=1))
    bars = finding.claims[0].measures
    assert len(bars) == 20 and all(bar.reading != "contradicts" for bar in bars)
    assert all(abs(bar.value.estimate - 1) < 0.05 for bar in bars if "baird" not in bar.name)
    assert image.startswith(b"\x89PNG")


def test_a_follow_up_runs_each_winner_and_shards_add_up(tmp_path):
    search = {
        "environments": ["walk-tabular", "boyan"],
        "algorithms": {"td": {"stepsize": [1e-4, 0.1, 0.5]}},
        "steps": 1000,
        "seeds": 2,
        "selection": {"seeds": 4},
    }
    study = Study("store", [search], then={"steps": 50, "seeds": 3})
    for shard in ["0/2", "1/2"] * 2:
        assert study.run(Lab(tmp_path / "parts", shard=shard)) is None
    assert study.core_seconds(Lab(tmp_path / "parts")) == 0
    parts, whole = study.run(Lab(tmp_path / "parts")), study.run(Lab(tmp_path / "whole"))
    for name, stepsize in ("walk-tabular", 0.1), ("boyan", 0.5):
        assert entry(whole[name], "td").setting["stepsize"] == stepsize
        assert (whole[name].steps, len(scores(whole[name], "td"))) == (50, 3)
        assert np.array_equal(scores(parts[name], "td"), scores(whole[name], "td"))


def test_shared_runs_are_costed_once(tmp_path):
    lab, study = Lab(tmp_path), tiny(chapter4.beta_sweep("quick"))
    study = replace(study, parts=[study.parts[0] | {"environments": ["baird"], "steps": 100}])
    assert study.core_seconds(lab) > 0
    assert study.core_seconds(lab) == 0


def test_scores_are_those_of_the_stored_runs(data):
    task = data(chapter5.tuned_apart)["cartpole"]
    runs = task.results.runs.filter(label="qrc")
    fresh, search = runs.filter(stage="evaluation"), runs.filter(stage="selection")
    assert scores(task, "qrc").tolist() == fresh["final"].to_list()
    assert scores(by_auc({"": task})[""], "qrc").tolist() == fresh["auc"].to_list()
    by_seed = search.sort("seed", "stepsize")["final"].to_numpy().reshape(2, 2)
    assert np.array_equal(searched(task, "qrc", "stepsize"), by_seed)


def test_blocks_resume_and_replace_a_damaged_file(tmp_path):
    solved = []

    def solve(seed, draws):
        solved.append(seed)
        return {"total": np.array([seed + draws])}

    blocks = Blocks("sums", solve, draws=40, size=10)
    assert blocks.run(Lab(tmp_path, 1, "1/2")) is None
    (tmp_path / "runs" / "sums" / "10-3.safetensors").write_bytes(b"cut short")
    assert blocks.run(Lab(tmp_path, 1))["total"] == 46
    assert solved == [1, 3, 0, 2, 3]


def test_a_draw_of_figure_3_2_matches_the_plain_solver():
    target, behaviour = np.random.default_rng(5).dirichlet([1, 1], (2, 1, 19))[:, 0]
    problem = bc.exact.problems.nineteen_state_walk(None, target, behaviour)
    value_error = problem.objective(error="value", weighting="target")
    errors = [
        value_error(problem.objective(dual=dual, weighting=weighting).minimiser())
        for dual in ("features", "all")
        for weighting in ("behaviour", "target", "emphatic")
    ]
    excess = np.array(errors) - value_error(value_error.minimiser())
    found = chapter3.solve_walks(5, 1)["normalised"][1, 1]
    np.testing.assert_allclose(found, excess / excess.max(), atol=1e-6)
