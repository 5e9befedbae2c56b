"""The numbers of docs/thesis-corrections.md."""

import numpy as np
import pytest
import scipy
from numpy.testing import assert_allclose

import biconjugate as bc
from biconjugate import exact

H = np.linspace(-20, 20, 400_001)


def test_the_conjugates_of_the_square_and_huber_functions():
    assert np.max(3 * H - H**2) == pytest.approx(3**2 / 4)
    assert np.max(2 * 3 * H - H**2) == pytest.approx(3**2)
    clipped = H.clip(-1, 1)
    assert np.max(2 * 3 * clipped - clipped**2) == pytest.approx(2 * 3 - 1)  # Section 6.1's p(3).
    assert np.max(3 * clipped - clipped**2 / 2) == pytest.approx((2 * 3 - 1) / 2)


def test_the_two_forms_of_gtd2_agree_only_in_the_mean():
    problem = exact.load("walk-dependent")
    table, ratios = problem.experience, problem.ratios
    features = np.vstack([problem.features, np.zeros(3)])
    now, then = features[table.state], table.discount[:, None] * features[table.next_state]
    both, next_only = ratios[:, None] * (now - then), now - ratios[:, None] * then
    assert not np.allclose(both, next_only)
    assert_allclose([table.mean(column) for column in (both - next_only).T], 0, atol=1e-12)


def tdrc_matrix(a, c, eta, beta):
    return np.block([[-eta * (c + beta * np.eye(len(a))), -eta * a], [a.T - c, -a]])


def test_theorem_2_needs_the_negative_eigenvalue_nearest_zero():
    random, cases, unstable_under_the_lowest = np.random.default_rng(0), 0, 0
    while cases < 500:
        a, root = random.normal(size=(2, 4, 4))
        c, h = root @ root.T, (a + a.T) / 2
        spectrum = np.linalg.eigvals(np.linalg.solve(h, a @ a.T)).real
        if not spectrum.min() < 0 < spectrum.max():
            continue
        cases += 1
        eta = -1.01 * scipy.linalg.eigvalsh(h, c)[0]
        nearest, lowest = (
            np.linalg.eigvals(tdrc_matrix(a, c, eta, -0.99 * bound)).real.max()
            for bound in (spectrum[spectrum < 0].max(), spectrum.min())
        )
        assert nearest < 0
        unstable_under_the_lowest += lowest > 0
    assert unstable_under_the_lowest == 321


def test_baird_is_outside_theorem_2():
    baird = exact.load("baird")
    assert np.linalg.matrix_rank(baird.features) == 7
    assert exact.tdrc_guarantee(baird).beta_below == pytest.approx(0.0052, abs=5e-5)
    stable = {0.022: True, 0.023: False, 0.239: False, 0.24: True, 1: True, 14.5: True, 14.6: False}
    assert {beta: exact.stability(baird, "tdrc", beta=beta).stable for beta in stable} == stable


def test_the_matrix_of_tdc_is_not_symmetric():
    matrix = exact.stability(exact.load("walk-tabular"), "tdc").matrix
    assert not np.allclose(matrix, matrix.T, atol=0.01)


def test_the_huber_objective_is_not_the_norm_of_its_maximiser():
    process = exact.RewardProcess(np.zeros((2, 2)), [10, 10], 0.9)
    objective = exact.Objective(process, [1, 2], [0.5, 0.5], loss="huber", dual="features")
    h = objective.maximiser([0])
    assert_allclose(h, [0.5, 1])  # Clipping the fitted h, (6, 12), would give (1, 1).
    assert (objective([0]), np.mean(h**2)) == pytest.approx((14.375, 0.625))


def test_only_one_boyan_chain_is_representable():
    least = {}
    for name in "boyan", "boyan-research":
        value_error = exact.load(name).objective(error="value")
        least[name] = value_error(value_error.minimiser())
    assert least["boyan"] < 1e-20 and least["boyan-research"] > 0.01


def test_with_constant_stepsizes_errors_follow_the_scale_of_the_rewards(tmp_path):
    tdrc = {"beta": 2**-5, "stepsize": 0.125, "reward_scale": [1, 1000]}
    study = {"environments": "walk-inverted", "algorithms": {"tdrc": tdrc}, "steps": 3000}
    runs = bc.run(study | {"seeds": 3}, tmp_path).runs
    assert_allclose(
        runs.filter(reward_scale=1000)["auc"], 1000 * runs.filter(reward_scale=1)["auc"]
    )
