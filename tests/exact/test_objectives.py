import numpy as np
import pytest
import scipy
from finite_problems import SEEDS, random_problem
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import biconjugate as bc
from biconjugate.exact import NonlinearObjective, Objective, PolicyBatch, RewardProcess, features

LOSSES = {
    "square": lambda x, _: x**2,
    "huber": lambda x, tau: np.where(abs(x) <= tau, x**2, 2 * tau * abs(x) - tau**2),
    "absolute": lambda x, _: abs(x),
}
losses = pytest.mark.parametrize("loss", LOSSES)
THRESHOLDS = st.sampled_from([1e-3, 0.1, 1.0, 10.0])


def drawn(seed):
    """Return a problem, weights, their Bellman residuals, and a source of further numbers."""
    problem, random = random_problem(seed, states=8), np.random.default_rng(seed + 1)
    weights = random.normal(size=3)
    values = problem.features @ weights
    residuals = problem.process.rewards + problem.process.discounted @ values - values
    return problem, weights, residuals, random


@given(SEEDS)
def test_equation_2_6(seed):
    problem, weights, residuals, _ = drawn(seed)
    x, d = problem.features, problem.weighting
    backup = x @ weights + residuals
    penalty = d @ (backup - x @ np.linalg.solve(x.T * d @ x, x.T * d @ backup)) ** 2
    projected = problem.objective(dual="features")(weights)
    assert_allclose(problem.objective()(weights), projected + penalty)


@losses
@given(SEEDS, THRESHOLDS)
def test_the_biconjugate_equals_the_primal(loss, seed, tau):
    problem, weights, residuals, random = drawn(seed)
    primal = problem.weighting @ LOSSES[loss](residuals, tau)
    for dual in ("all", random.normal(size=(8, 8))):
        assert_allclose(problem.objective(loss=loss, threshold=tau, dual=dual)(weights), primal)


@losses
@given(SEEDS, THRESHOLDS)
def test_the_error_grows_with_the_dual_class(loss, seed, tau):
    problem, weights, _, random = drawn(seed)
    columns = random.normal(size=(8, 7))
    duals = [*(columns[:, :count] for count in range(1, 8)), "all"]
    errors = [problem.objective(loss=loss, threshold=tau, dual=dual)(weights) for dual in duals]
    assert (np.diff(errors) >= -1e-9 * errors[-1]).all()
    assert errors[0] < errors[-1]


@losses
@given(SEEDS, THRESHOLDS)
def test_theorem_4_projected_errors_vanish_only_at_the_td_solution(loss, seed, tau):
    problem, weights, _, _ = drawn(seed)
    x, process = problem.features, problem.process
    weighted = x.T * problem.weighting
    td = np.linalg.solve(weighted @ (x - process.discounted @ x), weighted @ process.rewards)
    objective = problem.objective(loss=loss, threshold=tau, dual="features")
    assert_allclose(objective.minimiser(), td, rtol=1e-6)
    assert objective(td) < 1e-10 < objective(weights)


@losses
@given(SEEDS, THRESHOLDS, st.sampled_from(["all", "matrix", "value"]))
def test_no_direction_improves_on_a_minimiser(loss, seed, tau, kind):
    problem, _, _, random = drawn(seed)
    choices = {"all": {}, "matrix": {"dual": random.normal(size=(8, 6))}, "value": {"error": kind}}
    objective = problem.objective(loss=loss, threshold=tau, **choices[kind])
    best = objective.minimiser()
    steps = random.normal(size=(8, 3)) * 10.0 ** -np.arange(1, 5).repeat(2)[:, None]
    assert objective(best) <= min(map(objective, best + np.vstack([steps, -steps]))) * (1 + 1e-9)


@losses
@given(SEEDS, THRESHOLDS)
def test_the_two_robust_solvers_agree(loss, seed, tau):
    problem = random_problem(seed, states=20, features=5)
    primal = problem.objective(loss=loss, threshold=tau)
    dual = problem.objective(loss=loss, threshold=tau, dual=np.eye(20))
    assert_allclose(primal(dual.minimiser()), primal(primal.minimiser()), rtol=1e-8)


def test_the_huber_projection_is_not_a_clipped_fit():
    process = RewardProcess(np.zeros((2, 2)), [10, 10], 0.9)
    objective = Objective(process, [1, 2], loss="huber", dual="features")
    # h = θ(1, 2) meets its bound at θ = ½. Clipping the fit, (6, 12), would give (1, 1).
    assert_allclose(objective.maximiser([0]), [0.5, 1])
    assert_allclose(objective([0]), 2 * 7.5 - 0.625)


@losses
@pytest.mark.parametrize("dual", ["all", "features", "identifiable"])
def test_repeated_and_empty_features_share_their_weight(loss, dual):
    problem = random_problem(3)
    padded = np.column_stack([problem.features, problem.features[:, 0], np.zeros(6)])
    a, b, c = problem.objective(loss=loss, dual=dual).minimiser()
    found = bc.exact.solve(problem.process, padded, problem.weighting, loss=loss, dual=dual)
    assert_allclose(found, [a / 2, b, c, a / 2, 0], atol=1e-8)


@losses
@pytest.mark.parametrize("dual", ["all", "features"])
def test_states_without_weight_play_no_part(loss, dual):
    process = RewardProcess(np.zeros((3, 3)), [2, 4, 100], 0.9)
    objective = Objective(process, [1, 2, 50], [0.5, 0.5, 0], loss=loss, dual=dual)
    assert_allclose(objective.minimiser(), [2])
    assert np.isfinite(objective.maximiser([0])).all()


def test_sampled_errors_include_the_variance():
    # One state pays 1 and stays, or pays 3 and ends: v = 2 / 0.75, and δ is 1 − v/2 or 3 − v.
    process = RewardProcess([[0.5]], [[1, 3]], 0.5)
    td = Objective(process, [1], error="td")
    assert_allclose(td([1]), (0.5**2 + 2**2) / 2)
    assert_allclose(td.minimiser(), [3.5 / 1.25])
    stays = np.arange(200)
    returns, chances = 2 * (1 - 0.5**stays) + 3 * 0.5**stays, 0.5 ** (stays + 1)
    assert_allclose(Objective(process, [1], error="return")([1]), chances @ (returns - 1) ** 2)


@given(SEEDS)
def test_the_td_errors_minimiser(seed):
    objective = random_problem(seed).objective(error="td")
    assert_allclose(objective.minimiser(), scipy.optimize.minimize(objective, [0] * 3).x, atol=1e-4)


def test_beta_gives_the_ridge_estimate_of_h():
    problem, weights, residuals, _ = drawn(0)
    x, weighted = problem.features, problem.features.T * problem.weighting
    theta = np.linalg.solve(weighted @ x + 0.7 * np.eye(3), weighted @ residuals)
    objective = problem.objective(dual="features", beta=0.7)
    assert_allclose(objective.maximiser(weights), x @ theta)
    assert_allclose(objective(weights), theta @ weighted @ residuals)


def test_the_nonlinear_error_is_maeis():
    problem, weights, _, _ = drawn(1)
    x, process = problem.features, problem.process

    def function(w):
        return np.sinh(x @ w), np.cosh(x @ w)[:, None] * x

    def gradient_of_td(w):
        values, gradients = function(w)
        residuals = process.rewards + process.discounted @ values - values
        return gradients.T * problem.weighting @ residuals

    gradients, mean = function(weights)[1], gradient_of_td(weights)
    objective = NonlinearObjective(process, function, problem.weighting)
    expected = mean @ np.linalg.solve(gradients.T * problem.weighting @ gradients, mean)
    assert_allclose(objective(weights), expected)
    assert_allclose(gradient_of_td(objective.minimiser(np.zeros(3))), 0, atol=1e-8)


@pytest.mark.parametrize(
    "matrices",
    [
        features.dependent(19),
        features.tile_coding(19, draws=6),
        features.relu_network(19, 9, draws=6),
    ],
)
def test_a_batch_matches_its_draws_solved_singly(matrices):
    target, behaviour = np.random.default_rng(0).dirichlet([1, 1], (2, 6, 19))
    batch = PolicyBatch(bc.exact.problems.walk(19), target, behaviour)
    choices = {"value": {"error": "value"}, "bellman": {}, "projected": {"dual": "features"}}
    for (objective, weighting), values in batch.solutions(matrices).items():
        for draw in range(6):
            x = matrices if matrices.ndim == 2 else matrices[draw]
            problem = bc.exact.load(
                "walk-19", features=x, target=target[draw], behaviour=behaviour[draw]
            )
            weights = problem.objective(weighting=weighting, **choices[objective]).minimiser()
            assert_allclose(values[draw], x @ weights, atol=1e-5)
            error = problem.objective(error="value")(weights)
            assert_allclose(batch.value_errors(values, "behaviour")[draw], error, rtol=1e-4)


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"loss": "hubber"}, "Did you mean 'huber'"),
        ({"dual": "feature"}, "Did you mean 'features'"),
        ({"dual": np.eye(3)}, "dual has shape"),
        ({"threshold": 0}, "threshold"),
        ({"weighting": [1, -1]}, r"weighting\[1\] is -1"),
        ({"weighting": [0, 0]}, "zero in every state"),
        ({"error": "td", "loss": "huber"}, "square loss only"),
        ({"error": "value", "dual": "features"}, "dual applies"),
        ({"beta": 1}, "beta needs"),
    ],
)
def test_bad_choices_are_named(choices, message):
    with pytest.raises(bc.InputError, match=message):
        bc.exact.solve(RewardProcess(np.eye(2), [0, 1], 0.9), [1, 2], **choices)
