"""What the engine's benchmarks share."""

import json
import os
import subprocess
import timeit
from functools import partial
from pathlib import Path

import numpy as np

import biconjugate as bc
from biconjugate.foundation.compilation import inline
from biconjugate.foundation.program import Program
from biconjugate.networks.arrays import LANES, zeros
from biconjugate.networks.simd import keep_rolled, load, multiply_add, store


def pin_to_one_core():
    """Rivals started from here inherit the core."""
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def best_in_turns(*jobs, rounds):
    """Return each job's least result. They take turns, so that a busy moment slows them alike."""
    return np.min([[job() for job in jobs] for _ in range(rounds)], axis=0)


def least_seconds(*jobs, rounds):
    return best_in_turns(*(partial(timeit.timeit, job, number=1) for job in jobs), rounds=rounds)


def microseconds_in_run(algorithm, env, steps, seed, **settings):
    """Return a step's mean time over a whole run, because it gets cheaper as units die."""
    agent = bc.Agent(algorithm, env, seed=seed, **{"preset": "thesis"} | settings)
    agent.learn(agent.settings.get("batch_size", 0) + 1)  # Until then there are no updates.
    return timeit.timeit(partial(agent.learn, steps), number=1) / steps * 1e6


def microseconds_per_step(algorithm, env, steps, seeds=3, **settings):
    """Return the mean over seeds, each at its best of three runs, as the rivals are."""
    runs = [
        partial(microseconds_in_run, algorithm, env, steps, n, **settings) for n in range(seeds)
    ]
    return best_in_turns(*runs, rounds=3).mean()


def rival(python, script, *arguments):
    """Run one of `baselines/` and return the figures on its last line."""
    command = [python, Path(__file__).parent / "baselines" / script, *map(str, arguments)]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return json.loads(output.splitlines()[-1])


@inline
def _spin(matrix, repeats):
    block, factor = load(matrix, 0, 0, 12, 1), load(matrix, 12, 0, 1, 1)
    for _ in range(repeats):
        keep_rolled()
        block = multiply_add(factor, factor, block)
    store(matrix, 0, 0, block)


def peak_multiply_adds():
    """Return the multiply-adds a second that one core reaches without touching memory."""
    program, repeats = Program(), 20_000_000
    program.add(_spin, zeros(13, LANES) + np.float32(1e-3), repeats)
    return 12 * LANES * repeats / least_seconds(program.run, rounds=5)[0]
