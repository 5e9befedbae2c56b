"""Every algorithm's update equals automatic differentiation of its equations, step after step."""

import numpy as np
import pytest
from control.comparison import check_against_reference, learner_of, numbers
from control.reference import tensor
from gymnasium import spaces

from biconjugate.control.algorithms import ALGORITHMS

# A small ε hides the size of a gradient from Adam, and magnifies its rounding near zero.
BASE = {"hidden": [19, 7], "batch_size": 5, "buffer_size": 17, "stepsize": 0.02, "discount": 0.9}
ADAM = {"optimizer_epsilon": 0.05}
SGD = {"optimizer": "sgd"}
STREAMING = {"hidden": [19, 7], "stepsize": 0.003, "eta": 0.7, "discount": 0.9, "epsilon_steps": 20}
NORMALISED = {"layer_norm": True, "activation": "leaky-relu", "stepsize": 0.003}
WITH_H = [name for name, row in ALGORITHMS.items() if row.secondary and not row.traces]
FUNCTION_CLASSES = ["qrc", "dqn", "qc-ll", "qrc-sep", "qrc-grad", "sbeed", "qrc-lambda"]


def check(algorithm, **case):
    base = STREAMING if algorithm == "qrc-lambda" else BASE
    if algorithm != "qrc-lambda" and "optimizer" not in case:
        base = base | ADAM
    if algorithm.endswith("dqn"):
        base = base | {"target_refresh": 7}
    if algorithm == "qrc-lambda":
        case = {k: v for k, v in case.items() if k not in ("batch_size", "buffer_size")}
    return check_against_reference(algorithm, **base | case)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_each_algorithm_across_endings_and_a_wrapping_buffer(algorithm):
    check(algorithm, steps=80, cutoff=9)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_masks(algorithm):
    check(algorithm, masks=True, actions=5, stepsize=0.005, **SGD)


@pytest.mark.parametrize("algorithm", FUNCTION_CLASSES)
@pytest.mark.parametrize(
    ("inputs", "hidden", "batch_size", "actions"),
    [(1, [3], 1, 2), (17, [33, 70, 18], 37, 19), (2, [32, 32], 32, 3), (4, [64, 64], 32, 2)],
    ids=["tiny", "odd", "32x32", "64x64"],
)
def test_shapes(algorithm, inputs, hidden, batch_size, actions):
    sizes = {"hidden": hidden, "batch_size": batch_size, "buffer_size": 2 * batch_size + 1}
    check(algorithm, space=numbers(inputs), actions=actions, steps=20, stepsize=0.003, **sizes)


def test_a_wide_network_and_a_large_batch():
    check("qrc", hidden=[256, 256], batch_size=128, buffer_size=200, stepsize=0.003, steps=10)


@pytest.mark.parametrize("algorithm", [name for name in ALGORITHMS if name != "qrc-grad"])
def test_no_hidden_layer(algorithm):
    check(algorithm, hidden=[], steps=20)


def test_one_action():
    check("qrc", actions=1)


@pytest.mark.parametrize("algorithm", ["qrc", "gq", "gq-grad", "qrc-sep", "q-learning", "dqn"])
@pytest.mark.parametrize(
    "loss",
    [{"loss": "square"}, {"loss": "huber", "threshold": 0.07}, {"loss": "absolute"}],
    ids=lambda loss: loss["loss"],
)
def test_losses(algorithm, loss):
    check(algorithm, **loss, **SGD)


@pytest.mark.parametrize("algorithm", ["qrc", "q-learning", "gq", "qc-ll", "sbeed-mellowmax"])
@pytest.mark.parametrize(
    "target",
    [{}, {"target_refresh": 6}, {"target_refresh": 6, "double": True}],
    ids=["online", "target", "double"],
)
def test_mellowmax_with_masks(algorithm, target):
    check(algorithm, temperature=0.4, masks=True, actions=5, **target)


@pytest.mark.parametrize(
    ("algorithm", "double"),
    [(name, {}) for name in ("qrc", "gq", "sbeed", "qrc-lambda")] + [("qrc", {"double": True})],
)
def test_target_networks(algorithm, double):
    check(algorithm, target_refresh=6, masks=True, **double)


@pytest.mark.parametrize("algorithm", ["qrc", "double-dqn"])
@pytest.mark.parametrize("n_step", [2, 5, 30])
def test_n_step_targets(algorithm, n_step):
    check(algorithm, n_step=n_step, cutoff=7, masks=True, steps=70)


@pytest.mark.parametrize(
    ("algorithm", "priority"),
    [("dqn", "td-error"), ("qrc", "td-error"), ("qrc", "h"), ("qc-ll", "h"), ("sbeed", "h")],
)
def test_importance_weights_of_prioritised_replay(algorithm, priority):
    check(algorithm, priority=priority, priority_exponent=0.8, importance_exponent=0.6, cutoff=7)


@pytest.mark.parametrize("algorithm", ["qrc", "sbeed", "qrc-lambda"])
@pytest.mark.parametrize(
    "optimizer",
    [
        {"optimizer": "adam"},
        {"optimizer": "adam", "momentum": 0.5, "square_decay": 0.8, "optimizer_epsilon": 0.01},
        {"optimizer": "adagrad", "optimizer_epsilon": 0.01},
        {"optimizer": "rmsprop", "optimizer_epsilon": 0.01},
        {"optimizer": "rmsprop", "centred": True, "square_decay": 0.9, "optimizer_epsilon": 0.01},
    ],
    ids=["adam", "adam-tuned", "adagrad", "rmsprop", "centred"],
)
def test_optimizers(algorithm, optimizer):
    plain = {"layer_norm": False, "initialisation": "xavier"}
    check(algorithm, stepsize=0.003, **optimizer, **plain)


@pytest.mark.parametrize("algorithm", ["qrc", "gq", "gq-grad", "qrc-sep", "qrc-grad", "qrc-lambda"])
def test_eta_and_beta(algorithm):
    check(algorithm, eta=2.5, beta=0.3, **SGD)


@pytest.mark.parametrize("eta", [0.0, 0.4])
def test_sbeed_settings(eta):
    check("sbeed", eta=eta, temperature=0.5, policy_ratio=0.3, masks=True)
    check("sbeed-mellowmax", eta=eta, temperature=0.5, n_step=3)


def random_h(state, rng):
    """Start θ away from zero, so that the terms that it multiplies are not small."""
    for name, array in state.items():
        if name.startswith(("h.weights", "h.reserved.weights")):
            array[...] = rng.normal(0, 0.5 / np.sqrt(max(array.shape)), array.shape)


@pytest.mark.parametrize("algorithm", [*WITH_H, "dqn"])
@pytest.mark.parametrize("activation", ["relu", "leaky-relu"])
def test_layer_normalisation(algorithm, activation):
    case = NORMALISED | {"activation": activation, "hidden": [19, 18, 7]}
    check(algorithm, prepare=random_h, steps=15, **case, **SGD)


@pytest.mark.parametrize("algorithm", FUNCTION_CLASSES)
def test_leaky_relu(algorithm):
    check(algorithm, activation="leaky-relu", layer_norm=False, prepare=random_h, steps=15)


IMAGES = {
    "dense": {"space": numbers(5, 4, 3), "convolutions": [16]},
    "sparse": {"space": spaces.Box(0, 1, (6, 5, 4), bool), "convolutions": [16]},
    "sparse-strided": {
        "space": spaces.Box(0, 1, (7, 8, 2), bool),
        "convolutions": [32],
        "stride": 2,
    },
    "stacked": {
        "space": spaces.Box(0, 255, (2, 9, 11), np.uint8),
        "convolutions": [16, 32],
        "stride": 2,
        "channel_axis": "first",
    },
    "overlapping-normalised": {
        "space": spaces.Box(0, 1, (4, 5, 3), bool),
        "convolutions": [16, 16],
        "kernel_size": 2,
        **NORMALISED,
    },
}


@pytest.mark.parametrize("algorithm", FUNCTION_CLASSES)
@pytest.mark.parametrize("image", IMAGES)
def test_convolutions(algorithm, image):
    base = {"channel_axis": "last", "hidden": [19], "initialisation": "xavier", "stepsize": 0.002}
    check(algorithm, prepare=random_h, steps=12, **base | IMAGES[image])


@pytest.mark.parametrize("algorithm", ["qrc", "qc-ll"])
def test_a_head_directly_on_a_convolution(algorithm):
    check(algorithm, channel_axis="last", hidden=[], stepsize=0.003, steps=12, **IMAGES["dense"])


@pytest.mark.parametrize("algorithm", ["qrc", "dqn"])
def test_a_minatar_sized_network(algorithm):
    network = {"channel_axis": "last", "convolutions": [16], "hidden": [128], "stepsize": 0.001}
    optimizer = {"optimizer": "rmsprop", "centred": True, "optimizer_epsilon": 0.01}
    screen, replay = spaces.Box(0, 1, (10, 10, 4), bool), {"batch_size": 32, "buffer_size": 40}
    check(algorithm, space=screen, steps=10, **network, **optimizer, **replay)


@pytest.mark.parametrize("algorithm", ["qrc", "qc-ll", "qrc-grad"])
@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(6),
        spaces.Discrete(45),
        spaces.MultiDiscrete([20, 3, 17]),
        spaces.MultiBinary(37),
        spaces.Tuple([numbers(3), spaces.MultiBinary(2), spaces.Discrete(18)]),
    ],
    ids=["few", "many", "several", "bits", "mixed"],
)
def test_one_hot_and_binary_inputs(algorithm, space):
    check(algorithm, space=space, hidden=[19], standardise=True, prepare=random_h, steps=20)


@pytest.mark.parametrize("algorithm", ["qrc", "gq"])
@pytest.mark.parametrize(
    "network",
    [
        {"hidden": [19]},
        {"hidden": [19, 7], **NORMALISED},
        {"hidden": [19], "space": spaces.Discrete(45)},
        {"hidden": [19], "channel_axis": "last", **IMAGES["sparse"]},
    ],
    ids=["shallow", "normalised", "one-hot", "image"],
)
def test_reserved_units(algorithm, network):
    check(algorithm, reserved_units=5, eta=0.6, beta=0.5, prepare=random_h, steps=20, **network)


@pytest.mark.parametrize("algorithm", ["qrc", "dqn", "sbeed", "sbeed-mellowmax"])
def test_standardised_observations_and_scaled_rewards(algorithm):
    check(algorithm, space=numbers(18), offset=20.0, standardise=True, value_scale=3.0)


@pytest.mark.parametrize("trace_decay", [0.0, 0.5, 1.0])
@pytest.mark.parametrize("temperature", [0.0, 0.3])
def test_traces(trace_decay, temperature):
    exploring = {"epsilon": 0.3, "initialisation": "xavier", "cutoff": 11, "steps": 70}
    check("qrc-lambda", trace_decay=trace_decay, temperature=temperature, **exploring)


def test_warm_up_and_fewer_updates_than_steps():
    check("dqn", warmup_steps=13, updates_per_step=0.25, steps=70, target_refresh=3)


def switch_off(share):
    """Leave some units off for good, some on only now and then, and the rest alone."""

    def prepare(state, rng):
        random_h(state, rng)
        for name, bias in state.items():
            if ".weights.layer" in name and name.endswith("bias") and name.startswith("value"):
                kinds = rng.choice([-50, -0.6, 0], bias.shape, p=[share, *[(1 - share) / 2] * 2])
                bias += kinds

    return prepare


@pytest.mark.parametrize("algorithm", ["qrc", "q-learning", "qc-ll", "qrc-grad"])
@pytest.mark.parametrize("share", [0.3, 0.8, 1.0])
@pytest.mark.parametrize(("hidden", "batch_size"), [([32, 32], 32), ([70, 33, 18], 5)])
def test_dead_units(algorithm, share, hidden, batch_size):
    sizes = {"hidden": hidden, "batch_size": batch_size, "buffer_size": 60}
    check(algorithm, prepare=switch_off(share), steps=25, **sizes)


@pytest.mark.parametrize("optimizer", ["adam", "rmsprop", "sgd"])
def test_units_that_die_and_come_back(optimizer):
    """A unit that is off for a whole batch still has momentum, and its moments still decay."""
    rng = np.random.default_rng(0)

    def flip(agent, reference):
        if reference.updates % 4 == 0:
            for layer in range(2):
                name = f"layer{layer}.bias"
                bias = np.where(rng.random(64) < 0.6, -50, 0.1).astype(np.float32)
                learner_of(agent).state()[f"value.weights.{name}"][...] = bias
                reference.weights["value"][name].data.copy_(tensor(bias))

    epsilon = {} if optimizer == "sgd" else ADAM
    sizes = {"hidden": [64, 64], "batch_size": 32, "buffer_size": 60, "stepsize": 0.005}
    check("qrc", optimizer=optimizer, after_update=flip, **epsilon, **sizes)
