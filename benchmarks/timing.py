"""What the engine's benchmarks share."""

import json
import os
import subprocess
import time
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


def microseconds_per_step(algorithm, env, steps, seeds=3, **settings):
    """Time whole runs, because a step gets cheaper as units die. Returns the mean over seeds."""
    seconds = 0.0
    for seed in range(seeds):
        agent = bc.Agent(algorithm, env, seed=seed, preset="thesis", **settings)
        agent.learn(agent.settings.get("batch_size", 0) + 1)  # Until then there are no updates.
        started = time.perf_counter()
        agent.learn(steps)
        seconds += time.perf_counter() - started
    return seconds / (seeds * steps) * 1e6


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
    program, repeats, seconds = Program(), 20_000_000, []
    program.add(_spin, zeros(13, LANES) + np.float32(1e-3), repeats)
    for _ in range(5):
        started = time.perf_counter()
        program.run()
        seconds.append(time.perf_counter() - started)
    return 12 * LANES * repeats / min(seconds)
