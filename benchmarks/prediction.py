"""Prediction and exact analysis against plain NumPy. Run: python benchmarks/prediction.py

Each figure is the best of several repeats of wall-clock time, after compilation.
"""

import random
import tempfile
import timeit
from functools import partial

import numpy as np
from timing import best_in_turns, least_seconds

import biconjugate as bc
from biconjugate.exact import features

STEPSIZE = 0.03125


def seconds(work, rounds=5):
    return least_seconds(work, rounds=rounds)[0]


class NumpyTDRC:
    def __init__(self, size):
        self.w, self.theta = np.zeros(size), np.zeros(size)

    def update(self, x, reward, x_next, discount, ratio):
        delta = reward + discount * self.w.dot(x_next) - self.w.dot(x)
        h = self.theta.dot(x)
        self.w += (STEPSIZE * ratio * delta) * x - (STEPSIZE * ratio * discount * h) * x_next
        self.theta += (STEPSIZE * (ratio * delta - h)) * x - STEPSIZE * self.theta


def numpy_walk(steps):
    """The five-state walk, without measuring any error."""
    learner, rows, state = NumpyTDRC(5), list(np.eye(7, 5, k=-1)), 3
    for _ in range(steps):
        right = random.random() < 0.5
        following = state + (1 if right else -1)
        reward = (following == 6) - (following == 0)
        learner.update(rows[state], reward, rows[following], 1.0, 1.2 if right else 0.8)
        state = 3 if reward else following


def sweep(seeds, steps):
    """A whole sweep on one core: planning, learning, measuring and storing."""
    experiment = {
        "environments": ["walk-tabular"],
        "steps": steps,
        "seeds": seeds,
        "algorithms": {"tdrc": {"stepsize": STEPSIZE}},
    }
    with tempfile.TemporaryDirectory() as folder:
        bc.run(experiment, out=folder, workers=1, progress=False)


def sweeps():
    sizes = (10_000, 3000), (300, 100_000)
    jobs = [partial(numpy_walk, 100_000), *(partial(sweep, *size) for size in sizes)]
    plain, *others = least_seconds(*jobs, rounds=8) / [100_000, *np.prod(sizes, axis=1)]
    print(f"TDRC on the five-state walk, NumPy with its simulator: {plain * 1e9:,.0f} ns a step")
    for (seeds, steps), ours in zip(sizes, others, strict=True):
        label = f"bc.run, {seeds:,} seeds of {steps:,} steps"
        print(f"  {label}: {ours * 1e9:.1f} ns a step, {plain / ours:.0f}×")


def updates(size):
    x, x_next = np.random.default_rng(0).random((2, size)) / size**0.5
    plain, ours = NumpyTDRC(size), bc.Predictor("tdrc", size, stepsize=STEPSIZE, discount=0.9)
    calls = (
        lambda: plain.update(x, 1.0, x_next, 0.9, 1.2),
        lambda: ours.update(x, 1.0, x_next, ratio=1.2),
    )
    jobs = (partial(timeit.timeit, call, number=10_000) for call in calls)
    theirs, mine = best_in_turns(*jobs, rounds=20) / 10_000
    print(
        f"Predictor.update, {size:,} dense features: {mine * 1e6:.2f} µs; "
        f"NumPy {theirs * 1e6:.2f} µs; {theirs / mine:.1f}×"
    )


def sparse_updates(size):
    rows = [bc.Active(row) for row in np.random.default_rng(0).integers(size, size=(20_000, 16))]
    predictor = bc.Predictor("tdrc", size, stepsize=STEPSIZE)

    def learn():
        for x, x_next in zip(rows, reversed(rows), strict=True):
            predictor.update(x, 1.0, x_next)

    print(f"Predictor.update, 16 active of {size:,}: {seconds(learn) / len(rows) * 1e6:.2f} µs")


def fits():
    x = np.random.default_rng(0).random((1_000_001, 20)) / 4
    for label, settings in (("linear", {}), ("32×32 network", {"hidden": [32, 32]})):
        predictor = bc.Predictor("tdrc", 20, **settings)
        taken = seconds(lambda p=predictor: p.fit(x[:-1], 1.0, x[1:]), rounds=3)
        print(f"Predictor.fit, a million rows of 20 features, {label}: {taken:.2f} s")


def solutions(columns):
    generator = np.random.default_rng(0)
    transitions = generator.dirichlet(np.ones(2000), 2000)
    rewards, matrix = generator.normal(size=2000), generator.normal(size=(2000, columns))

    def solve():
        process = bc.exact.RewardProcess(transitions, rewards, 0.99)
        for choices in ({"error": "value"}, {"dual": "all"}, {"dual": "features"}):
            bc.exact.solve(process, matrix, **choices)

    label = f"2,000 dense states, {columns:,} features"
    print(f"{label}, with the value, Bellman and projected solutions: {seconds(solve, 2):.2f} s")


def policy_draws(draws=500):
    generator, walk = np.random.default_rng(0), bc.exact.problems.walk(19)

    def solve():
        batch = bc.exact.PolicyBatch(walk, *generator.dirichlet([1, 1], (2, draws, 19)))
        batch.solutions(features.dependent(19))
        batch.solutions(features.aggregation(19))
        batch.solutions(features.tile_coding(19, seed=generator, draws=draws))
        batch.solutions(features.relu_network(19, 9, seed=generator, draws=draws))

    print(f"A draw of figure 3.2, with its 36 solutions: {seconds(solve) / draws * 1e6:.0f} µs")


if __name__ == "__main__":
    sweeps()
    for dense in (5, 100, 1000):
        updates(dense)
    for sparse in (1000, 1_000_000):
        sparse_updates(sparse)
    fits()
    for count in (100, 500):
        solutions(count)
    policy_draws()
