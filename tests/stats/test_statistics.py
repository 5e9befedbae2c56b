import itertools

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from pytest import approx

from biconjugate import InputError, stats

nan, inf = np.nan, np.inf
A = np.random.default_rng(0).lognormal(size=23)
B = np.random.default_rng(1).normal(size=23)
SINGLE = [
    stats.mean_interval,
    stats.bootstrap_interval,
    stats.tolerance_interval,
    stats.quantile_interval,
]
scores_with_losses = st.lists(st.just(nan) | st.integers(-5, 5).map(float), min_size=2, max_size=60)


def bounds(interval):
    return interval.low, interval.high


def test_t_intervals_equal_scipys():
    pairs = [
        (stats.mean_interval(A), scipy.stats.ttest_1samp(A, 0)),
        (stats.difference(A, B[:9]), scipy.stats.ttest_ind(A, B[:9], equal_var=False)),
        (stats.difference(A, B, paired=True), scipy.stats.ttest_rel(A, B)),
    ]
    for ours, theirs in pairs:
        assert bounds(ours) == approx(tuple(theirs.confidence_interval()))


def test_percentile_bootstrap_is_close_to_scipys():
    theirs = scipy.stats.bootstrap([A], np.mean, method="percentile", rng=0).confidence_interval
    assert bounds(stats.bootstrap_interval(A)) == approx(tuple(theirs), abs=0.02)


def test_bootstrap_t_reaches_further_into_the_long_tail():
    interval = stats.mean_interval(A, method="bootstrap-t")
    assert interval.high - interval.estimate > 1.1 * (interval.estimate - interval.low)


def test_iqm_is_the_trimmed_mean():
    assert stats.iqm(A) == approx(scipy.stats.trim_mean(A, 0.25))
    assert stats.iqm([nan, 1, 2, 9]) == 1.5
    assert stats.iqm([nan, 1, 2, 9], higher_is_better=False) == 5.5


def test_strata_are_resampled_apart():
    scores = np.tile([0.0, 10.0, 50.0], (8, 1))
    assert bounds(stats.stratified_bootstrap_interval(scores, "mean")) == (20, 20)
    named = dict(zip("abc", scores.T, strict=True))
    assert bounds(stats.stratified_bootstrap_interval(named, "mean")) == (20, 20)


@pytest.mark.parametrize("seeds", [2, 30, 45, 46])
def test_tolerance_interval_states_the_confidence_of_the_whole_range(seeds):
    interval = stats.tolerance_interval(np.arange(seeds))
    assert bounds(interval) == (0, seeds - 1)
    assert interval.confidence == approx(1 - seeds * 0.9 ** (seeds - 1) + (seeds - 1) * 0.9**seeds)
    assert (interval.confidence >= 0.95) == (seeds >= 46)


def test_tolerance_interval_is_the_narrowest_that_keeps_its_promise():
    interval = stats.tolerance_interval(np.arange(200))
    gaps = interval.high - interval.low
    assert interval.confidence == approx(scipy.stats.beta.sf(0.9, gaps, 201 - gaps))
    assert interval.confidence >= 0.95 > scipy.stats.beta.sf(0.9, gaps - 2, 203 - gaps)


def test_quantile_interval_equals_scipys():
    theirs = scipy.stats.quantile_test(A, p=0.3).confidence_interval()
    assert bounds(stats.quantile_interval(A, 0.3)) == tuple(theirs)
    assert stats.quantile_interval(A, 0.3).estimate == approx(np.quantile(A, 0.3))


def test_failure_rate_is_exact():
    assert stats.failure_rate([500] * 10).high == approx(1 - 0.05**0.1)  # 25.9%
    rate = stats.failure_rate([nan, 1, 5, 6, 7], threshold=2)
    assert rate.estimate == 0.4
    assert scipy.stats.binom.cdf(2, 5, rate.high) == approx(0.05)
    assert stats.failure_rate([True, True, False, False, False]) == rate
    assert stats.failure_rate([nan, 9, 5, 6, 7], 8, higher_is_better=False) == rate
    assert stats.failure_rate([nan, inf]).high == 1


@pytest.mark.parametrize("statistic", SINGLE)
def test_constant_data_give_a_point(statistic):
    assert bounds(statistic([500] * 10)) == (500, 500)


@pytest.mark.parametrize("method", ["t", "bootstrap-t"])
def test_constant_and_huge_data_keep_finite_bounds(method):
    assert bounds(stats.difference([3] * 5, [1] * 7, method=method)) == (2, 2)
    huge = stats.mean_interval(1e300 * A, method=method)
    assert huge.high == approx(1e300 * stats.mean_interval(A, method=method).high)


def test_one_seed_promises_nothing():
    assert bounds(stats.mean_interval([3])) == bounds(stats.bootstrap_interval([3])) == (-inf, inf)
    assert bounds(stats.difference([3], [1, 2])) == (-inf, inf)
    assert stats.tolerance_interval([3]).confidence == stats.quantile_interval([3]).confidence == 0


@pytest.mark.parametrize("statistic", SINGLE)
@given(scores=scores_with_losses, index=st.integers(0, 59))
def test_losing_a_run_never_helps(statistic, scores, index):
    worse = np.array(scores)
    worse[index % len(scores)] = nan
    before, after = statistic(scores), statistic(worse)
    assert after.estimate <= before.estimate and after.low <= before.low
    mirrored = statistic(-worse, higher_is_better=False)
    assert (mirrored.estimate, mirrored.high) == approx((-after.estimate, -after.low))


def test_masked_runs_are_lost_and_the_input_is_left_alone():
    scores = np.ma.array([1.0, 2.0, 3.0], mask=[0, 0, 1])
    assert stats.failure_rate(scores).estimate == approx(1 / 3)
    assert scores.data[2] == 3


def test_lost_runs_leave_a_difference_unbounded():
    assert stats.difference([nan, 9], [1, 2]) == stats.Interval(-inf, -inf, inf, 0.95)


@pytest.mark.parametrize(
    "statistic", [stats.mean_interval, stats.tolerance_interval, stats.quantile_interval]
)
def test_curves_are_summarised_point_by_point(statistic):
    curves = np.column_stack([A, B, np.r_[nan, B[1:]]])
    assert statistic(curves).low == approx([statistic(point).low for point in curves.T])


@given(scores_with_losses, scores_with_losses)
def test_probability_of_improvement_counts_every_pair(first, second):
    a, b = (np.nan_to_num(runs, nan=-99) for runs in (first, second))
    interval = stats.probability_of_improvement(first, second)
    assert interval.estimate == approx(np.mean(np.sign(a[:, None] - b) + 1) / 2)
    assert 0 <= interval.low <= interval.estimate <= interval.high <= 1


def test_condorcet_winner_beats_the_borda_winner():
    # The first candidate wins each duel 3 to 2, though the second has more points, 7 to 6.
    assert stats.black_vote([[3, 2, 1]] * 3 + [[1, 3, 2]] * 2) == 0


def test_borda_settles_a_cycle():
    # 0 beats 1, 1 beats 2 and 2 beats 0. The points are 6, 8 and 7.
    ballots = np.array([[3, 2, 1]] * 2 + [[1, 3, 2]] * 3 + [[2, 1, 3]] * 2)
    assert stats.black_vote(ballots) == stats.black_vote(-ballots, higher_is_better=False) == 1


@given(
    arrays(float, array_shapes(min_dims=2, max_dims=2), elements=st.sampled_from([nan, 0, 1, 2]))
)
def test_vote_equals_the_table_of_all_duels(scores):
    ranks = scipy.stats.rankdata(np.nan_to_num(scores, nan=-1), axis=1)
    margins = np.sign(ranks[:, :, None] - ranks[:, None, :]).sum(axis=0)
    condorcet = np.flatnonzero((margins > 0).sum(axis=1) == len(margins) - 1)
    assert stats.black_vote(scores) == next(itertools.chain(condorcet, [ranks.sum(0).argmax()]))


def test_profile_by_hand_ignores_each_environments_scale():
    scores = {"a": {"x": [3, 4], "y": [nan, 3e9]}, "b": {"x": [1, 2], "y": [1e9, 2e9]}}
    assert stats.profile_scores(scores)["a"]["x"] == approx([5 / 8, 7 / 8])
    assert stats.profile_scores(scores)["a"]["y"] == approx([1 / 8, 7 / 8])
    profile = stats.performance_profile(scores)
    assert (profile["a"].estimate, profile["b"].estimate) == approx((5 / 8, 3 / 8))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: stats.mean_interval([]), "not empty"),
        (lambda: stats.iqm(["high", "low"]), "numbers"),
        (lambda: stats.tolerance_interval(A, confidence=95), "confidence = 95"),
        (lambda: stats.tolerance_interval(A, coverage=nan), "coverage = nan"),
        (lambda: stats.difference(A, B[:5], paired=True), "23 and 5"),
        (lambda: stats.difference(A, B, method="bootstrap"), "bootstrap-t"),
        (lambda: stats.bootstrap_interval(A, "meen"), "Did you mean 'mean'"),
        (lambda: stats.bootstrap_interval(A, resamples=10**9), "resamples"),
        (lambda: stats.black_vote(A), r"shape \(23,\)"),
        (lambda: stats.performance_profile({"a": {"x": A}, "b": {"y": B}}), "same environments"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(InputError, match=cause):
        call()
