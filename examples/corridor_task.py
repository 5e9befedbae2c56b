"""A compiled environment. Try: biconjugate compare examples/corridor_task.py:corridor"""

import biconjugate as bc

LENGTH = 10.0
WIND = 0.5


def reset(state, stream):
    state[0] = bc.streams.uniform(stream)


def step(state, action, stream):
    """Walk left or right through gusts of wind. Every step costs 1, until the far end."""
    stride = 1.0 if action == 1 else -1.0
    state[0] = max(0.0, state[0] + stride + WIND * bc.streams.normal(stream))
    return -1.0, state[0] >= LENGTH


corridor = bc.Task(reset=reset, step=step, state_size=1, actions=2, cutoff=200)
