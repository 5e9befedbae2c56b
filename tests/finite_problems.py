"""Reference values and random problems, for the tests of exact analysis and prediction."""

import json
from pathlib import Path

import numpy as np
from hypothesis import strategies as st

import biconjugate as bc

REFERENCES = json.loads(Path(__file__).with_name("prediction_references.json").read_text())


def random_problem(seed, states=6, features=3, concentration=1.0):
    """An off-policy problem with endings, and a reward and a discount for each move."""
    random = np.random.default_rng(seed)
    transitions = random.dirichlet([concentration] * states, (states, 2))
    transitions *= random.choice([1, 0.9], (states, 2, 1))
    rewards = 3 * random.normal(size=(states, 2, states + 1))
    mdp = bc.exact.MDP(transitions, rewards, random.uniform(0.9, 1, transitions.shape), start=0)
    target, behaviour = random.dirichlet([concentration] * 2, (2, states))
    matrix = random.normal(size=(states, features))
    return bc.exact.Problem(mdp, matrix, target=target, behaviour=0.8 * behaviour + 0.1)


SEEDS = st.integers(0, 10**6)


class Unwatched:
    steps = 0

    def advance(self, steps):
        self.steps += steps


def run_trial(algorithm, problem, steps, seeds, **settings):
    from biconjugate.prediction.trial import resolve

    return resolve(algorithm, problem, steps, settings).run(seeds, Unwatched())
