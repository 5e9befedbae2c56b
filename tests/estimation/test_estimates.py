import itertools
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from known_logs import Process, drifting_log
from numpy.testing import assert_allclose, assert_array_equal

import biconjugate as bc
from biconjugate.estimation import fixed_point, network

PROCESS = Process.random()
FIXTURES = Path(__file__).parent / "fixtures"


def log_of(*rows, columns="episode state reward terminated"):
    return pl.DataFrame(rows, schema=columns.split(), orient="row")


def holds(result, truth):
    return result.low <= truth <= result.high


def test_a_chain_has_its_hand_calculated_values():
    log = log_of((1, "a", 1.0, False), (1, "b", 2.0, True), (2, "b", 4.0, True))
    result = bc.estimate(log, "state", discount=0.5)
    assert_allclose(result.values, [1 + 0.5 * 3, 3, 3])
    assert result.value == pytest.approx((2.5 + 3) / 2)
    assert result.importance_sampling.estimate == pytest.approx((2 + 4) / 2)


def test_a_cutoff_is_not_an_ending():
    log = log_of(*[(episode, "a", 1.0, False) for episode in range(3) for _ in range(5)])
    result = bc.estimate(log, "state", discount=0.9)
    assert [result.value, result.low, result.high] == pytest.approx([10] * 3)
    assert result.importance_sampling.estimate == pytest.approx(10)
    assert not result.disagrees


def test_endings_at_the_time_limit_go_with_the_cut_off_rows():
    # Half of all steps terminate, so the value is 2. Keeping the ending at step 2 would give 5/3.
    ends = [[True], [True], [False, True], [False, False]]
    log = log_of(*[(episode, "a", 1.0, end) for episode, each in enumerate(ends) for end in each])
    result = bc.estimate(log, "state", discount=1)
    assert result.value == pytest.approx(2)
    assert result.diagnostics.rows_not_fitted == 2


def test_final_observations_give_every_transition_and_none_across_episodes():
    rows = [(1, "c", 7.0, True, None), (2, "a", 0.0, False, "b")] + [(2, "b", 1.0, False, "b")] * 2
    log = log_of(*rows, columns="episode state reward terminated next_state")
    result = bc.estimate(log, "state", discount=0.9)
    assert_allclose(result.values, [7, 9, 10, 10])
    assert result.diagnostics.rows_not_fitted == 0


@pytest.mark.parametrize("discount", [0, 0.9, 1])
@pytest.mark.parametrize("limit", [2, np.arange(60_000) % 4 + 1], ids=["common", "varied"])
def test_cutoffs_leave_no_bias(limit, discount):
    process = Process.random(ending=0.4)
    result = bc.estimate(process.log(0, 60_000, limit), "state", discount=discount)
    truth = process.value(discount)
    assert result.value == pytest.approx(truth, rel=0.025)
    assert result.importance_sampling.estimate == pytest.approx(truth, rel=0.025)


@pytest.mark.parametrize("options", [{"on_policy": True}, {"limit": 4}], ids=["on", "off-cut"])
def test_intervals_cover_the_truth(options):
    truth = PROCESS.value(0.9, "on_policy" in options)
    logs = (PROCESS.log(seed, 60, **options) for seed in range(200))
    covered = [holds(bc.estimate(log, "state", discount=0.9), truth) for log in logs]
    assert 0.9 <= np.mean(covered) <= 0.98


def test_the_interval_is_the_jackknife_of_whole_episodes():
    from scipy.stats import t

    log = PROCESS.log(0, 15)
    others = [log.filter(pl.col("episode") != episode) for episode in range(15)]
    values = [bc.estimate(each, "state", discount=0.9).value for each in others]
    result = bc.estimate(log, "state", discount=0.9)
    assert result.high - result.value == pytest.approx(
        t.ppf(0.975, 14) * np.sqrt(14) * np.std(values)
    )


def test_the_solution_is_where_tdrc_comes_to_rest():
    log = PROCESS.log(0, 40, with_next=True)
    model = bc.estimate(log, "state", discount=0.9).model
    x, x_next = model.encode(log), model.encode({"state": log["next_state"].fill_null("s0")})
    learner = bc.Predictor("tdrc", x.shape[1], discount=0.9)
    ratio = (log["target_prob"] / log["behaviour_prob"]).to_numpy()
    signals = log["reward"].to_numpy(), x_next, log["terminated"].to_numpy()
    for stepsize in (1e-2, 1e-3, 1e-4):
        learner.stepsize = stepsize
        learner.fit(x, *signals, ratio=ratio, passes=2000, shuffle=True)
    assert_allclose(learner.predict(x), model.predict(log), atol=0.02)
    assert_allclose(model.predictor().predict(x), model.predict(log))


def test_the_cross_check_matches_a_padded_matrix():
    log = PROCESS.log(3, 200).with_columns(
        target_prob=pl.when(pl.int_range(pl.len()) % 17 == 0).then(0).otherwise("target_prob")
    )
    shape, where = (200, log["step"].max() + 1), (log["episode"].to_numpy(), log["step"].to_numpy())
    ratios, rewards = np.ones(shape), np.zeros(shape)
    ratios[where], rewards[where] = log["target_prob"] / log["behaviour_prob"], log["reward"]

    def sampled(counts):
        weights = counts[:, None] * ratios.cumprod(axis=1)
        return (weights * rewards).sum(0) / weights.sum(0) @ 0.9 ** np.arange(shape[1])

    from scipy.stats import t

    result = bc.estimate(log, "state", discount=0.9)
    check = result.importance_sampling
    assert check.estimate == pytest.approx(sampled(np.ones(200)))
    pulls = [(sampled(1 + 1e-6 * unit) - check.estimate) / 1e-6 for unit in np.eye(200)]
    reach = t.ppf(0.975, result.diagnostics.effective_episodes - 1) * np.linalg.norm(pulls)
    assert check.high - check.estimate == pytest.approx(reach * np.sqrt(200 / 199), rel=1e-4)


@given(st.integers(0, 1000), st.floats(-1e6, 1e6), st.floats(1e-3, 1e6))
def test_order_units_and_redundant_features_change_nothing(seed, shift, scale):
    log = drifting_log(seed, 20, 6, features=2)[0]
    log = log.with_columns(step=pl.int_range(pl.len()).over("episode"))
    plain = bc.estimate(log, "x0,x1", discount=0.9)
    order = np.random.default_rng(seed).permutation(len(log))
    other = log[order].with_columns(
        x0=pl.col("x0") * scale + shift, twin=2 * pl.col("x1"), fixed=0.1, only=pl.lit("a")
    )
    result = bc.estimate(other, "x0,x1,twin,fixed,only", discount=0.9)
    assert (result.low, result.high) == pytest.approx((plain.low, plain.high), rel=1e-4, abs=1e-4)
    assert_allclose(result.values, plain.values[order], atol=1e-4)


def test_many_categories_are_solved_by_iteration_to_the_same_answer(monkeypatch):
    log = Process.random(states=80).log(0, 1000, limit=8)
    monkeypatch.setattr(fixed_point.FixedPoint, "affordable_groups", 20)
    direct = bc.estimate(log, "state", discount=0.99)
    monkeypatch.setattr(fixed_point, "MOST_DIRECT", 10)
    iterated = bc.estimate(log, "state", discount=0.99)
    assert (iterated.low, iterated.high) == pytest.approx((direct.low, direct.high))
    assert holds(direct, Process.random(states=80).value(0.99))
    monkeypatch.setattr(fixed_point, "_TOLERANCE", 1e-30)
    monkeypatch.setattr(fixed_point, "_MOST_RESTARTS", 2)
    with pytest.raises(bc.NoAnswerError, match="has not converged"):
        bc.estimate(log, "state", discount=0.99)


@pytest.fixture(scope="module")
def warped():
    log, truth = drifting_log(0, 2000, 10, features=1)
    return log.with_columns(y=pl.col("x0").sinh().sinh().clip(-30, 30)), truth


def test_features_that_do_not_fit_are_caught_by_the_cross_check(warped):
    result = bc.estimate(warped[0], "y", discount=0.9)
    assert not holds(result, warped[1])
    assert result.disagrees and "The two estimates disagree" in str(result)


@pytest.mark.parametrize("options", [{"tiles": 16}, {"hidden": [32, 32]}], ids=str)
def test_tiles_and_networks_fit_what_a_line_cannot(warped, options, tmp_path):
    log, truth = warped
    result = bc.estimate(log, "y", discount=0.9, **options)
    assert holds(result, truth) and result.high - result.low < 0.8 and not result.disagrees
    result.model.save(tmp_path / "model")
    assert_allclose(bc.ValueModel.load(tmp_path / "model").predict(log), result.values, atol=1e-5)


def test_a_network_that_is_still_learning_gives_no_number(warped, monkeypatch):
    monkeypatch.setattr(network, "_MOST_ROUNDS", 3)
    with pytest.raises(bc.NoAnswerError, match="has not converged"):
        bc.estimate(warped[0], "y", discount=0.9, hidden=[32, 32])


def test_discount_one_needs_a_way_to_an_ending():
    loop = [(1, "a", 1.0, False)] * 4
    with pytest.raises(bc.InputError, match="Use a discount below 1"):
        bc.estimate(log_of(*loop), "state", discount=1)
    with pytest.raises(bc.NoAnswerError, match="no way to an ending"):
        bc.estimate(log_of(*loop, (2, "b", 1.0, True)), "state", discount=1)


@pytest.mark.parametrize("discount", [2 / 3, 0.7])
def test_a_fixed_point_that_is_missing_or_absurd_is_refused(discount):
    # The target goes 0 → 1.5 and 1 → 3, so the slope's equation is singular at a discount of 2/3.
    rows = [(e, e % 2, e % 2, False, 1.5 + 1.5 * (e % 2)) for e in range(200)]
    log = log_of(*rows, columns="episode x reward terminated next_x")
    with pytest.raises(bc.NoAnswerError, match=r"(?i)features"):
        bc.estimate(log, "x", discount=discount)


@pytest.mark.parametrize("features", ["state", "is_b"])
def test_a_state_that_the_target_never_leaves_is_not_guessed(features):
    def log(visits):
        rows = [(e, "a", 1.0, e >= visits, 1.0, 1.0) for e in range(100)]
        rows += [(e, "b", 5.0, True, 0.5, 0.0) for e in range(visits)]
        table = log_of(*rows, columns="episode state reward terminated behaviour_prob target_prob")
        return table.with_columns(is_b=pl.col("state") == "b")

    with pytest.raises(bc.NoAnswerError, match="chance of 45%"):
        bc.estimate(log(50), features, discount=0.9)
    result = bc.estimate(log(2), features, discount=0.9)
    assert result.diagnostics.unknown_states == pytest.approx(0.9 * 0.02)
    assert "is a guess" in " ".join(result.concerns)


def test_actions_that_the_behaviour_never_takes_show_in_the_coverage():
    log = PROCESS.log(0, 500).with_columns(pl.col("target_prob") * 0.7)
    result = bc.estimate(log, "state", discount=0.9)
    assert result.diagnostics.coverage == pytest.approx(0.7, abs=0.03)
    assert "actions that the log lacks" in " ".join(result.concerns)


def test_one_episode_is_resampled_in_stretches_or_gets_no_bounds():
    endless = Process.random(ending=0)
    log = endless.log(0, 1, limit=3000)
    result = bc.estimate(log, "state", discount=0.9)
    assert holds(result, endless.values(0.9)[int(log["state"][0][1])])
    assert result.high - result.low < 2 and "stretches" in str(result)
    short = json.loads(bc.estimate(log.head(100), "state", discount=0.9).to_json())
    assert short["low"] is None and short["high"] is None


def test_a_target_may_be_a_function_of_the_state():
    log = PROCESS.log(0, 200)
    expected = bc.estimate(log, "state", discount=0.9).value
    for shape in (list, lambda chances: dict(enumerate(chances))):
        options = {"target": lambda state, shape=shape: shape(PROCESS.target[int(state[1])])}
        result = bc.estimate(log.drop("target_prob"), "state", discount=0.9, **options)
        assert result.value == pytest.approx(expected)
    numbered = log.with_columns(pl.col("state").str.slice(1).cast(int))
    options = {"target": PROCESS.target.__getitem__, "categorical": "state"}
    assert bc.estimate(numbered, "state", discount=0.9, **options).value == pytest.approx(expected)
    always = bc.estimate(log.with_columns(target_prob=pl.col("action") == 1), "state", discount=0.9)
    assert bc.estimate(log, "state", discount=0.9, target=lambda _: 1).value == always.value
    for answer, words in [(0.3, "return an action"), ([0.5, 0.6], "sum to 1"), ([1.0], "0 to 0")]:
        with pytest.raises(bc.InputError, match=words):
            bc.estimate(log, "state", discount=0.9, target=lambda _, answer=answer: answer)


def test_a_saved_model_still_opens_and_refuses_new_categories():
    model = bc.ValueModel.load(FIXTURES / "value-model-1.safetensors")
    pairs = list(itertools.product([0.0, 2.0], ["red", "blue"]))
    rows = pl.DataFrame(pairs, schema=["X", "colour"], orient="row")
    assert_array_equal(model.predict(rows).round(6), [1, 0, 7, 6])  # 3x, and 1 more for red.
    with pytest.raises(bc.InputError, match=r"Row 1 .* 'green' was not in the log"):
        model.predict({"x": [1, 1], "colour": ["red", "green"]})
