"""Every control algorithm, as a row of choices among shared parts."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from biconjugate.rules import CORRECTION, SADDLEPOINT, SEMI_GRADIENT, SMOOTHED


@dataclass(frozen=True)
class Algorithm:
    summary: str
    form: int
    # The function class of h.
    secondary: Literal["head", "network", "gradient", "last-layer-gradient"] | None = None
    hessian: bool = False
    policy: Literal["epsilon-greedy", "softmax", "network"] = "epsilon-greedy"
    traces: bool = False
    defaults: Mapping[str, Any] = field(default_factory=dict)
    fixed: Mapping[str, Any] = field(default_factory=dict)  # What the name itself decides.


_DQN = {"loss": "huber", "target_refresh": 50}
_SBEED_ETA = 0.1  # At 1 the values run away from their lagging dual, and Cartpole is not learned.
_STREAMING = {
    "optimizer": "sgd",
    "stepsize": 1e-4,
    "eta": 0.1,
    "layer_norm": True,
    "activation": "leaky-relu",
    "initialisation": "sparse",
    "standardise": True,
    "value_scale": 1.0,
    "scale_by": "returns",
    "epsilon": 0.01,
    "epsilon_start": 1.0,
    "epsilon_steps": 20_000,
    "persistence": 1,
    "averaging": 1,
}
_NO_REPLAY = {
    "batch_size": 1,
    "buffer_size": 1,
    "updates_per_step": 1.0,
    "warmup_steps": 0,
    "n_step": 1,
    "priority": "uniform",
    "loss": "square",
}

ALGORITHMS = {
    "qrc": Algorithm("Q-learning with regularised corrections", CORRECTION, "head"),
    "qrc-huber": Algorithm(
        "QRC on the Huber Bellman error", CORRECTION, "head", fixed={"loss": "huber"}
    ),
    "qc": Algorithm("QRC without its regulariser", CORRECTION, "head", fixed={"beta": 0.0}),
    "q-learning": Algorithm("Semi-gradient Q-learning", SEMI_GRADIENT),
    "dqn": Algorithm(
        "Q-learning with a target network and Huber loss", SEMI_GRADIENT, defaults=_DQN
    ),
    "double-dqn": Algorithm(
        "DQN whose online network picks the next action",
        SEMI_GRADIENT,
        defaults=_DQN,
        fixed={"double": True},
    ),
    "qc-ll": Algorithm(
        "Nonlinear TDC, with its Hessian-vector product",
        CORRECTION,
        "gradient",
        hessian=True,
        fixed={"beta": 0.0, "loss": "square"},
    ),
    "gq": Algorithm("The saddlepoint update", SADDLEPOINT, "head", defaults={"beta": 0.0}),
    "gq-grad": Algorithm(
        "GQ with h linear in the gradient of q", SADDLEPOINT, "gradient", defaults={"beta": 0.0}
    ),
    "qrc-sep": Algorithm("QRC with a separate network for h", CORRECTION, "network"),
    "qrc-grad": Algorithm(
        "QRC with h linear in the last hidden layer's gradient", CORRECTION, "last-layer-gradient"
    ),
    "sbeed": Algorithm(
        "Smoothed Bellman error embedding, with a policy network",
        SMOOTHED,
        "head",
        policy="network",
        defaults={"temperature": 0.01, "eta": _SBEED_ETA},
        fixed={"beta": 0.0, "loss": "square", "n_step": 1, "double": False},
    ),
    "sbeed-mellowmax": Algorithm(
        "SBEED on action values, acting by their softmax",
        SMOOTHED,
        "head",
        policy="softmax",
        defaults={"temperature": 0.1, "eta": _SBEED_ETA},
        fixed={"beta": 0.0, "loss": "square"},
    ),
    "qrc-lambda": Algorithm(
        "Streaming QRC with eligibility traces and no replay",
        CORRECTION,
        "network",
        traces=True,
        defaults=_STREAMING,
        fixed=_NO_REPLAY,
    ),
}
