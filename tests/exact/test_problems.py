import gymnasium
import numpy as np
import pytest
from finite_problems import REFERENCES, SEEDS, random_problem
from hypothesis import given
from numpy.testing import assert_allclose

import biconjugate as bc
from biconjugate.exact import MDP, Problem, RewardProcess, load

FIXED_POINTS = {
    "kolter_eps0.01_p0.5": load("kolter"),
    "kolter_eps0.01_p0.68": load("kolter", p=0.68),
    "aliasing": load("aliasing"),
    "identifiability_three_state": load("identifiability-2"),
    "figure_6_1": load("figure-6.1"),
    "hard_alias_1": load("hard-alias-1"),
    "hard_alias_2": load("hard-alias-2"),
}
OBJECTIVES = {
    "VE": {"error": "value"},
    "BE": {},
    "TD": {"dual": "features"},
    "HBE": {"loss": "huber"},
    "ABE": {"loss": "absolute"},
}


@pytest.mark.parametrize("name", REFERENCES["closed_forms"])
def test_closed_forms(name):
    known, problem = REFERENCES["closed_forms"][name], load(name.replace("_", "-"))
    assert_allclose(problem.features, known["X"], atol=1e-11)
    assert_allclose(problem.process.discounted, known["gamma"] * np.array(known["P_target"]))
    assert_allclose(problem.process.rewards, known["r_target"])
    assert_allclose(problem.weighting, known["d"], rtol=2e-6)
    assert_allclose(problem.values, known["v_pi"], atol=1e-10)
    projected = problem.objective(dual="features")
    assert_allclose(projected.minimiser(), known["td_fixed_point_min_norm"], atol=1e-9)
    assert_allclose(projected(problem.initial_weights) ** 0.5, known["rmspbe_at_w0"], rtol=1e-6)
    if name != "boyan_research":  # Its errors are not weighted by its visitation.
        mean = bc.exact.stability(problem, "td")
        assert_allclose(-mean.matrix, known["A"], atol=1e-6)
        assert_allclose(mean.offset, known["b"], atol=1e-6)


@pytest.mark.parametrize("name", FIXED_POINTS)
def test_fixed_points(name):
    known, problem = REFERENCES["fixed_points"][name], FIXED_POINTS[name]
    assert_allclose(problem.weighting, known["d"], atol=1e-11)
    assert_allclose(problem.values, known["v_pi"], atol=1e-9)
    for objective, weights in known["minimisers"].items():
        assert_allclose(problem.objective(**OBJECTIVES[objective]).minimiser(), weights, atol=2e-6)


@pytest.mark.parametrize("epsilon", ["0.01", "0.001"])
def test_kolters_td_solution_changes_sign_through_its_pole(epsilon):
    pole = REFERENCES["fixed_points"]["kolter_pole"][epsilon]
    below, above = (
        load("kolter", p=pole + shift, epsilon=float(epsilon))
        .objective(dual="features")
        .minimiser()
        for shift in (-1e-9, 1e-9)
    )
    assert below * above < -1e8


def test_only_the_identifiable_error_agrees_across_the_pair():
    first, second = load("identifiability-1"), load("identifiability-2")
    weights = [0.3, -1.2]
    assert second.objective()(weights) > first.objective()(weights) + 0.1
    for dual in ("identifiable", "observations"):
        assert_allclose(second.objective(dual=dual)(weights), first.objective()(weights))


def test_outlier_pays_its_penalty_only_on_ending():
    problem = load("outlier", seed=1)
    assert problem.features.shape == (50, 5)
    assert_allclose(problem.values[0], -10)
    assert_allclose(problem.process.return_variances[0], 0.01 * 1000**2 - 100, rtol=1e-4)


@given(SEEDS)
def test_weightings_satisfy_their_definitions(seed):
    problem = random_problem(seed)
    for name, policy in (("behaviour", problem.behaviour), ("target", problem.target)):
        moves, d = problem.dynamics.process(policy).transitions, problem.weigh(name)
        restarts = d @ (1 - moves.sum(axis=1)) * problem.process.start
        assert_allclose(d @ moves + restarts, d)
        assert_allclose(d.sum(), 1)
    m = problem.weigh("emphatic")
    assert_allclose(m, problem.weighting + m @ problem.process.discounted)


def test_visitation_splits_between_separate_fates():
    moves = [[0, 0.25, 0.75, 0], [0, 1, 0, 0], [0, 0, 0, 1], [0, 0, 1, 0]]
    process = RewardProcess(moves, np.zeros(4), 0.9, start=0)
    assert_allclose(process.visitation, [0, 0.25, 0.375, 0.375])


def test_a_zero_discount_cuts_the_return_without_restarting():
    process = RewardProcess([[0, 1], [1, 0]], [1, 2], [[0, 0.5], [0, 0]], start=1)
    assert_allclose(process.values, [2, 2])


def test_a_gymnasium_table_gives_the_returns_of_its_environment():
    environment = gymnasium.make("FrozenLake-v1", desc=["SF", "HG"], max_episode_steps=-1)
    policy, random = [0.1, 0.2, 0.6, 0.1], np.random.default_rng(0)
    process = MDP.from_gymnasium(environment, 0.9).process(policy)
    environment.reset(seed=0)
    actions, returns = iter(random.choice(4, 50_000, p=policy)), np.zeros(3000)
    for episode in range(len(returns)):
        environment.reset()
        ended, discount = False, 1
        while not ended:
            _, reward, ended, _, _ = environment.step(next(actions))
            returns[episode] += discount * reward
            discount *= 0.9
    assert abs(returns.mean() - process.start @ process.values) < 4 * returns.std() / 3000**0.5
    assert_allclose(process.return_variances[0], returns.var(), rtol=0.1)


WALK, HALVES = bc.exact.problems.walk(3), [[0.5, 0.5], [0.5, 0.5]]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: RewardProcess([[0, 1], [0.6, 0.6]], [0, 0], 0.9), r"transitions\[1\] sum to 1.2"),
        (lambda: RewardProcess([[0, 1], [-0.1, 1]], [0, 0], 0.9), r"transitions\[1, 0\] is -0.1"),
        (lambda: RewardProcess([[0, 1]], [0], 0.9), "transitions has shape"),
        (lambda: RewardProcess([[0, 1], [1]], [0, 0], 0.9), "transitions must be real"),
        (lambda: RewardProcess(HALVES, [0, 0, 0], 0.9), "rewards has shape"),
        (lambda: RewardProcess(HALVES, [0, np.nan], 0.9), r"rewards\[1\] is nan"),
        (lambda: RewardProcess(HALVES, [0, 0], 1.1), "discount is 1.1"),
        (lambda: RewardProcess([[0, 0.5], [0, 1]], [0, 1], 1), "State 1 has no value"),
        (lambda: RewardProcess(np.full((7, 7), 1 / 7), np.ones(7), 1), "State 0 has no value"),
        (lambda: RewardProcess(np.full((25, 25), 0.04, "f4"), np.ones(25), 1), "has no value"),
        (lambda: RewardProcess(HALVES, [0, 0], 0.9, start=2), "start = 2"),
        (lambda: RewardProcess(np.broadcast_to(0.0, (10**5, 10**5)), 0, 1), "up to 10,000"),
        (lambda: Problem(WALK, np.eye(3), target=[0.5, 0.5], behaviour=[1, 0]), "1 in state 0"),
        (lambda: Problem(WALK, np.eye(3), target=[0.5, 0.6]), "target sum to 1.1"),
        (lambda: Problem(WALK, np.eye(4), target=[0.5, 0.5]), "features has shape"),
        (lambda: Problem(WALK, np.eye(3)), "target policy"),
        (lambda: MDP.from_gymnasium("CartPole-v1", 0.9), "no table"),
        (lambda: load("bairds"), "Did you mean 'baird'"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(bc.InputError, match=message):
        make()
