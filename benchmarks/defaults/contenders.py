"""The algorithms and settings that the tables compare."""

from itertools import product
from typing import Any

Contender = dict[str, Any]

QRC, HUBER, DQN = ({"algorithm": name} for name in ("qrc", "qrc-huber", "dqn"))

# What DQN's stepsize and target network are tuned over, for each task.
DQN_GRID = [
    DQN | {"stepsize": stepsize, "target_refresh": refresh}
    for stepsize, refresh in product((0.00015, 0.0005, 0.0015), (50, 500))
]

ABLATIONS = {
    "one-step targets": {"n_step": 1},
    "uncut sums": {"n_step_cut": False},
    "random actions not held": {"persistence": 1},
    "constant ε": {"epsilon_steps": 0},
    "no averaging": {"averaging": 1},
    "raw observations": {"standardise": False},
    "buffer of 4,000": {"buffer_size": 4000},
    "raw rewards": {"value_scale": 0.0},
    "no layer norm": {"layer_norm": False},
    "thesis's β and momentum": {"beta": 1.0, "momentum": 0.9},
}

# From `hyperparams/dqn.yml` of RL Baselines3 Zoo, whose networks are all 256×256.
_ZOO_NAMES = (
    "learning_rate",
    "batch_size",
    "buffer_size",
    "learning_starts",
    "gamma",
    "target_update_interval",
    "train_freq",
    "gradient_steps",
    "exploration_fraction",
    "exploration_final_eps",
)
_ZOO_ROWS = {
    "CartPole-v1": (50_000, 2.3e-3, 64, 100_000, 1000, 0.99, 10, 256, 128, 0.16, 0.04),
    "Acrobot-v1": (100_000, 6.3e-4, 128, 50_000, 0, 0.99, 250, 4, 4, 0.12, 0.1),
    "MountainCar-v0": (120_000, 4e-3, 128, 10_000, 1000, 0.98, 600, 16, 8, 0.2, 0.07),
    "LunarLander-v3": (100_000, 6.3e-4, 128, 50_000, 0, 0.99, 250, 4, 4, 0.12, 0.1),
}
ZOO_STEPS = {name: row[0] for name, row in _ZOO_ROWS.items()}
ZOO = {name: dict(zip(_ZOO_NAMES, row[1:], strict=True)) for name, row in _ZOO_ROWS.items()}


def zoo_dqn(task: str) -> Contender:
    """Return the zoo's settings as ours. Its bursts of updates are spread evenly."""
    zoo = ZOO[task]
    rate = zoo["gradient_steps"] / zoo["train_freq"]
    return DQN | {
        "preset": "thesis",  # None of our own preprocessing.
        "hidden": [256, 256],
        "stepsize": zoo["learning_rate"],
        "batch_size": zoo["batch_size"],
        "buffer_size": zoo["buffer_size"],
        "warmup_steps": zoo["learning_starts"],
        "discount": zoo["gamma"],
        "updates_per_step": rate,
        # Its target network cannot change within a burst.
        "target_refresh": round(rate * max(zoo["target_update_interval"], zoo["train_freq"])),
        "epsilon": zoo["exploration_final_eps"],
        "epsilon_steps": round(zoo["exploration_fraction"] * ZOO_STEPS[task]),
    }
