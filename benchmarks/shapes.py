"""Time QRC on shapes that nobody tuned to, beside the processor's peak and jitted JAX.

python benchmarks/shapes.py [PYTHON_WITH_JAX | --avx2]
"""

import argparse
import os
from itertools import pairwise

SHAPES = [  # Inputs, hidden, actions, batch.
    (2, [20, 20], 3, 32),
    (8, [100, 100], 4, 50),
    (8, [64, 64], 4, 1),
    (8, [64, 64], 4, 512),
    (8, [512, 512], 4, 1),
    (8, [512, 512], 4, 32),
    (8, [512, 512], 4, 512),
    (8, [64, 64], 100, 32),
    (2000, [64, 64], 4, 32),
]

parser = argparse.ArgumentParser(description=__doc__)
# Told to use only AVX2, JAX still beats that peak, so its matrix library must ignore the limit.
choice = parser.add_mutually_exclusive_group()
choice.add_argument("python", nargs="?", help="an interpreter that has JAX")
choice.add_argument("--avx2", action="store_true", help="compile without AVX-512")
options = parser.parse_args()
if options.avx2:  # Numba reads these when it is imported.
    os.environ |= {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": ""}

from timing import microseconds_per_step, peak_multiply_adds, pin_to_one_core, rival  # noqa: E402

import biconjugate as bc  # noqa: E402


def reset(state, stream):
    for index in range(len(state)):
        state[index] = 2 * bc.streams.uniform(stream) - 1


def step(state, action, stream):
    """Each action pays one coordinate, and each coordinate follows a chaotic map."""
    reward = state[action % len(state)]
    for index in range(len(state)):
        state[index] = 1 - 1.9 * state[index] ** 2
    return reward, False


def best_of_jax(inputs, hidden, actions, batch, steps):
    """Return its time with the better gradient and the better number of seeds."""
    shape = ("--chaos", inputs, actions, "--hidden", *hidden, "--batch-size", batch)
    flags = ("--steps", steps, "--seeds", 1, 8, "--repeats", 2)
    found = (
        rival(options.python, "jax_qrc.py", *shape, *flags, *how) for how in ((), ["--autodiff"])
    )
    return min(each["microseconds_per_step"] for each in found)


pin_to_one_core()
peak = peak_multiply_adds()
print(f"Peak: {peak / 1e9:.0f} G multiply-adds a second")
for inputs, hidden, actions, batch in SHAPES:
    task = bc.Task(reset=reset, step=step, state_size=inputs, actions=actions, cutoff=100)
    inner = sum(a * b for a, b in pairwise(hidden))
    floor = batch * (4 * inputs * hidden[0] + 6 * inner + hidden[-1] * actions) / peak * 1e6
    steps = int(min(30_000, max(40, 2e5 / (floor + inner / 2000))))
    cost = microseconds_per_step("qrc", task, steps, 2, hidden=hidden, batch_size=batch)
    shape = f"{inputs} inputs, {hidden}, {actions} actions, batch {batch}"
    line = f"{shape:46} {cost:8.2f} µs; dense work at peak {floor:8.2f}"
    if options.python:
        theirs = best_of_jax(inputs, hidden, actions, batch, steps)
        line += f"; JAX {theirs:8.1f}, {theirs / cost:4.1f}×"
    print(line, flush=True)
