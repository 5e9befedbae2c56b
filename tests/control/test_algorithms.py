"""Limiting cases, exploration, sampling, initialisation, diagnostics and settings."""

import math

import numpy as np
import pytest
from control.comparison import Spaces, follow, learner_of, numbers
from gymnasium import spaces
from scipy import stats

import biconjugate as bc

ORIGIN = np.zeros(1, np.float32)
SGD = {"optimizer": "sgd", "stepsize": 0.01, "hidden": [19, 7]}
ONLINE = {"batch_size": 1, "buffer_size": 1}


def make(algorithm, space=None, actions=3, **settings):
    return bc.Agent(algorithm, Spaces(space or numbers(1), actions), preset="thesis", **settings)


def weights_of(agent):
    return {name: array for name, array in learner_of(agent).state().items() if ".weights." in name}


def experience(steps):
    """Yield (x, action, reward, x′, terminated), the same for every agent."""
    rng = np.random.default_rng(0)
    xs = rng.normal(size=(steps + 1, 4)).astype(np.float32)
    for step in range(steps):
        yield xs[step], int(rng.integers(3)), rng.normal(), xs[step + 1], rng.random() < 0.1


def teach(agent, transitions):
    ended = True
    for x, action, reward, next_x, terminated in transitions:
        if ended:
            agent.begin_episode(x)
        ended = agent.step(next_x, reward, terminated, action=action) is None
    return agent


def learned(algorithm, **settings):
    agent = teach(make(algorithm, numbers(4), **SGD | settings), experience(200))
    values = [array for name, array in weights_of(agent).items() if name.startswith("value")]
    return np.concatenate(values, axis=None)


def assert_frequencies(draws, expected):
    """Fails for a right sampler once in a million seeds."""
    counts, expected = np.bincount(draws, minlength=len(expected)), np.array(expected, float)
    possible = expected > 0
    assert not counts[~possible].any()
    wanted = expected[possible] / expected.sum() * len(draws)
    assert possible.sum() == 1 or stats.chisquare(counts[possible], wanted).pvalue > 1e-6


# Limiting cases. The third agent of each is a little away from the limit, and must differ.


@pytest.mark.parametrize(
    ("algorithm", "limit", "near", "other"),
    [
        ("qrc", {"beta": 0.0}, {"beta": 1.0}, "qc"),
        ("qrc-huber", {"threshold": 1e30}, {"threshold": 0.01}, "qrc"),
        ("qrc", {"temperature": 1e-7}, {"temperature": 0.1}, "qrc"),
        ("qrc", {"n_step": 1}, {"n_step": 2}, "qrc"),
        ("qrc", {"eta": 0.0}, {"eta": 1.0}, "q-learning"),
        ("dqn", {"target_refresh": 1, "threshold": 1e30}, {"threshold": 1e30}, "q-learning"),
        ("double-dqn", {"target_refresh": 1, "loss": "square"}, {"loss": "square"}, "q-learning"),
    ],
    ids=["beta", "threshold", "temperature", "n-step", "eta", "dqn", "double-dqn"],
)
def test_limiting_cases(algorithm, limit, near, other):
    expected = learned(other)
    np.testing.assert_allclose(learned(algorithm, **limit), expected, atol=1e-5)
    assert np.abs(learned(algorithm, **near) - expected).max() > 1e-3


def test_n_step_targets_are_one_step_when_nothing_follows():
    alone = [(*transition[:4], True) for transition in experience(100)]
    one, many = (teach(make("qrc", numbers(4), n_step=n, **SGD), alone) for n in (1, 5))
    np.testing.assert_equal(weights_of(one), weights_of(many))


@pytest.mark.parametrize(("trace_decay", "is_one_step"), [(0.0, True), (0.8, False)])
def test_qrc_lambda_without_traces_is_qrc_sep_online(trace_decay, is_one_step):
    plain = {"layer_norm": False, "activation": "relu", "initialisation": "xavier", "eta": 0.5}
    plain |= SGD | {"standardise": False, "value_scale": 0.0, "epsilon_steps": 0, "epsilon": 0.0}
    traced = make("qrc-lambda", numbers(4), trace_decay=trace_decay, **plain)
    online = make("qrc-sep", numbers(4), **ONLINE, **plain)
    teach(online, experience(1))  # Replay waits one step before it learns.
    online.begin_episode(next(experience(1))[0])
    action = traced.begin_episode(next(experience(1))[0])
    for _, _, reward, next_x, _ in experience(50):
        online.step(next_x, reward, False, action=action)
        action = traced.step(next_x, reward, False)
    pairs = zip(weights_of(traced).values(), weights_of(online).values(), strict=True)
    gap = max(np.abs(a - b).max() for a, b in pairs)
    assert gap < 1e-5 if is_one_step else gap > 1e-2


@pytest.mark.parametrize("algorithm", ["qc-ll", "qc"])
def test_on_a_linear_network_qc_ll_is_tdc(algorithm):
    agent = make(algorithm, numbers(4), eta=2.0, discount=0.9, **ONLINE, **SGD | {"hidden": []})

    def matrix(name):
        found = weights_of(agent)
        parts = [found[f"{name}.weights.head.matrix"], found[f"{name}.weights.head.bias"].T]
        return np.hstack(parts).astype(float)

    w, theta = matrix("value"), np.zeros((3, 5))
    for x, action, reward, next_x, terminated in list(experience(200))[1:]:
        x, next_x = np.append(x, 1), np.append(next_x, 1) * (not terminated)
        best = np.argmax(w @ next_x)
        delta, h = reward + 0.9 * w[best] @ next_x - w[action] @ x, theta[action] @ x
        w[action] += 0.01 * delta * x
        w[best] -= 0.01 * 0.9 * h * next_x
        theta[action] += 0.02 * (delta - h) * x
    teach(agent, experience(200))
    np.testing.assert_allclose(matrix("value"), w, atol=1e-5)
    np.testing.assert_allclose(matrix("h"), theta, atol=1e-5)


# Acting


def with_outputs(outputs, algorithm="q-learning", **settings):
    """Return an agent whose network gives these outputs, and never learns."""
    agent = make(algorithm, actions=len(outputs), hidden=[], updates_per_step=1e-9, **settings)
    name = "policy" if algorithm == "sbeed" else "value"
    weights_of(agent)[f"{name}.weights.head.bias"][0] = outputs
    return agent


def actions_of(agent, steps=10_000, mask=None):
    info = mask and {"action_mask": mask}
    first = agent.begin_episode(ORIGIN, info)
    return np.array([first] + [agent.step(ORIGIN, 0, False, info=info) for _ in range(steps - 1)])


@pytest.mark.parametrize(
    ("values", "epsilon", "mask", "expected"),
    [
        ([0, 1, 0, 0], 0.0, None, [0, 1, 0, 0]),
        ([0, 1, 0, 0], 0.2, None, [0.05, 0.85, 0.05, 0.05]),
        ([0, 1, 0, 0], 1.0, None, [1, 1, 1, 1]),
        ([1, 0, 1, 1], 0.0, None, [1, 0, 1, 1]),
        ([1, 0, 0, 1], 0.2, None, [0.45, 0.05, 0.05, 0.45]),
        ([0, 9, 1, 0], 0.3, [1, 0, 1, 1], [0.1, 0, 0.8, 0.1]),
        ([1, 1, 1, 0], 0.0, [0, 1, 1, 1], [0, 1, 1, 0]),
    ],
)
def test_epsilon_greedy_frequencies_with_ties_and_masks(values, epsilon, mask, expected):
    assert_frequencies(actions_of(with_outputs(values, epsilon=epsilon), mask=mask), expected)


def test_epsilon_is_one_then_falls_linearly_then_stays():
    schedule = {"warmup_steps": 4000, "epsilon_start": 0.8, "epsilon_steps": 16_000}
    actions = actions_of(with_outputs([1, 0], epsilon=0.1, **schedule), 28_000)
    means = [1, 0.7125, 0.5375, 0.3625, 0.1875, 0.1, 0.1]
    for window, epsilon in zip(actions.reshape(7, -1), means, strict=True):
        assert_frequencies(window, [1 - epsilon / 2, epsilon / 2])


@pytest.mark.parametrize("mask", [None, [1, 1, 0, 1]])
@pytest.mark.parametrize(("algorithm", "divisor"), [("sbeed-mellowmax", 0.5), ("sbeed", 1.0)])
def test_softmax_frequencies(algorithm, divisor, mask):
    outputs = np.array([0.0, -1.0, 1.0, 0.5])
    actions = actions_of(with_outputs(outputs, algorithm, temperature=0.5), mask=mask)
    assert_frequencies(actions, np.exp(outputs / divisor) * (mask or 1))


# Replay


def batches(agent, steps, reward=lambda step: 0.0):
    """Yield the steps at which each update's transitions were made. Episodes are cut off at 3."""
    learner, made, size = learner_of(agent), {}, agent.settings["batch_size"]
    cursor = learner.state()["replay.cursor"]
    for step in range(steps):
        if step % 3 == 0:
            agent.begin_episode(ORIGIN)
        slot = int(cursor[0])
        made[slot] = step
        agent.step(ORIGIN, reward(step), False, step % 3 == 2)
        if step % 3 == 2:
            made.pop(int(cursor[0]), None)  # It holds the last observation, and no transition.
        if step > 100:
            yield step, np.array([made[slot] for slot in learner.batch.slots[:size].tolist()])


def test_uniform_replay_draws_every_kept_transition_equally_and_none_twice():
    agent = make("q-learning", hidden=[], batch_size=5, buffer_size=20)
    ages = np.array([step - drawn for step, drawn in batches(agent, 9000)])
    assert all(len(set(row)) == 5 for row in ages.tolist())
    # Each cut-off episode's last observation takes a slot too, so 20 slots hold 15 transitions.
    assert_frequencies(ages.ravel(), np.ones(15))


@pytest.mark.parametrize("priority", ["td-error", "h"])
@pytest.mark.parametrize("exponent", [0.0, 0.5, 1.0])
def test_prioritised_replay_draws_in_proportion(priority, exponent):
    settings = {"priority": priority, "priority_exponent": exponent, "stepsize": 1e-12}
    agent = make("qrc", spaces.Discrete(4), 1, hidden=[], discount=0.0, batch_size=5, **settings)
    sizes = {"td-error": np.array([1.0, -2, 4, 8]), "h": np.array([-6.0, 1, 3, 0.5])}
    weights, learner = weights_of(agent), learner_of(agent)
    for array in weights.values():
        array[...] = 0
    weights["h.weights.head.matrix"][0] = sizes["h"]
    # The buffer grows, so each draw is judged against priorities that this test keeps itself.
    priorities, largest, drawn, chances = [], None, [], np.zeros(4)
    for step in range(1500):
        agent.begin_episode(step % 4)
        agent.step(0, sizes["td-error"][step % 4], True)
        priorities.append(largest or 1.0)
        if step >= 5:
            chances += np.bincount(np.arange(step + 1) % 4, priorities, 4) / sum(priorities)
            for slot in learner.batch.slots[:5].tolist():
                drawn.append(slot % 4)
                priorities[slot] = (abs(sizes[priority][slot % 4]) + 0.001) ** exponent
                largest = max(largest or 0, priorities[slot])
    assert_frequencies(drawn, chances)


def test_prioritised_replay_never_draws_what_the_buffer_has_dropped():
    agent = make("qrc", hidden=[], batch_size=5, buffer_size=20, priority="td-error")
    found = batches(agent, 1000, reward=lambda step: 10.0 * (step % 7 == 0))
    ages = np.array([step - drawn for step, drawn in found])
    assert set(ages.ravel().tolist()) == set(range(15))


@pytest.mark.parametrize(
    ("settings", "updates"),
    [
        ({}, 68),
        ({"updates_per_step": 0.25}, 17),
        ({"updates_per_step": 0.1, "warmup_steps": 70}, 3),
        ({"updates_per_step": 2.5}, 170),
        ({"warmup_steps": 100}, 0),
    ],
)
def test_the_number_of_updates_in_100_steps(settings, updates):
    """With a constant TD error's sign, each update moves the bias by exactly one stepsize."""
    agent = make("q-learning", actions=1, loss="absolute", **SGD | {"hidden": []} | settings)
    bias = weights_of(agent)["value.weights.head.bias"]
    bias[...] = 0
    teach(agent, [(ORIGIN, 0, 100.0, ORIGIN, True)] * 100)
    assert bias[0, 0] / 0.01 == pytest.approx(updates, abs=0.01)


# Initialisation


def test_sparse_initialisation():
    weights = weights_of(make("qrc-sep", numbers(4), hidden=[200, 300], initialisation="sparse"))
    for network in ("value", "h"):
        first, second = (weights[f"{network}.weights.layer{index}.matrix"] for index in (0, 1))
        assert (np.count_nonzero(first, axis=0) == 1).all()  # No unit is left without an input.
        assert (np.count_nonzero(second, axis=0) == 20).all()
        assert_frequencies(np.nonzero(second)[0], np.ones(200))
        assert stats.kstest(second[second != 0] * math.sqrt(200), "uniform", (-1, 2)).pvalue > 1e-6
    assert not any(array.any() for name, array in weights.items() if name.endswith("bias"))


def test_xavier_initialisation():
    weights = weights_of(make("qrc", hidden=[100, 500]))
    matrix, bias = (weights[f"value.weights.layer1.{part}"].ravel() for part in ("matrix", "bias"))
    assert stats.kstest(matrix / math.sqrt(6 / 600), "uniform", (-1, 2)).pvalue > 1e-6
    assert stats.kstest(bias / 0.1, "norm").pvalue > 1e-6
    assert not any(array.any() for name, array in weights.items() if name.startswith("h."))


# Diagnostics


@pytest.mark.parametrize(
    ("algorithm", "extra"),
    [
        ("qrc", {}),
        ("qrc", {"value_scale": 3.0}),
        ("qrc", {"reserved_units": 5}),
        ("qc-ll", {}),
        ("sbeed", {}),
        ("dqn", {}),
    ],
)
def test_diagnostics_equal_a_direct_computation(algorithm, extra):
    seen = {"q": [], "delta": [], "h": []}

    def note(_, reference):
        for name in seen.keys() & vars(reference):
            seen[name].append(getattr(reference, name).numpy() / reference.reward_factor)

    small = SGD | {"batch_size": 5, "stepsize": 0.003, "discount": 0.9}
    agent, reference = follow(
        algorithm, seed=0, diagnostics=True, after_update=note, **small, **extra
    )
    expected = {
        "max_value": np.abs(seen["q"]).max(),
        "max_return": max(abs(each.reward) for each in reference.transitions) / (1 - 0.9),
        "mean_td_error": np.mean(seen["delta"]),
    }
    if algorithm != "dqn":
        theta = [array for name, array in weights_of(agent).items() if name.startswith("h.")]
        expected["mean_h"] = np.mean(seen["h"])
        expected["secondary_norm"] = np.linalg.norm(np.concatenate(theta, axis=None))
    assert agent.diagnostics() == pytest.approx(expected, rel=1e-4, abs=1e-6)
    assert math.isnan(agent.diagnostics()["mean_td_error"])  # No update since the last call.


# Settings


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        ("dqn", {"beta": 1.0}),
        ("q-learning", {"eta": 1.0}),
        ("qc", {"beta": 0.5}),
        ("qc-ll", {"beta": 0.5}),
        ("qrc", {"threshold": 2.0}),
        ("dqn", {"loss": "square", "threshold": 2.0}),
        ("qrc-huber", {"loss": "square"}),
        ("double-dqn", {"double": False}),
        ("qrc", {"trace_decay": 0.5}),
        ("qrc", {"policy_ratio": 0.5}),
        ("qrc-sep", {"reserved_units": 4}),
        ("sbeed", {"epsilon": 0.1}),
        ("sbeed", {"n_step": 3}),
        ("sbeed-mellowmax", {"policy_ratio": 0.5}),
        ("qrc-lambda", {"batch_size": 32}),
        ("qrc-lambda", {"buffer_size": 100}),
        ("qrc", {"optimizer": "sgd", "momentum": 0.5}),
        ("qrc", {"centred": True}),
        ("qrc", {"stride": 2}),
        ("qrc", {"priority_exponent": 0.5}),
        ("qrc", {"epsilon_start": 0.5}),
    ],
)
def test_a_setting_without_effect_is_an_error(algorithm, settings):
    *accepted, refused = settings
    with pytest.raises(bc.InputError, match=f"'{refused}' is not used"):
        make(algorithm, **settings)
    assert refused not in make(algorithm, **{name: settings[name] for name in accepted}).settings


@pytest.mark.parametrize(
    ("algorithm", "settings", "cause"),
    [
        ("dqn", {"priority": "h"}, "needs an h"),
        ("sbeed", {"temperature": 0.0}, "temperature above 0"),
        ("sbeed-mellowmax", {"eta": 2.0}, "at most 1"),
        ("qrc-grad", {"hidden": []}, "hidden layer"),
        ("qrc", {"hidden": [], "reserved_units": 4}, "hidden layer"),
        ("qrc", {"batch_size": 64, "buffer_size": 32}, "larger than buffer_size"),
    ],
)
def test_settings_that_contradict_each_other(algorithm, settings, cause):
    with pytest.raises(bc.InputError, match=cause):
        make(algorithm, **settings)
