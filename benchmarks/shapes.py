"""Time QRC on shapes that nobody tuned to, beside the processor's peak.

For AVX2 alone: NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES= python benchmarks/shapes.py
"""

from itertools import pairwise

from timing import microseconds_per_step, peak_multiply_adds, pin_to_one_core

import biconjugate as bc

SHAPES = [  # Inputs, hidden, actions, batch.
    (2, [32, 32], 3, 32),
    (4, [64, 64], 2, 32),
    (2, [20, 20], 3, 32),
    (8, [100, 100], 4, 50),
    (8, [64, 64], 4, 1),
    (8, [512, 512], 4, 1),
    (8, [512, 512], 4, 32),
    (8, [512, 512], 4, 512),
    (8, [64, 64], 100, 32),
    (2000, [64, 64], 4, 32),
]


def reset(state, stream):
    for index in range(len(state)):
        state[index] = 2 * bc.streams.uniform(stream) - 1


def step(state, action, stream):
    """Each action pays one coordinate. A few coordinates then change, so that this stays cheap."""
    reward = state[action % len(state)]
    for _ in range(4):
        state[bc.streams.below(stream, len(state))] = 2 * bc.streams.uniform(stream) - 1
    return reward, False


pin_to_one_core()
peak = peak_multiply_adds()
print(f"Peak: {peak / 1e9:.0f} G multiply-adds a second")
for inputs, hidden, actions, batch in SHAPES:
    task = bc.Task(reset=reset, step=step, state_size=inputs, actions=actions, cutoff=100)
    inner = sum(a * b for a, b in pairwise(hidden))
    floor = batch * (4 * inputs * hidden[0] + 6 * inner + hidden[-1] * actions) / peak * 1e6
    steps = int(min(30_000, max(100, 3e5 / (floor + inner / 2000))))
    cost = microseconds_per_step("qrc", task, steps, 1, hidden=hidden, batch_size=batch)
    shape = f"{inputs} inputs, {hidden}, {actions} actions, batch {batch}"
    print(f"{shape:48} {cost:8.2f} µs; dense work at peak {floor:8.2f} µs", flush=True)
