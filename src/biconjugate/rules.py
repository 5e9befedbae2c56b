"""The update rules, written once: a loss times a form.

A rule turns one transition's TD error δ, estimated expected error h, discount γ and importance
ratio ρ into the coefficients of ∇v(s), ∇v(s′) and ∇h(s) in the update. The arithmetic runs
unchanged on floats, in compiled kernels, and on NumPy, JAX and PyTorch arrays.
"""

from typing import Any, NamedTuple

from biconjugate.foundation.compilation import inline

# Losses. Each only decides how h is constrained.
SQUARE, HUBER, ABSOLUTE = range(3)
LOSSES = {"square": SQUARE, "huber": HUBER, "absolute": ABSOLUTE}

# Forms.
SEMI_GRADIENT = 0  # TD, Q-learning, DQN
CORRECTION = 1  # TDC, TDRC, QC, QRC
SADDLEPOINT = 2  # GTD2, GQ
HYBRID = 3  # HTD
SMOOTHED = 4  # SBEED


class Rule(NamedTuple):
    """Run-time data, so that one compilation serves every rule."""

    form: int
    loss: int = SQUARE
    threshold: float = 1.0  # Huber's τ.
    mixing: float = 1.0  # SBEED's η: 0 is the residual gradient and 1 the gradient correction.


@inline
def constrain(loss: int, threshold: float, h: Any) -> Any:
    """Return the h that maximises the loss's conjugate: h, clip(h, ±τ) or sign(h)."""
    if loss == SQUARE:
        return h
    # Comparisons stand in for clip and sign, which every array library spells differently.
    one = 0 * h + 1
    sign = one * (h > 0) - one * (h < 0)
    if loss == ABSOLUTE:
        return sign
    return h * (abs(h) <= threshold) + threshold * sign * (abs(h) > threshold)


@inline
def coefficients(rule: Rule, delta: Any, h: Any, discount: Any, ratio: Any) -> tuple[Any, Any, Any]:
    """Return the coefficients of ∇v(s) and ∇v(s′) in Δw, and of ∇h(s) in Δθ.

    The regulariser −βθ is the learner's to add, because it does not depend on the transition.
    """
    if rule.form == SEMI_GRADIENT:
        # Without an h, the sampled error stands in for it. That is all DQN's Huber loss does.
        return ratio * constrain(rule.loss, rule.threshold, delta), 0 * delta, 0 * delta
    regression = ratio * delta - h
    if rule.form == SMOOTHED:
        h = rule.mixing * h + (1 - rule.mixing) * delta
    bounded = constrain(rule.loss, rule.threshold, h)
    if rule.form == SADDLEPOINT:
        return ratio * bounded, -ratio * discount * bounded, regression
    if rule.form == HYBRID:
        off_policy = (ratio - 1) * bounded
        return ratio * delta + off_policy, -discount * off_policy, regression
    return ratio * delta, -ratio * discount * bounded, regression


@inline
def next_secondary_coefficient(rule: Rule, h: Any, discount: Any) -> Any:
    """Return the coefficient of ∇h(s′) in Δθ. Only HTD has one: its h bootstraps."""
    return discount * h * (rule.form == HYBRID)
