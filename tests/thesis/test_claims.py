import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from biconjugate.stats import Interval
from biconjugate.thesis import claims
from biconjugate.thesis.claims import Claim, Measure
from biconjugate.thesis.findings import Finding

INF = math.inf
FOR, AGAINST, OPEN = (
    Measure(name, Interval((low + high) / 2, low, high, 0.95), above=0)
    for name, low, high in [("for", 1, 2), ("against", -2, -1), ("open", -1, 1)]
)


@pytest.mark.parametrize(
    ("low", "high", "needs", "reading"),
    [
        (1.1, 1.9, {"above": 1, "below": 2}, "supports"),
        (0.9, 1.9, {"above": 1, "below": 2}, "open"),
        (0, 3, {"above": 1, "below": 2}, "open"),
        (2.1, 3, {"above": 1, "below": 2}, "contradicts"),
        (0, 0, {"above": 0}, "contradicts"),  # A tie is no advantage.
        (INF, INF, {"above": 3}, "supports"),
        (INF, INF, {"below": 3}, "contradicts"),
        (-INF, INF, {"below": 3}, "open"),
        (math.nan, math.nan, {"below": 3}, "open"),
    ],
)
def test_a_number_counts_only_if_its_whole_interval_does(low, high, needs, reading):
    assert Measure("", Interval(low, low, high, 0.95), **needs).reading == reading


@pytest.mark.parametrize(
    ("measures", "of_all", "of_most"),
    [
        ([FOR, FOR], "reproduced", "reproduced"),
        ([FOR, FOR, OPEN], "inconclusive at this scale", "reproduced"),
        ([FOR, FOR, AGAINST], "not reproduced", "reproduced"),
        ([FOR, OPEN, AGAINST], "not reproduced", "inconclusive at this scale"),
        ([FOR, FOR, AGAINST, AGAINST], "not reproduced", "not reproduced"),
    ],
)
def test_verdicts(measures, of_all, of_most):
    assert Claim("", "", measures).verdict == of_all
    assert Claim("", "", measures, mostly=True).verdict == of_most


def test_short_runs_and_few_seeds_settle_nothing():
    claim = Claim("", "", [FOR])
    assert Finding("quick", "", True, [claim]).verdict(claim) == "inconclusive at this scale"
    ones = np.ones(4)
    for value in claims.difference(ones, -ones), claims.ratio(ones, ones), claims.median(ones):
        assert Measure("", value, above=0).reading == "open"


def test_the_interval_of_a_ratio_covers_the_truth():
    shared, first, second = np.random.default_rng(0).exponential(size=(3, 1000, 200))
    found = list(map(claims.ratio, 2 * shared + first, shared + second, strict=True))
    assert 0.93 < np.mean([value.low < 1.5 < value.high for value in found]) < 0.97


def test_a_lost_run_makes_a_ratio_of_errors_infinite():
    assert claims.ratio(np.r_[np.ones(9), np.nan], np.ones(10)).low == INF


@given(st.lists(st.floats(allow_nan=False), min_size=3, max_size=3), st.booleans())
def test_a_finding_survives_its_table(tmp_path_factory, numbers, mostly):
    low, estimate, high = sorted(numbers)
    measure = Measure('τ = 1, "a"', Interval(estimate, low, high, 0.95), below=1)
    stated = [Claim("B, first.", "x ÷ y", [measure, FOR], mostly), Claim("A.", "z", [OPEN])]
    finding, path = (
        Finding("full", "3 seeds", False, stated),
        tmp_path_factory.mktemp("t") / "a.csv",
    )
    finding.save(path)
    assert Finding.load(path) == finding
