import numpy as np
import pytest
from finite_problems import SEEDS, random_problem, run_trial
from hypothesis import example, given
from numpy.testing import assert_allclose

import biconjugate as bc
from biconjugate.exact import load, stability, tdrc_guarantee

BAIRD = load("baird")


def test_tdrc_on_baird_is_stable_only_for_some_beta():
    edges = [0.022178, 0.23925, 14.5215]
    verdicts = [
        stability(BAIRD, "tdrc", beta=edge * side).stable
        for edge in edges
        for side in (0.999, 1.001)
    ]
    assert verdicts == [True, False, False, True, True, False]
    guarantee = tdrc_guarantee(BAIRD)
    assert_allclose([guarantee.beta_below, guarantee.eta_above], [0.0052, 0.80465], atol=5e-5)
    assert not guarantee.covers(eta=1, beta=1)


def test_verdicts_on_baird():
    names = ["td", "vtrace", "etd", "gtd2", "tdc", "tdrc"]
    assert [name for name in names if not stability(BAIRD, name).stable] == ["td", "vtrace"]
    assert stability(BAIRD, "td").largest_stepsize == 0


def off_policy_problem(seed):
    """A target that seeks out the largest features, which the behaviour seldom meets."""
    random = np.random.default_rng(seed)
    x = np.column_stack([np.sort(random.uniform(0.3, 2, 4)), random.normal(size=4) / 2])
    mdp = bc.exact.MDP(np.stack([np.eye(4)] * 4), random.normal(size=(4, 4)) / 10, 0.95)
    target, behaviour = random.dirichlet([1, 1, 1, 8], 4), random.dirichlet([8, 4, 4, 4], 4)
    return bc.exact.Problem(mdp, x, target=target, behaviour=behaviour)


@given(SEEDS)
@example(0)
def test_settings_that_theorem_2_covers_are_stable(seed):
    for problem in (off_policy_problem(seed), random_problem(seed, concentration=0.2)):
        guarantee = tdrc_guarantee(problem)
        for share in (0.01, 0.99):
            beta, eta = share * min(guarantee.beta_below, 10), guarantee.eta_above + 1 - share
            assert guarantee.covers(eta, beta)
            assert stability(problem, "tdrc", eta=eta, beta=beta).stable


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [("td", {}), ("vtrace", {}), ("htd", {}), ("gtd2", {}), ("tdrc", {"beta": 8})],
)
def test_the_verdict_agrees_with_simulation(algorithm, settings):
    verdicts = []
    for seed in range(30):
        problem = off_policy_problem(seed)
        mean = stability(problem, algorithm, **settings)
        if abs(mean.growth_rate) < 0.02:  # Too slow to show in a short run.
            continue
        steps = int(20 / (0.002 * abs(mean.growth_rate)))
        outcome = run_trial(algorithm, problem, steps, [0], stepsize=0.002, **settings)
        assert (outcome.final[0] < 1) == mean.stable
        verdicts.append(mean.stable)
    assert sum(verdicts) >= 3
    assert algorithm not in ("td", "tdrc") or verdicts.count(False) >= 3


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        ("vtrace", {}),
        ("htd", {"eta": 2}),
        ("gtd2", {"eta": 0.5}),
        ("etd", {"trace_decay": 0.3}),
        ("tdrc", {"trace_decay": 0.6, "beta": 0.1}),
        ("tdrc", {"emphatic": True, "beta": 0.1}),
    ],
)
def test_small_steps_follow_the_mean_path(algorithm, settings):
    problem = load("walk-dependent")
    mean, steps, stepsize = stability(problem, algorithm, **settings), 500_001, 1e-5
    affine = np.vstack(
        [np.column_stack([mean.matrix, mean.offset]), np.zeros(len(mean.offset) + 1)]
    )
    path = np.linalg.matrix_power(np.eye(len(affine)) + stepsize * affine, steps)[:3, -1]
    outcome = run_trial(
        algorithm, problem, steps, range(4), stepsize=stepsize, diagnostics=True, **settings
    )
    assert outcome.curve_steps[-1] > 0.998 * steps
    assert_allclose(outcome.curves["weight_norm"][:, -1].mean(), np.linalg.norm(path), rtol=0.01)


def test_what_has_no_linear_mean_is_refused():
    with pytest.raises(bc.InputError, match="not linear"):
        stability(BAIRD, "tdrc-huber")
    with pytest.raises(bc.InputError, match="'beta'"):
        stability(BAIRD, "tdc", beta=1)
