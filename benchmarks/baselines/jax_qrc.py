"""Time QRC as one jitted JAX scan on one thread, vectorised over its best number of seeds.

The scan holds the environment, replay and Adam, with the thesis's protocol. What made it faster:
samples lie along the last axis, s and s′ share a pass, gradients are written by hand, thin products
are sums that XLA can fuse, parameters are one vector, replay is one array written in place, and
random numbers are a hash of a counter. What did not: acting within the training batch, fast math,
oneDNN, XLA's other emitters, and compiling one seed's whole loop into a single kernel.

To see it learn: --seeds 16 --steps 1600000 --repeats 1
"""

import argparse
import json
import math
import os
import time
from collections.abc import Callable
from functools import partial, reduce
from itertools import pairwise
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.flatten_util import ravel_pytree

XLA_FLAGS = "--xla_cpu_multi_thread_eigen=false --xla_cpu_prefer_vector_width=512"
BUFFER_SIZE, DISCOUNT, EPSILON, BETA, STEPSIZE = 4000, 0.99, 0.1, 1.0, 2**-9


def mountain_car(state, action):
    position, velocity = state
    velocity += 0.001 * (action - 1) - 0.0025 * jnp.cos(3 * position)
    velocity = jnp.clip(velocity, -0.07, 0.07)
    position = jnp.clip(position + velocity, -1.2, 0.6)
    velocity = jnp.where(position <= -1.2, jnp.maximum(velocity, 0), velocity)
    return jnp.stack([position, velocity]), -1.0, position >= 0.5


def cartpole(state, action):
    _, speed, angle, spin = state
    sine, cosine = jnp.sin(angle), jnp.cos(angle)
    push = (20.0 * action - 10 + 0.05 * spin**2 * sine) / 1.1
    swing = (9.8 * sine - cosine * push) / (0.5 * (4 / 3 - 0.1 / 1.1 * cosine**2))
    state += 0.02 * jnp.stack([speed, push - 0.05 / 1.1 * swing * cosine, spin, swing])
    return state, 1.0, (abs(state[0]) > 2.4) | (abs(state[2]) > math.radians(12))


class Task(NamedTuple):
    step: Callable
    actions: int
    cutoff: int
    start_low: np.ndarray
    start_range: np.ndarray


TASKS = {
    "mountain-car": Task(mountain_car, 3, 1000, np.array([-0.6, 0]), np.array([0.2, 0])),
    "cartpole": Task(cartpole, 2, 500, np.full(4, -0.05), np.full(4, 0.1)),
}


def chaos(inputs, actions):
    """The task of any size that `shapes.py` times."""

    def step(state, action):
        return 1 - 1.9 * state**2, state[action % inputs], jnp.bool(False)

    return Task(step, actions, 100, np.full(inputs, -1.0), np.full(inputs, 2.0))


def uniforms(counters):
    """Hash 32-bit counters into [0, 1), far more cheaply than `jax.random`."""
    bits = (counters ^ (counters >> 16)) * jnp.uint32(0x7FEB352D)
    bits = (bits ^ (bits >> 15)) * jnp.uint32(0x846CA68B)
    return (bits >> 8) * 2.0**-24


def initial_layers(key, inputs, hidden, actions):
    """Return (weights, biases) per layer. The last one's rows are q's, then h's, which are zero."""
    layers = []
    for fan_in, fan_out in pairwise([inputs, *hidden, actions]):
        key, weight_key, bias_key = jax.random.split(key, 3)
        weights = jax.nn.initializers.glorot_uniform()(weight_key, (fan_out, fan_in))
        layers.append((weights, 0.1 * jax.random.normal(bias_key, (fan_out,))))
    layers[-1] = tuple(jnp.concatenate([part, jnp.zeros_like(part)]) for part in layers[-1])
    return layers


def product(left, right):
    if len(right) < 8:
        return sum(left[:, k, None] * right[k] for k in range(len(right)))
    return left @ right


def forward(layers, observations):
    """Return each layer's input and the heads' output, all as [features, samples]."""
    inputs = [observations]
    for weights, biases in layers[:-1]:
        inputs.append(jnp.maximum(product(weights, inputs[-1]) + biases[:, None], 0))
    weights, biases = layers[-1]
    return inputs, product(weights, inputs[-1]) + biases[:, None]


def qrc_gradient(layers, observations, action, reward, discount):
    """Return minus QRC's update. The columns of `observations` are every s, then every s′."""
    inputs, heads = forward(layers, observations)
    size, actions = len(action), len(heads) // 2
    taken = action == jnp.arange(actions)[:, None]
    next_q = heads[:actions, size:]
    next_value = reduce(jnp.maximum, next_q)
    delta = reward + discount * next_value - sum(heads[:actions, :size] * taken)
    h = sum(heads[actions:, :size] * taken)
    q_error = jnp.concatenate([-delta * taken, discount * h * (next_q == next_value)], axis=1)
    h_error = jnp.pad((h - delta) * taken, ((0, 0), (0, size)))
    # Without the barrier, XLA repeats all of the above in each of its consumers.
    error = lax.optimization_barrier(jnp.concatenate([q_error, h_error]) / size)

    def layer_gradient(error, layer_input):
        return jnp.einsum("os,is->oi", error, layer_input), error @ jnp.ones(2 * size)

    weights, biases = layers[-1]
    decay = BETA * (np.arange(2 * actions) >= actions)
    for_weights, for_biases = layer_gradient(error, inputs[-1])
    gradient = [(for_weights + decay[:, None] * weights, for_biases + decay * biases)]
    weights, error = weights[:actions], error[:actions]  # Nothing passes from h into the torso.
    for depth in reversed(range(len(layers) - 1)):
        error = jnp.where(inputs[depth + 1] > 0, product(weights.T, error), 0)
        gradient.insert(0, layer_gradient(error, inputs[depth]))
        weights = layers[depth][0]
    return gradient


def autodiff_gradient(layers, observations, action, reward, discount):
    """The same gradient as most people would get it, from a surrogate loss."""
    size, actions = len(action), len(layers[-1][1]) // 2
    taken = action == jnp.arange(actions)[:, None]

    def loss(layers):
        inputs, heads = forward(layers, observations)
        weights, biases = (part[actions:] for part in layers[-1])
        h = ((weights @ lax.stop_gradient(inputs[-1][:, :size]) + biases[:, None]) * taken).sum(0)
        q, next_value = (heads[:actions, :size] * taken).sum(0), heads[:actions, size:].max(0)
        delta = lax.stop_gradient(reward + discount * next_value - q)
        errors = discount * lax.stop_gradient(h) * next_value - delta * q + (delta - h) ** 2 / 2
        return errors.mean() + BETA / 2 * ((weights**2).sum() + (biases**2).sum())

    return jax.grad(loss)(layers)


def train(task, batch_size, steps, find_gradient, layers, seed):
    """Run one seed. Return the trained parameters and, per step, any ended episode's length."""
    parameters, unflatten = ravel_pytree(layers)
    width = len(task.start_low)
    draws = jnp.arange(batch_size + 2 + width, dtype=jnp.uint32)

    def step(carry, t):
        parameters, mean, square, replay, state, age = carry
        layers = unflatten(parameters)
        random = uniforms(seed * jnp.uint32(0x9E3779B9) + jnp.uint32(t) * len(draws) + draws)

        greedy = forward(layers, state[:, None])[1][: task.actions, 0].argmax()
        action = jnp.where(random[-1] < EPSILON, (random[-2] * task.actions).astype(int), greedy)
        after, reward, terminated = task.step(state, action)
        row = jnp.concatenate([state, after, jnp.stack([action, reward, DISCOUNT * ~terminated])])
        replay = lax.dynamic_update_slice(replay, row[None], (t % BUFFER_SIZE, 0))

        chosen = (random[:batch_size] * jnp.minimum(t + 1, BUFFER_SIZE)).astype(int)
        batch = replay.at[chosen].get(mode="promise_in_bounds").T
        observations = jnp.concatenate([batch[:width], batch[width : 2 * width]], axis=1)
        gradient = ravel_pytree(find_gradient(layers, observations, *batch[-3:]))[0]
        gradient *= t >= batch_size

        updates = jnp.maximum(t + 1 - batch_size, 1)
        mean = 0.9 * mean + 0.1 * gradient
        square = 0.999 * square + 0.001 * gradient**2
        stepsize = STEPSIZE * jnp.sqrt(1 - 0.999**updates) / (1 - 0.9**updates)
        parameters -= stepsize * mean / (jnp.sqrt(square) + 1e-8)

        age += 1
        ended = terminated | (age == task.cutoff)
        start = task.start_low + task.start_range * random[batch_size:-2]
        state = jnp.where(ended, start, after)
        return (parameters, mean, square, replay, state, age * ~ended), age * ended

    zeros = jnp.zeros_like(parameters)
    replay = jnp.zeros((BUFFER_SIZE, 2 * width + 3))
    state = jnp.asarray(task.start_low + task.start_range / 2)
    carry = (parameters, zeros, zeros, replay, state, 0)
    carry, lengths = lax.scan(step, carry, jnp.arange(steps), unroll=2)
    return carry[0], lengths


def measure(options, seeds):
    """Return the microseconds per step of one seed, and each seed's late mean episode length."""
    task = chaos(*options.chaos) if options.chaos else TASKS[options.environment]
    steps = max(options.steps // seeds, 1)
    keys = jax.random.split(jax.random.key(0), seeds)
    shape = (len(task.start_low), options.hidden, task.actions)
    layers = jax.jit(jax.vmap(lambda key: initial_layers(key, *shape)))(keys)
    arguments = (layers, jnp.arange(seeds, dtype=jnp.uint32))
    find_gradient = autodiff_gradient if options.autodiff else qrc_gradient
    run = jax.jit(jax.vmap(partial(train, task, options.batch_size, steps, find_gradient)))
    compiled = run.lower(*arguments).compile()
    seconds = []
    for _ in range(options.repeats):
        started = time.perf_counter()
        parameters, lengths = jax.block_until_ready(compiled(*arguments))
        seconds.append(time.perf_counter() - started)
    assert np.isfinite(parameters).all(), "A run diverged."
    late = np.asarray(lengths)[:, 3 * steps // 4 :]
    mean_lengths = [round(float(row[row > 0].mean())) if row.any() else None for row in late]
    return min(seconds) / (steps * seeds) * 1e6, mean_lengths


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--environment", choices=TASKS, default="mountain-car")
    parser.add_argument("--chaos", type=int, nargs=2, metavar=("INPUTS", "ACTIONS"))
    parser.add_argument("--hidden", type=int, nargs="+", default=[32, 32])
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--steps", type=int, default=64_000, help="in each repeat, over all seeds")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 8, 16, 32, 64], help="to try")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--autodiff", action="store_true", help="not the hand-written gradient")
    options = parser.parse_args()

    # Read when JAX first computes.
    os.environ["XLA_FLAGS"] = XLA_FLAGS
    jax.config.update("jax_platforms", "cpu")
    costs, lengths = {}, {}
    for seeds in options.seeds:
        costs[seeds], lengths[seeds] = measure(options, seeds)
    best = min(costs, key=costs.get)
    print("Mean episode length over the last quarter, by seed:", lengths[best])
    result = {"microseconds_per_step": costs[best], "best_seeds": best, "by_seeds": costs}
    print(json.dumps(result | {"version": jax.__version__}))


if __name__ == "__main__":
    main()
