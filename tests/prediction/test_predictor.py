import copy
from pathlib import Path

import numpy as np
import pytest
import scipy
from finite_problems import REFERENCES, SEEDS
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal

import biconjugate as bc


def stream(seed, count=60, size=9):
    """Return the arguments of `fit`. Most features are zero."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(count + 1, size)) * (random.random((count + 1, size)) < 0.3) / 2
    return {
        "x": x[:-1],
        "reward": random.normal(size=count),
        "x_next": x[1:],
        "terminated": random.random(count) < 0.1,
        "truncated": random.random(count) < 0.1,
        "ratio": random.choice([0, 0.5, 1.5], count),
        "discount": random.uniform(0.5, 1, count),
    }


def rows(data):
    return [dict(zip(data, row, strict=True)) for row in zip(*data.values(), strict=True)]


def plain_learner(data, name, stepsize, eta=1, beta=0, threshold=1, trace_decay=0, **others):
    """The updates as the papers write them, with every weight touched on every step."""
    w, theta, z = np.zeros((3, data["x"].shape[1]))
    means, squares = np.zeros((2, 2, len(w)))
    follow_on = last_discount = last_ratio = 0
    for time, row in enumerate(rows(data), 1):
        x, y, rho = row["x"], row["x_next"], row["ratio"]
        gamma = row["discount"] * (not row["terminated"])
        delta, h = row["reward"] + gamma * w @ y - w @ x, theta @ x
        follow_on = last_discount * last_ratio * follow_on + 1
        is_emphatic = name == "etd" or others.get("emphatic")
        m = trace_decay + (1 - trace_decay) * follow_on if is_emphatic else 1
        z = rho * (last_discount * trace_decay * z + m * x)
        last_discount, last_ratio = gamma * (not row["truncated"]), rho
        form, _, loss = name.partition("-")
        bounded = {"": h, "huber": np.clip(h, -threshold, threshold), "abs": np.sign(h)}[loss]
        d_w, d_theta = delta * z, delta * z - m * h * x - beta * theta
        if form == "gtd2":
            d_w = rho * bounded * (x - gamma * y)
        elif form == "htd":
            d_w, d_theta = d_w + (rho - 1) * h * (x - gamma * y), d_theta + gamma * h * y
        elif form in ("tdc", "tdrc"):
            d_w = d_w - gamma * (rho * bounded if loss else (1 - trace_decay) * theta @ z) * y
        else:
            d_theta = 0 * x
        both = np.array([d_w, d_theta])
        if others.get("optimizer") == "adam":
            means, squares = 0.9 * means + 0.1 * both, 0.999 * squares + 0.001 * both**2
            both = means / (1 - 0.9**time) / (np.sqrt(squares / (1 - 0.999**time)) + 1e-8)
        w, theta = w + stepsize * both[0], theta + eta * stepsize * both[1]
    return w, theta


@pytest.mark.parametrize("name", REFERENCES["updates"])
@pytest.mark.parametrize("index", range(12))
def test_the_authors_forty_steps(name, index):
    fixture, problem = REFERENCES["updates"][name], REFERENCES["closed_forms"][name]
    expected, x = fixture["results"][index], bc.exact.load(name.replace("_", "-")).features
    algorithm = expected["algorithm"].lower()
    settings = {"td": {}, "vtrace": {}, "tdrc": {"eta": 2, "beta": 0.5}}.get(algorithm, {"eta": 2})
    settings |= {"stepsize": 0.03125, "optimizer": expected["optimizer"]}
    predictor = bc.Predictor(
        algorithm, x.shape[1], discount=problem["gamma"], initial_weights=problem["w0"], **settings
    )
    for state, reward, following, ratio in fixture["transitions"]:
        predictor.update(x[state], reward, x[following], following < 0, ratio=ratio)
    assert_allclose(predictor.weights, expected["w"], atol=1e-9, rtol=0)
    assert_allclose(predictor.secondary_weights, expected["theta"], atol=1e-9, rtol=0)


CASES = [
    ("etd", {}),
    ("etd", {"trace_decay": 0.7}),
    ("td", {"trace_decay": 0.7}),
    ("htd", {"eta": 2}),
    ("tdrc", {"beta": 1, "trace_decay": 0.7}),
    ("tdrc", {"beta": 1, "emphatic": True}),
    ("tdrc", {"beta": 0.5, "eta": 2, "trace_decay": 0.7, "emphatic": True, "optimizer": "adam"}),
    ("gtd2-huber", {"threshold": 0.02}),
    ("gtd2-abs", {"optimizer": "adam"}),
    ("tdc-huber", {"threshold": 0.02}),
    ("tdc-abs", {}),
    ("tdrc-huber", {"beta": 1, "threshold": 0.02}),
    ("tdrc-abs", {"beta": 1}),
]


@pytest.mark.parametrize(("name", "settings"), CASES)
@given(SEEDS)
def test_every_way_of_feeding_matches_a_plain_learner(name, settings, seed):
    data = stream(seed, 30)
    dense, sparse, single, active = (
        bc.Predictor(name, 9, stepsize=0.1, **settings) for _ in "1234"
    )
    dense.fit(**data)
    sparse.fit(**data | {"x": scipy.sparse.coo_matrix(data["x"])})
    for row in rows(data):
        single.update(**row)
        for side in ("x", "x_next"):
            row[side] = bc.Active(np.flatnonzero(row[side]), row[side][row[side] != 0])
        active.update(**row)
    assert_array_equal(single.weights, dense.weights)
    w, theta = plain_learner(data, name, 0.1, **settings)
    for predictor in (dense, sparse, active):
        assert_allclose([predictor.weights, predictor.secondary_weights], [w, theta], atol=1e-9)


@pytest.mark.parametrize("beta", [1, 3.99, 4, 6])
def test_lazy_decay_survives_underflow(beta):
    data = stream(0, 4000)
    data["x"][3000:3900, 4] = 0  # This entry of θ then owes the decay of several epochs.
    predictor = bc.Predictor("tdrc", 9, stepsize=0.25, beta=beta)
    predictor.fit(**data | {"x": scipy.sparse.csr_array(data["x"])})
    w, theta = plain_learner(data, "tdrc", 0.25, beta=beta)
    assert_allclose([predictor.weights, predictor.secondary_weights], [w, theta], rtol=1e-8)
    assert_allclose(predictor.expected_error(bc.Active([1, 4], [2, 3])), theta[[1, 4]] @ [2, 3])


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_long_feature_vectors_take_the_same_steps(form):
    data = stream(0, 600, size=301)
    data["x"], data["x_next"] = data["x"] / 6, data["x_next"] / 6
    predictor = bc.Predictor("tdrc", 301, stepsize=0.25, beta=3.9)  # An epoch lasts 38 steps.
    predictor.fit(**data | {"x": form(data["x"])})
    expected = plain_learner(data, "tdrc", 0.25, beta=3.9)
    assert_allclose([predictor.weights, predictor.secondary_weights], expected, rtol=1e-8)


def test_outputs_learn_as_if_alone():
    data, discounts = stream(1), [0.0, 0.9]
    del data["discount"]
    rewards, ratios = np.column_stack([data["reward"]] * 2) * [1, -2], np.ones((60, 2)) * [1, 0.5]
    fitted, updated = (bc.Predictor("tdrc", 9, outputs=2, discount=discounts) for _ in "12")
    fitted.fit(**data | {"reward": rewards, "ratio": ratios})
    for row in rows(data | {"reward": rewards, "ratio": ratios}):
        assert updated.update(**row).shape == (2,)
    assert_array_equal(updated.weights, fitted.weights)
    for output in range(2):
        alone = bc.Predictor("tdrc", 9, discount=discounts[output])
        alone.fit(**data | {"reward": rewards[:, output], "ratio": ratios[:, output]})
        assert_allclose(fitted.predict(data["x"])[:, output], alone.predict(data["x"]))


@pytest.mark.parametrize("settings", [{}, {"hidden": [8], "stepsize": 0.003}])
@pytest.mark.parametrize(("terminated", "value"), [(False, 10), (True, 1 / (1 - 0.9 * 0.8))])
def test_a_cutoff_is_not_an_ending(settings, terminated, value):
    predictor, last = bc.Predictor("tdrc", 1, discount=0.9, **settings), np.arange(5) == 4
    ones = np.ones((5, 1))
    predictor.fit(ones, 1, ones, last & terminated, last, passes=6000)
    # With endings, TDRC's stochastic path settles near the fixed point, not on it.
    assert_allclose(predictor.predict([1]), value, rtol=0.05)


def test_inputs_may_be_reused_and_of_any_real_type():
    predictor, x = bc.Predictor("td", 2, stepsize=0.5, discount=0.5), np.array([1, 0], np.uint8)
    assert predictor.update(x, np.float32(4), [False, True]) == 4
    x[:] = 0, 1
    assert predictor.update(x, 0, bc.Active([0])) == 1
    row = scipy.sparse.csr_matrix([[0, 1]])
    assert predictor.update(row, 1, row) == 0.75
    predictor.stepsize = 1
    predictor.update(x, 3, x, terminated=True)
    assert predictor.weights.tolist() == [2, 3] and predictor.predict(row).tolist() == [3]


@pytest.mark.parametrize("name", ["td", "htd", "gtd2", "tdrc", "tdrc-huber"])
@pytest.mark.parametrize("count", [1, 5])
def test_a_networks_step_matches_automatic_differentiation(name, count):
    torch = pytest.importorskip("torch")
    settings = {"threshold": 0.01} if "huber" in name else {}
    predictor = bc.Predictor(
        name, 9, outputs=2, hidden=[7, 18], optimizer="sgd", stepsize=0.1, batch_size=4, **settings
    )
    data = stream(2, count)
    data["reward"] = np.column_stack([data["reward"], 1 - data["reward"]])
    data["ratio"] = data["ratio"] + 0.2
    predictor.fit(**data)  # So that h is not zero.
    state = predictor.__getstate__()[1]
    own = {key: torch.tensor(state[key], dtype=float) for key in state if ".weights." in key}
    given = {key: torch.tensor(value, dtype=float) for key, value in data.items()}

    def network(x):
        for layer in ("values.weights.layer0", "values.weights.layer1"):
            x = (x @ own[f"{layer}.matrix"] + own[f"{layer}.bias"]).relu()
        heads = (("values.weights.head", x), ("h.weights.head", x.detach()))
        return [x @ own[f"{head}.matrix"].T + own[f"{head}.bias"] for head, x in heads]

    for batch in torch.arange(count).split(4):
        own = {key: value.detach().requires_grad_() for key, value in own.items()}
        (v, h), (v_next, h_next) = network(given["x"][batch]), network(given["x_next"][batch])
        gamma = (given["discount"] * (1 - given["terminated"]))[batch, None]
        rho, fixed = given["ratio"][batch, None], h.detach()
        delta = given["reward"][batch] + gamma * v_next - v
        bounded = fixed.clip(-0.01, 0.01) if settings else fixed
        td, regression = rho * delta.detach() * v, (rho * delta.detach() - fixed) * h
        gain = {
            "td": td + 0 * h,
            "htd": td - (rho - 1) * fixed * delta + regression + gamma * fixed * h_next,
            "gtd2": -rho * fixed * delta + regression,
        }.get(name, td - rho * gamma * bounded * v_next + regression)
        (gain.sum() / len(batch)).backward()
        for key, value in own.items():
            shrink = "tdrc" in name and key.startswith("h.")
            own[key] = value + 0.1 * (value.grad - shrink * value)
    predictor.update(**rows(data)[0]) if count == 1 else predictor.fit(**data)
    for key, value in own.items():
        assert_allclose(state[key], value.detach(), atol=2e-6, err_msg=key)
    x = np.tile(data["x"], (70, 1))
    values, h = network(torch.tensor(x))
    assert_allclose(predictor.predict(scipy.sparse.csr_array(x)), values.detach(), atol=1e-5)
    assert_allclose(predictor.expected_error(x), h.detach(), atol=1e-5)


@pytest.mark.parametrize(
    "settings", [{}, {"optimizer": "adam", "trace_decay": 0.9, "emphatic": True}, {"hidden": [8]}]
)
def test_saved_and_copied_predictors_go_on_with_the_same_bits(settings, tmp_path):
    original, shuffle = bc.Predictor("tdrc", 9, seed=3, **settings), "emphatic" not in settings
    original.fit(**stream(0), shuffle=shuffle).save(tmp_path / "p.safetensors")
    twins = [original, bc.Predictor.load(tmp_path / "p.safetensors"), copy.deepcopy(original)]
    first, *others = (twin.fit(**stream(1), shuffle=shuffle).predict(np.eye(9)) for twin in twins)
    assert_array_equal(others, [first, first])


def test_files_of_format_1_still_open():
    folder = Path(__file__).with_name("fixtures")
    linear = bc.Predictor.load(folder / "linear-1.safetensors")
    # Each has had update([1, 0], 2, [0, 1]): this one once, at a stepsize of a half.
    assert linear.weights.tolist() == linear.secondary_weights.tolist() == [1, 0]
    network = bc.Predictor.load(folder / "network-1.safetensors")  # This one until it converged.
    assert_allclose(network.predict([1, 0]) - 0.5 * network.predict([0, 1]), 2, atol=1e-3)


X = np.ones(2)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda p: p.update(X, np.nan, X), "reward is nan"),
        (lambda p: p.update(X, 0, [1, np.inf]), r"x_next\[1\] is inf"),
        (lambda p: p.update([1e39, 0], 0, X), r"x\[0\] is 1e\+39"),
        (lambda p: p.update(X, 0, X, ratio=-1), "ratio is -1"),
        (lambda p: p.update(X, 0, X, discount=2), "discount is 2"),
        (lambda p: p.update(X, 0, X, True, discount=2), "discount is 2"),
        (lambda p: p.update(X, 0, X, 0.99), "terminated is 0.99"),
        (lambda p: p.update(X, [1, 2], X), "reward has shape"),
        (lambda p: p.update([1], 0, [1]), "x has shape"),
        (lambda p: p.update(np.eye(2), 0, np.eye(2)), "x has 2 rows"),
        (lambda p: p.update(X, None, X), "reward must be real"),
        (lambda p: p.update(bc.Active([2]), 0, bc.Active([0])), r"x.indices\[0\] is 2"),
        (lambda p: p.update(bc.Active([0]), 0, bc.Active([-1])), r"x_next.indices\[0\] is -1"),
        (lambda p: p.update(bc.Active([0.5]), 0, bc.Active([0])), "whole numbers"),
        (lambda p: p.update(bc.Active([0, 1], [1.0]), 0, bc.Active([0])), "x.values has shape"),
        (lambda p: p.fit([X, X], [0, np.nan], [X, X]), r"reward\[1\] is nan"),
        (lambda p: p.fit(scipy.sparse.csr_array((0, 2)), 0, [X]), "x has 0 rows"),
        (lambda p: p.fit([X, X], 0, [X]), "x_next has 1 rows"),
        (lambda p: p.fit(scipy.sparse.csr_array([X, [0, np.inf]]), 0, [X, X]), r"x\[1, 1\] is inf"),
        (lambda p: p.predict([1, np.nan]), r"x\[1\] is nan"),
        (lambda _: bc.Predictor("tdc", 2, beta=1), "tdc does not use"),
        (lambda _: bc.Predictor("td", 2, batch_size=4), "batch_size needs hidden"),
        (lambda _: bc.Predictor("etd", 2, hidden=[4]), "need a linear"),
        (lambda _: bc.Predictor("td", 10**6, outputs=10**6), "up to"),
        (lambda _: bc.Predictor("etd", 2).fit([X], 0, [X], shuffle=True), "in order"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(use, message):
    predictor = bc.Predictor("tdrc", 2, initial_weights=[1, 2])
    with pytest.raises(bc.InputError, match=message):
        use(predictor)
    assert predictor.weights.tolist() == [1, 2] and not predictor.secondary_weights.any()


@pytest.mark.parametrize("settings", [{}, {"hidden": [4], "optimizer": "sgd"}])
def test_divergence_is_an_error(settings):
    predictor = bc.Predictor("td", 2, stepsize=1e6, **settings)
    with pytest.raises(bc.DivergenceError, match="smaller stepsize"):
        predictor.fit([X, -X], 1e9, [-X, X], passes=2000)
    for use in (lambda: predictor.update(X, 1, X), lambda: predictor.predict(X)):
        with pytest.raises(bc.DivergenceError):
            use()
