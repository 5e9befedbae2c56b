"""Time one jitted QRC update of the MinAtar network on one thread, with no game and no replay.

XLA's own convolution is ten times slower here than gathering the 3×3 patches and multiplying.
Samples lie along the last axis, s and s′ share a pass, gradients are written by hand, and a scan
over prepared minibatches leaves out the cost of calling from Python.
"""

import argparse
import json
import os
import time

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

XLA_FLAGS = "--xla_cpu_multi_thread_eigen=false --xla_cpu_prefer_vector_width=512"
SIDE, FILTERS, UNITS = 10, 16, 128
POSITIONS = (SIDE - 2) ** 2
DISCOUNT, BETA, STEPSIZE = 0.99, 1.0, 2.5e-4


def initial_parameters(random, channels, actions):
    shapes = {
        "filters": (FILTERS, 9 * channels),
        "filter_biases": (FILTERS,),
        "dense": (FILTERS * POSITIONS, UNITS),
        "dense_biases": (UNITS,),
        "heads": (UNITS, 2 * actions),  # q's columns, then h's.
        "head_biases": (2 * actions,),
    }
    return {name: jnp.float32(random.normal(0, 0.05, shape)) for name, shape in shapes.items()}


def qrc_gradient(parameters, screens, action, reward, discount):
    """Return minus QRC's update. `screens` is [samples, 10, 10, channels]: all s, then all s′."""
    size, actions = len(action), len(parameters["head_biases"]) // 2
    cells = np.arange(screens[0].size).reshape(screens.shape[1:])
    windows = np.lib.stride_tricks.sliding_window_view(cells, (3, 3, screens.shape[-1]))
    # Barriers stop XLA from repeating what precedes them inside each of its consumers.
    columns = lax.optimization_barrier(jnp.float32(screens.reshape(2 * size, -1).T))
    patches = columns[windows.reshape(POSITIONS, -1).T].reshape(-1, POSITIONS * 2 * size)
    maps = jnp.maximum(parameters["filters"] @ patches + parameters["filter_biases"][:, None], 0)
    maps = maps.reshape(-1, 2 * size)
    features = jnp.maximum(maps.T @ parameters["dense"] + parameters["dense_biases"], 0)
    heads = features @ parameters["heads"] + parameters["head_biases"]

    taken = action[:, None] == jnp.arange(actions)
    next_q = heads[size:, :actions]
    greedy = next_q.argmax(1)[:, None] == jnp.arange(actions)
    delta = reward + discount * next_q.max(1) - (heads[:size, :actions] * taken).sum(1)
    h = (heads[:size, actions:] * taken).sum(1)
    q_error = jnp.concatenate([-delta[:, None] * taken, (discount * h)[:, None] * greedy])
    h_error = jnp.pad((h - delta)[:, None] * taken, ((0, size), (0, 0)))
    head_error = lax.optimization_barrier(jnp.concatenate([q_error, h_error], axis=1) / size)

    dense_error = head_error[:, :actions] @ parameters["heads"][:, :actions].T
    dense_error = jnp.where(features > 0, dense_error, 0)
    map_error = jnp.where(maps > 0, parameters["dense"] @ dense_error.T, 0).reshape(FILTERS, -1)
    decay = BETA * (np.arange(2 * actions) >= actions)
    return {
        "filters": jnp.einsum("fs,ps->fp", map_error, patches),
        "filter_biases": map_error.sum(1),
        "dense": maps @ dense_error,
        "dense_biases": dense_error.sum(0),
        "heads": features.T @ head_error + decay * parameters["heads"],
        "head_biases": head_error.sum(0) + decay * parameters["head_biases"],
    }


def update(carry, batch):
    parameters, mean, square, count = carry
    gradient = qrc_gradient(parameters, *batch)
    mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, mean, gradient)
    square = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g**2, square, gradient)
    stepsize = STEPSIZE * jnp.sqrt(1 - 0.999**count) / (1 - 0.9**count)
    parameters = jax.tree.map(
        lambda w, m, v: w - stepsize * m / (jnp.sqrt(v) + 1e-8), parameters, mean, square
    )
    return (parameters, mean, square, count + 1), None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--channels", type=int, default=4, help="Breakout has 4")
    parser.add_argument("--actions", type=int, default=6)
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--steps", type=int, default=1000, help="in each repeat")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()

    os.environ["XLA_FLAGS"] = XLA_FLAGS  # Read when JAX first computes.
    jax.config.update("jax_platforms", "cpu")
    random = np.random.default_rng(0)
    parameters = initial_parameters(random, options.channels, options.actions)
    zeros = jax.tree.map(jnp.zeros_like, parameters)
    shape = (options.steps, options.batch_size)
    screens = (options.steps, 2 * options.batch_size, SIDE, SIDE, options.channels)
    batches = (
        jnp.asarray(random.integers(20, size=screens, dtype=np.uint8) == 0),
        jnp.asarray(random.integers(options.actions, size=shape)),
        jnp.float32(random.random(shape) < 0.1),
        jnp.full(shape, DISCOUNT),
    )
    carry = (parameters, zeros, zeros, 1)
    run = jax.jit(lambda *arguments: lax.scan(update, *arguments)).lower(carry, batches).compile()
    seconds = []
    for _ in range(options.repeats):
        started = time.perf_counter()
        jax.block_until_ready(run(carry, batches))
        seconds.append(time.perf_counter() - started)
    cost = min(seconds) / options.steps * 1e6
    print(json.dumps({"microseconds_per_step": cost, "version": jax.__version__}))


if __name__ == "__main__":
    main()
