"""An update rule of your own. Try:

biconjugate compare cartpole --algorithms qrc --set rule=examples/smooth_rule.py:smooth_huber
"""

import math

THRESHOLD = 2.0


def squash(h):
    return THRESHOLD * math.tanh(h / THRESHOLD)


def smooth_huber(delta, h, discount, ratio):
    """QRC-Huber with tanh in place of clipping.

    Returns the coefficients of ∇q(s, a) and ∇v(s′) in the values' update, and of ∇h(s, a) in h's.
    """
    return ratio * delta, -ratio * discount * squash(h), ratio * delta - h
