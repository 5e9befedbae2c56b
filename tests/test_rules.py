"""The rules against hand calculations."""

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from biconjugate import rules
from biconjugate.rules import (
    ABSOLUTE,
    CORRECTION,
    HUBER,
    HYBRID,
    SADDLEPOINT,
    SEMI_GRADIENT,
    SMOOTHED,
    SQUARE,
    Rule,
    coefficients,
)

# With δ = 3, h = −2, γ = ½ and ρ = 4: the coefficients of ∇v(s), ∇v(s′) and ∇h(s).
# Every h regresses by ρδ − h = 14, whatever the loss.
BY_HAND = {
    "td": (Rule(SEMI_GRADIENT), (12, 0, 0)),  # ρδ
    "dqn": (Rule(SEMI_GRADIENT, HUBER, 1.5), (6, 0, 0)),  # ρ·clip(δ)
    "sign": (Rule(SEMI_GRADIENT, ABSOLUTE), (4, 0, 0)),
    "tdc": (Rule(CORRECTION), (12, 4, 14)),  # ρδ, −ργh
    "tdc-huber": (Rule(CORRECTION, HUBER, 1.5), (12, 3, 14)),  # h becomes −1.5; δ is not clipped.
    "tdc-wide-huber": (Rule(CORRECTION, HUBER, 2.0), (12, 4, 14)),  # h is just at the threshold.
    "tdc-abs": (Rule(CORRECTION, ABSOLUTE), (12, 2, 14)),  # h becomes −1.
    "gtd2": (Rule(SADDLEPOINT), (-8, 4, 14)),  # ρh, −ργh
    "gtd2-huber": (Rule(SADDLEPOINT, HUBER, 1.5), (-6, 3, 14)),
    "gtd2-abs": (Rule(SADDLEPOINT, ABSOLUTE), (-4, 2, 14)),
    "htd": (Rule(HYBRID), (6, 3, 14)),  # ρδ + (ρ − 1)h, −γ(ρ − 1)h
    "residual-gradient": (Rule(SMOOTHED, mixing=0.0), (12, -6, 14)),  # ρδ, −ργδ
    "sbeed": (Rule(SMOOTHED, mixing=0.25), (12, -3.5, 14)),  # h becomes ¼h + ¾δ = 1.75.
    "sbeed-as-tdc": (Rule(SMOOTHED, mixing=1.0), (12, 4, 14)),
}
errors = st.floats(-100, 100)


@numba.njit
def compiled(rule, delta, h, discount, ratio):
    return coefficients(rule, delta, h, discount, ratio)


@pytest.mark.parametrize(("rule", "expected"), BY_HAND.values(), ids=BY_HAND)
def test_coefficients_on_floats_arrays_and_in_compiled_code(rule, expected):
    assert coefficients(rule, 3.0, -2.0, 0.5, 4.0) == expected
    assert compiled(rule, 3.0, -2.0, 0.5, 4.0) == expected
    both_signs = coefficients(rule, np.array([3.0, -3.0]), np.array([-2.0, 2.0]), 0.5, 4.0)
    np.testing.assert_array_equal(both_signs, np.outer(expected, [1, -1]))


def test_only_htd_bootstraps_its_h():
    for rule, _ in BY_HAND.values():
        assert rules.next_secondary_coefficient(rule, -2.0, 0.5) == -(rule.form == HYBRID)


def test_an_h_of_zero_has_no_sign():
    assert rules.constrain(ABSOLUTE, 1.0, 0.0) == 0


@given(errors, st.floats(0.01, 50))
def test_the_constrained_h_attains_each_loss_as_a_conjugate(x, threshold):
    """x² = max(2xh − h²); Huber's loss is the same over |h| ≤ τ; |x| = max(xh) over |h| ≤ 1."""
    square, huber, sign = (
        rules.constrain(loss, threshold, x) for loss in (SQUARE, HUBER, ABSOLUTE)
    )
    huber_loss = x**2 if abs(x) <= threshold else 2 * threshold * abs(x) - threshold**2
    assert 2 * x * square - square**2 == pytest.approx(x**2)
    assert 2 * x * huber - huber**2 == pytest.approx(huber_loss)
    assert x * sign == abs(x)


@given(errors, errors, st.floats(0, 1))
def test_htd_is_td_on_policy(delta, h, discount):
    assert coefficients(Rule(HYBRID), delta, h, discount, 1.0)[:2] == (delta, 0)


@given(errors, st.floats(0, 1))
def test_with_an_exact_h_every_gradient_form_descends_the_squared_error(delta, discount):
    for form in (CORRECTION, SADDLEPOINT, SMOOTHED):
        found = coefficients(Rule(form, mixing=0.3), delta, delta, discount, 1.0)
        assert found == pytest.approx((delta, -discount * delta, 0))
