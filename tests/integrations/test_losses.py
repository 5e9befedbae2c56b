import importlib
import sys
from functools import partial

import jax
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from biconjugate.foundation.errors import InputError, MissingExtraError
from biconjugate.integrations import jax as jax_losses
from biconjugate.integrations import torch as torch_losses

TRAINED = ("q", "v", "h", "next_q", "next_v", "next_target_q", "next_target_v", "parameters")
both = pytest.mark.parametrize("losses", [jax_losses, torch_losses], ids=["jax", "torch"])


def differentiate(losses, function, arrays, **settings):
    """Return the losses, and the gradient of their sum for each network output."""
    arrays = {name: np.asarray(array) for name, array in arrays.items()}
    trained = {name: arrays.pop(name) for name in TRAINED if name in arrays}
    if losses is jax_losses:

        def run(trained, arrays):
            value, pull_back = jax.vjp(lambda x: function(**x, **arrays, **settings), trained)
            return value, pull_back(jax.numpy.ones_like(value))[0]

        with jax.enable_x64():
            return jax.tree.map(np.asarray, jax.jit(run)(trained, arrays))
    trained = {name: torch.tensor(array, requires_grad=True) for name, array in trained.items()}
    arrays = {name: torch.tensor(array) for name, array in arrays.items()}
    value = function(**trained, **arrays, **settings)
    gradients = torch.autograd.grad(value.sum(), trained, materialize_grads=True)
    return value.detach().numpy(), {name: array.numpy() for name, array in gradients.items()}


def transitions(seed=0, shape=(4, 3), dtype=np.float64, masked=False, target=False):
    random = np.random.default_rng(seed)
    names = ["q", "h", "next_q"] + ["next_target_q"] * target
    batch = {name: random.normal(0, 2, shape).astype(dtype) for name in names}
    batch["action"] = random.integers(shape[-1], size=shape[:-1])
    batch["reward"] = random.normal(size=shape[:-1])
    batch["discount"] = random.choice([0, 0.9, 0.99], size=shape[:-1])
    if masked:
        batch["next_mask"] = random.integers(2, size=shape, dtype=np.int8)
    return batch


def equations(batch, threshold=np.inf, temperature=0.0):
    """The thesis's update, a transition at a time, without the package's rules."""

    def value_and_slope(q, allowed):
        slope = np.zeros(len(q))
        if not allowed.any():
            return 0.0, slope
        if temperature == 0:
            slope[np.flatnonzero(allowed)[q[allowed].argmax()]] = 1
            return q[allowed].max(), slope
        weights = np.exp(q[allowed].astype(float) / temperature)
        slope[allowed] = weights / weights.sum()
        return temperature * np.log(weights.mean()), slope

    values = np.zeros(batch["action"].shape)
    gradients = {name: np.zeros(batch["q"].shape) for name in TRAINED if name in batch}
    for i in np.ndindex(values.shape):
        taken = (*i, batch["action"][i])
        allowed = batch.get("next_mask", np.ones(batch["q"].shape))[i] != 0
        _, slope = value_and_slope(batch["next_q"][i], allowed)
        bootstrap, _ = value_and_slope(batch.get("next_target_q", batch["next_q"])[i], allowed)
        delta = batch["reward"][i] + batch["discount"][i] * bootstrap - batch["q"][taken]
        h = batch["h"][taken]
        values[i] = delta**2 / 2
        gradients["q"][taken] = -delta
        gradients["h"][taken] = h - delta
        gradients["next_q"][i] = batch["discount"][i] * np.clip(h, -threshold, threshold) * slope
    return values, gradients


def assert_same(actual, expected, tolerance=1e-12):
    jax.tree.map(partial(assert_allclose, rtol=tolerance, atol=tolerance), actual, expected)


@both
def test_qrc_matches_hand_calculation(losses):
    batch = {"q": [7.0, 1], "h": [9.0, 2], "action": 1, "reward": 2, "next_q": [4.0, 3]}
    # δ = 2 + 0.5 · 4 − 1 = 3 and h = 2, which the Huber form clips to 0.5.
    expected = {"q": np.array([0, -3]), "h": np.array([0, -1]), "next_q": np.array([1, 0])}
    assert_same(differentiate(losses, losses.qrc_loss, batch, discount=0.5), (4.5, expected))
    huber = differentiate(losses, losses.qrc_huber_loss, batch, discount=0.5, threshold=0.5)
    assert_same(huber, (4.5, expected | {"next_q": np.array([0.25, 0])}))


@both
def test_tdrc_matches_hand_calculation(losses):
    batch = {"v": 1.0, "h": -4.0, "reward": 2, "discount": 0.5, "next_v": 4.0, "ratio": 2}
    # δ = 3. The update's coefficients are ρδ = 6, −ργh = 4 and ρδ − h = 10.
    expected = {"v": -6, "next_v": -4, "h": -10}
    assert_same(differentiate(losses, losses.tdrc_loss, batch), (4.5, expected))
    huber = differentiate(losses, losses.tdrc_huber_loss, batch, threshold=3)
    assert_same(huber, (4.5, expected | {"next_v": -3}))
    with_target = differentiate(losses, losses.tdrc_loss, batch | {"next_target_v": 0.0})
    assert_same(with_target, (0.5, {"v": -2, "next_v": -4, "h": -6, "next_target_v": 0}))


@both
def test_a_forbidden_action_is_left_out_of_target_and_correction(losses):
    batch = {"q": [0.0, 0], "h": [1.0, 0], "action": 0, "next_q": [1.0, 100], "next_mask": [1, 0]}
    _, gradients = differentiate(losses, losses.qrc_loss, batch, reward=0, discount=0.9)
    assert_allclose(gradients["q"], [-0.9, 0])
    assert_allclose(gradients["next_q"], [0.9, 0])


@both
@given(
    seed=st.integers(0, 1000),
    shape=st.sampled_from([(3,), (5, 1), (6, 2), (3, 3), (2, 3, 4)]),
    dtype=st.sampled_from([np.float32, np.float64]),
    masked=st.booleans(),
    target=st.booleans(),
    temperature=st.sampled_from([0.0, 0.3]),
    threshold=st.sampled_from([None, 0.7]),
)
def test_gradients_equal_the_equations(
    losses, seed, shape, dtype, masked, target, temperature, threshold
):
    batch = transitions(seed, shape, dtype, masked, target)
    function = partial(losses.qrc_huber_loss, threshold=threshold) if threshold else losses.qrc_loss
    actual = differentiate(losses, function, batch, temperature=temperature)
    assert actual[0].dtype == dtype
    expected = equations(batch, threshold or np.inf, temperature)
    assert_same(actual, expected, 200 * np.finfo(dtype).eps)


@both
def test_cold_mellowmax_does_not_overflow(losses):
    batch = transitions(dtype=np.float32)
    batch["next_q"] *= 1000
    actual = differentiate(losses, losses.qrc_loss, batch, temperature=1e-4)
    assert_same(actual, equations(batch), 1e-4)


@both
def test_vmap_over_transitions_and_settings(losses):
    vmap = jax.vmap if losses is jax_losses else torch.func.vmap
    batch = transitions(masked=True)
    settings = {"temperature": np.array([0, 0.5, 0, 0.5]), "threshold": np.full(4, 0.7)}

    def mapped(**arrays):
        return vmap(lambda row: losses.qrc_huber_loss(**row))(arrays)

    actual = differentiate(losses, mapped, batch | settings)
    for rows, temperature in (([0, 2], 0), ([1, 3], 0.5)):
        expected = equations(jax.tree.map(lambda x, rows=rows: x[rows], batch), 0.7, temperature)
        assert_same(jax.tree.map(lambda x, rows=rows: x[rows], actual), expected)


def test_torch_compile_captures_one_graph_as_shapes_and_settings_change():
    def total(temperature, threshold, **batch):
        loss = torch_losses.qrc_huber_loss(**batch, temperature=temperature, threshold=threshold)
        return loss + 0 * torch_losses.h_penalty([batch["h"]])

    # This backend traces both passes as the default one does, and needs no C++ compiler.
    compiled = torch.compile(total, fullgraph=True, backend="aot_eager")
    for size, temperature, threshold in ((4, 0.0, 0.7), (7, 0.3, 0.5)):
        batch = transitions(size, (size, 3), masked=True, target=True)
        settings = {"temperature": temperature, "threshold": threshold}
        actual = differentiate(torch_losses, compiled, batch, **settings)
        assert_same(actual, equations(batch, **settings))


@both
def test_penalty_has_gradient_beta_theta(losses):
    actual = differentiate(losses, losses.h_penalty, {"parameters": [3.0, -4]}, beta=2)
    assert_same(actual, (25, {"parameters": np.array([6, -8])}))
    with pytest.raises(InputError, match="parameters is empty"):
        losses.h_penalty([])


@both
def test_half_precision_keeps_a_small_reward(losses):
    xp = jax.numpy if losses is jax_losses else torch
    v = xp.asarray([512.0], dtype=xp.bfloat16)
    assert_allclose(losses.tdrc_loss(v, 0 * v, 1.0, 1.0, v), [0.5])


@both
@pytest.mark.parametrize("name", sorted(set(transitions(masked=True, target=True)) - {"q"}))
def test_an_extra_axis_is_refused_by_name(losses, name):
    batch = transitions(masked=True, target=True)
    with pytest.raises(InputError, match=rf"^{name} has shape \(4, (3, )?1\), but needs \(4,"):
        losses.qrc_loss(**batch | {name: batch[name][..., None]})


@both
@pytest.mark.parametrize("name", ["h", "reward", "discount", "next_v", "ratio", "next_target_v"])
def test_a_column_of_state_values_is_refused_by_name(losses, name):
    batch = dict.fromkeys(["v", "h", "reward", "discount", "next_v"], np.ones(4))
    with pytest.raises(InputError, match=rf"^{name} has shape \(4, 1\), but needs \(4,\)"):
        losses.tdrc_loss(**batch | {name: np.ones((4, 1))})


@both
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("q", 1.0),
        ("action", np.zeros(4)),
        ("discount", np.ones(4, dtype=bool)),
        ("temperature", -1),
        ("temperature", np.ones(4)),
        ("threshold", 0),
        ("threshold", np.nan),
    ],
)
def test_bad_values_are_refused_by_name(losses, name, value):
    with pytest.raises(InputError, match=f"^{name} "):
        losses.qrc_huber_loss(**transitions() | {name: value})


@pytest.mark.parametrize("action", [-1, 3])
def test_an_action_out_of_range_never_passes_for_another(action):
    batch = transitions() | {"action": np.array([0, 1, 2, action])}
    assert np.isnan(jax_losses.qrc_loss(**batch)).tolist() == [False, False, False, True]
    with pytest.raises(RuntimeError, match="out of bounds"):
        torch_losses.qrc_loss(**batch)


@pytest.mark.parametrize("extra", ["jax", "torch"])
def test_a_missing_framework_gives_the_install_command(extra, monkeypatch):
    monkeypatch.setitem(sys.modules, extra, None)
    monkeypatch.delitem(sys.modules, f"biconjugate.integrations.{extra}")
    with pytest.raises(MissingExtraError, match=rf"pip install .*\[{extra}\]"):
        importlib.import_module(f"biconjugate.integrations.{extra}")
