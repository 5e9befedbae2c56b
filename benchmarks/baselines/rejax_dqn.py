"""Time rejax's plain DQN on one thread, vectorised over its best number of seeds.

The headline is rejax as released. It draws minibatches without replacement, which ranks the whole
buffer at every step, so the cost with that one method swapped for ordinary draws is given too.
"""

import argparse
import json
import os
import time
from importlib.metadata import version

os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false --xla_cpu_prefer_vector_width=512"

import jax
from rejax import DQN
from rejax.buffers import Minibatch, ReplayBuffer

ENVIRONMENTS = {"mountain-car": "MountainCar-v0", "cartpole": "CartPole-v1"}


def sample_with_replacement(buffer: ReplayBuffer, size: int, key: jax.Array) -> Minibatch:
    rows = jax.random.randint(key, (size,), 0, buffer.num_entries)
    return jax.tree.map(lambda field: field[rows], buffer.data)


def microseconds_per_step(options: argparse.Namespace, seeds: int) -> float:
    steps = max(options.steps // seeds, 1)
    algorithm = DQN.create(
        env=ENVIRONMENTS[options.environment],
        agent_kwargs={"activation": "relu"},
        learning_rate=2**-9,
        buffer_size=4000,
        fill_buffer=-1,  # Every timed step then has its update.
        batch_size=options.batch_size,
        eps_start=0.1,
        eps_end=0.1,
        ddqn=False,
        target_update_freq=50,
        polyak=0.0,
        total_timesteps=steps,
        eval_freq=steps,
        skip_initial_evaluation=True,
    )
    algorithm = algorithm.replace(
        # `create` has no setting for the widths.
        agent=algorithm.agent.clone(hidden_layer_sizes=tuple(options.hidden)),
        eval_callback=lambda *_: (),
    )

    def train(state):
        return algorithm.train(train_state=state)[0]

    if seeds == 1:  # Without vmap, rejax's conditionals stay branches.
        state = algorithm.init_state(jax.random.key(0))
    else:
        state = jax.jit(jax.vmap(algorithm.init_state))(jax.random.split(jax.random.key(0), seeds))
        train = jax.vmap(train)
    compiled = jax.jit(train).lower(state).compile()
    seconds = []
    for _ in range(options.repeats):
        started = time.perf_counter()
        trained = jax.block_until_ready(compiled(state))
        seconds.append(time.perf_counter() - started)
    assert (trained.q_ts.step == steps).all(), "Not every step had an update."
    return min(seconds) / (steps * seeds) * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--environment", choices=ENVIRONMENTS, default="mountain-car")
    parser.add_argument("--hidden", type=int, nargs="+", default=[32, 32])
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--steps", type=int, default=8000, help="in each repeat, over all seeds")
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 8, 32], help="counts to try")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()

    released = {seeds: microseconds_per_step(options, seeds) for seeds in options.seeds}
    ReplayBuffer.sample = sample_with_replacement
    patched = {seeds: microseconds_per_step(options, seeds) for seeds in options.seeds}
    result = {
        "microseconds_per_step": min(released.values()),
        "best_seeds": min(released, key=released.get),
        "by_seeds": released,
        "microseconds_per_step_with_replacement": min(patched.values()),
        "by_seeds_with_replacement": patched,
        "version": version("rejax"),
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
