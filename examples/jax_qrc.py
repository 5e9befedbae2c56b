"""QRC on CartPole with your own JAX network: python examples/jax_qrc.py [STEPS]

Needs the jax extra and optax.
"""

import sys

import gymnasium
import jax
import numpy as np
import optax

from biconjugate.integrations.jax import h_penalty, qrc_loss

DISCOUNT, EPSILON, BATCH_SIZE, BUFFER_SIZE = 0.99, 0.1, 32, 4000
optimizer = optax.adam(2**-9)


def network(parameters, x):
    for weights, biases in parameters["torso"]:
        x = jax.nn.relu(x @ weights + biases)
    # h reads the features but must not train them.
    return x @ parameters["q"], jax.lax.stop_gradient(x) @ parameters["h"]


def loss(parameters, observation, action, reward, discount, next_observation):
    q, h = network(parameters, observation)
    next_q, _ = network(parameters, next_observation)
    return qrc_loss(q, h, action, reward, discount, next_q).mean() + h_penalty(parameters["h"])


@jax.jit
def update(parameters, moments, batch):
    changes, moments = optimizer.update(jax.grad(loss)(parameters, *batch), moments)
    return optax.apply_updates(parameters, changes), moments


@jax.jit
def greedy(parameters, observation):
    return network(parameters, observation)[0].argmax()


def train(steps, seed=0):
    """Return the return of each training episode."""
    environment, random = gymnasium.make("CartPole-v1"), np.random.default_rng(seed)

    def weights(inputs, outputs):
        return random.normal(0, inputs**-0.5, (inputs, outputs))

    torso = [(weights(4, 64), np.zeros(64)), (weights(64, 64), np.zeros(64))]
    parameters = {"torso": torso, "q": weights(64, 2), "h": np.zeros((64, 2))}
    moments = optimizer.init(parameters)
    replay, returns = [], [0.0]
    observation, _ = environment.reset(seed=seed)
    for _ in range(steps):
        explore = random.random() < EPSILON
        action = int(random.integers(2) if explore else greedy(parameters, observation))
        after, reward, terminated, truncated, _ = environment.step(action)
        # Only termination ends the bootstrap. A time limit does not.
        replay.append((observation, action, reward, DISCOUNT * (not terminated), after))
        del replay[:-BUFFER_SIZE]
        observation = after
        returns[-1] += reward
        if terminated or truncated:
            observation, _ = environment.reset()
            returns.append(0.0)
        if len(replay) > BATCH_SIZE:
            rows = [replay[i] for i in random.integers(len(replay), size=BATCH_SIZE)]
            batch = [np.array(column) for column in zip(*rows, strict=True)]
            parameters, moments = update(parameters, moments, batch)
    return returns[:-1]


if __name__ == "__main__":
    returns = train(int(sys.argv[1]) if len(sys.argv) > 1 else 20_000)
    print(f"Mean return of the first 10 episodes: {np.mean(returns[:10]):.0f}")
    print(f"Mean return of the last 10 episodes: {np.mean(returns[-10:]):.0f}")
