"""Each algorithm finds the known values of a small MDP, and learns Cartpole."""

import numpy as np
import pytest
from scipy.special import logsumexp

import biconjugate as bc
from biconjugate.control.algorithms import ALGORITHMS

# [state, action, next state]. What is missing from 1 terminates. The outcomes are random, so an
# update that follows the residual gradient ends at other values.
TRANSITIONS = np.array(
    [
        [[0.0, 0.5, 0.5], [0.7, 0.0, 0.0]],
        [[0.0, 0.0, 0.6], [0.5, 0.5, 0.0]],
        [[0.4, 0.0, 0.4], [0.0, 0.5, 0.0]],
    ]
)
REWARDS = np.array([[0.2, -0.2], [-0.4, 0.0], [0.6, 0.1]])
DISCOUNT, TEMPERATURE = 0.8, 0.5


def _reset(state, stream):
    state[0] = bc.streams.below(stream, 3)


def _step(state, action, stream):
    now, draw = int(state[0]), bc.streams.uniform(stream)
    for following in range(3):
        draw -= TRANSITIONS[now, action, following]
        if draw < 0:
            state[0] = following
            break
    return REWARDS[now, action], draw >= 0


def _one_hot(state, observation):
    for index in range(3):
        observation[index] = index == state[0]


MDP = bc.Task(
    reset=_reset,
    step=_step,
    observe=_one_hot,
    state_size=1,
    observation_size=3,
    actions=2,
    cutoff=4,
)
BACKUPS = {
    "max": lambda q: q.max(1),
    "mellowmax": lambda q: TEMPERATURE * logsumexp(q / TEMPERATURE, 1, 0.5),
    "entropy": lambda q: TEMPERATURE * logsumexp(q / TEMPERATURE, 1),
}


def solve(backup):
    q = np.zeros_like(REWARDS)
    for _ in range(200):
        q = REWARDS + DISCOUNT * TRANSITIONS @ BACKUPS[backup](q)
    return q


def distance(algorithm, backup, **given):
    """Return the largest error of the action values, averaged over the end of a run."""
    settings = {"hidden": [], "optimizer": "sgd", "stepsize": 0.02, "discount": DISCOUNT}
    settings |= {"standardise": False, "value_scale": 0.0}
    if algorithm == "qrc-lambda":
        settings |= {"stepsize": 0.004, "eta": 1.0}
    else:
        settings |= {"batch_size": 8, "buffer_size": 100_000}
    if algorithm == "qrc-grad":
        settings |= {"hidden": [32]}
    # Below η = 1, SBEED mixes in the residual gradient and its bias.
    settings |= {"eta": 1.0} if algorithm.startswith("sbeed") else {"epsilon": 0.5}
    if backup != "max":
        settings |= {"temperature": TEMPERATURE}
    agent = bc.Agent(algorithm, MDP, preset="thesis", **settings | given).learn(60_000)
    tables = [[agent.learn(500).q_values(x) for x in np.eye(3)] for _ in range(60)]
    return np.abs(np.mean(tables, 0) - solve(backup)).max()


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_each_algorithm_reaches_the_known_values(algorithm):
    backup = {"sbeed": "entropy", "sbeed-mellowmax": "mellowmax"}.get(algorithm, "max")
    assert distance(algorithm, backup) < 0.05


@pytest.mark.parametrize("algorithm", ["qrc", "q-learning", "double-dqn", "gq", "qrc-lambda"])
def test_mellowmax_reaches_the_regularised_values(algorithm):
    assert distance(algorithm, "mellowmax") < 0.05


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        ("qrc", {"priority": "h"}),
        ("qrc", {"target_refresh": 50}),
        ("qrc-huber", {"threshold": 0.1}),
        ("gq", {"loss": "huber", "threshold": 0.1}),
        ("gq", {"loss": "absolute", "stepsize": 0.001, "eta": 20.0}),
    ],
)
def test_variants_reach_the_known_values(algorithm, settings):
    assert distance(algorithm, "max", **settings) < 0.08


@pytest.mark.parametrize(
    ("algorithm", "backup", "settings"),
    [
        ("sbeed-mellowmax", "mellowmax", {"eta": 0.0}),
        ("qrc", "max", {"loss": "absolute"}),
        ("dqn", "max", {"threshold": 0.1}),
    ],
    ids=["residual-gradient", "absolute-correction", "clipped-td-error"],
)
def test_the_updates_documented_as_biased_end_elsewhere(algorithm, backup, settings):
    assert distance(algorithm, backup, **settings) > 0.15


# Every other algorithm learns as the thesis preset leaves it.
CARTPOLE = {
    "dqn": {"target_refresh": 200},
    "double-dqn": {"target_refresh": 200},
    "gq": {"standardise": True, "eta": 4.0},
}


def best_stretch(agent, steps=40_000, stretch=5000):
    """Return the best mean return of any stretch, each step credited with its episode's return."""
    try:
        agent.learn(steps)
    except bc.DivergenceError:
        return 0
    credit = np.repeat(agent.episode_returns, np.diff(agent.episode_ends, prepend=0))
    return credit[: len(credit) // stretch * stretch].reshape(-1, stretch).mean(1).max()


def cartpole_score(algorithm, stepsize):
    settings = {"preset": "thesis", "hidden": [32, 32], **CARTPOLE.get(algorithm, {})}
    agents = (
        bc.Agent(algorithm, "cartpole", seed=s, stepsize=stepsize, **settings) for s in range(3)
    )
    return np.median([best_stretch(agent) for agent in agents])


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_each_algorithm_learns_cartpole_at_some_stepsize(algorithm):
    # Random actions last about 22 steps.
    assert any(cartpole_score(algorithm, 2.0**power) > 120 for power in (-10, -11, -9, -12))


def test_qrc_is_reliable_on_mountain_car(tmp_path):
    """About 7 runs in 100 end below −260, so more than 4 of 12 is a chance of 1 in 1,000."""
    study = {
        "environments": ["mountain-car"],
        "steps": 100_000,
        "seeds": 12,
        "preset": "thesis",
        "algorithms": {"qrc": {"stepsize": 2**-9}},
    }
    final = bc.run(study, tmp_path, workers=1, progress=False).runs["final"].to_numpy()
    assert np.count_nonzero(final > -260) >= 8
