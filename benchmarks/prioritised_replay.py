"""Replay prioritised by |h| and by |δ| against uniform replay, with and without reward noise.

The task is Mountain Car. In the noisy version every reward on the left slope, where the car must
go, gains zero-mean noise. No agent can reduce that part of δ, so |δ| should be drawn to it and |h|
should not. Scores leave the noise out. Stepsizes are chosen on some seeds and reported on others.

    python benchmarks/prioritised_replay.py
"""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

import biconjugate as bc
from biconjugate.environments.classic import TASKS

STEPS = 40_000
STEPSIZES = [2.0**power for power in range(-11, -5)]
TUNING_SEEDS, FRESH_SEEDS = range(8), range(100, 160)
NOISE, NOISY_BELOW = 10.0, -0.7

CAR = TASKS["mountain-car"]
_car_step = CAR.step


def noisy_step(state, action, stream):
    reward, terminated = _car_step(state, action, stream)
    if state[0] < NOISY_BELOW:
        reward += NOISE * bc.streams.normal(stream)
    return reward, terminated


def score(task, priority, stepsize, seed):
    """Return the mean over steps of the noiseless return of each step's episode."""
    settings = {"preset": "thesis", "standardise": True, "priority": priority}
    agent = bc.Agent("qrc", task, seed=seed, stepsize=stepsize, **settings)
    agent.learn(STEPS + CAR.cutoff)  # So that the last step's episode is finished.
    lengths = np.diff(agent.episode_ends, prepend=0)
    return -np.repeat(lengths, lengths)[:STEPS].mean()


def scores(pool, task, priority, stepsize, seeds):
    return np.array(list(pool.map(lambda seed: score(task, priority, stepsize, seed), seeds)))


def show(interval):
    return f"{interval.estimate:.0f} [{interval.low:.0f}, {interval.high:.0f}]"


def main():
    print("| Rewards | Priority | Stepsize | Mean return | Gain over uniform |")
    print("|---|---|---|---|---|")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for rewards, task in {"plain": CAR, "noisy": replace(CAR, step=noisy_step)}.items():
            found = {}
            for priority in ("uniform", "td-error", "h"):
                tuning = [scores(pool, task, priority, s, TUNING_SEEDS).mean() for s in STEPSIZES]
                best = STEPSIZES[np.argmax(tuning)]
                fresh = found[priority] = scores(pool, task, priority, best, FRESH_SEEDS)
                gain = bc.stats.difference(fresh, found["uniform"])
                print(
                    f"| {rewards} | {priority} | 2^{np.log2(best):.0f} | "
                    f"{show(bc.stats.mean_interval(fresh))} | "
                    f"{'' if priority == 'uniform' else show(gain)} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
