"""The rules as losses for automatic differentiation, written once for every framework.

The gradient correction is not the gradient of any objective. So each loss is a surrogate: its
gradient is minus the rule's update, and its value is ½δ², which is worth logging.
"""

import math
from abc import ABC, abstractmethod
from typing import Any

from biconjugate.foundation.errors import InputError
from biconjugate.rules import CORRECTION, HUBER, SQUARE, Rule, coefficients

Array = Any  # A JAX array or a PyTorch tensor.


class Losses(ABC):
    """A framework supplies its array namespace and the few operations that it spells its way."""

    xp: Any

    @abstractmethod
    def _array(self, value: Any, like: Array = None) -> Array:
        """Return `value` as an array, beside `like`, without losing its gradient."""

    @abstractmethod
    def _cast(self, array: Array, dtype: Any) -> Array: ...

    @abstractmethod
    def _is_integer(self, array: Array) -> bool: ...

    @abstractmethod
    def _constant(self, array: Array) -> Array:
        """Stop the gradient."""

    @abstractmethod
    def _take(self, values: Array, action: Array) -> Array:
        """Return each row's entry for its action."""

    @abstractmethod
    def _leaves(self, parameters: Any) -> list[Array]: ...

    def qrc_loss(
        self,
        q: Array,
        h: Array,
        action: Array,
        reward: Array,
        discount: Array,
        next_q: Array,
        *,
        next_target_q: Array | None = None,
        next_mask: Array | None = None,
        temperature: float = 0.0,
    ) -> Array:
        """Return one QRC loss per transition. Minimise their mean plus `h_penalty`.

        Args:
            q: [..., actions], the values at s. There may be any number of batch axes, or none.
            h: [..., actions], the second head at s, computed from features with no gradient.
            action: [...], integers from 0.
            reward: [...].
            discount: [...], γ, or 0 where the episode terminated (not where it was cut off).
            next_q: [..., actions], the values at s′. Do not stop their gradient.
            next_target_q: [..., actions], a target network's values, to use in δ.
            next_mask: [..., actions], nonzero for the actions allowed at s′.
            temperature: 0 bootstraps from the maximum, and more than 0 from mellowmax.
        """
        transition = (q, h, action, reward, discount, next_q, next_target_q)
        return self._action_loss(Rule(CORRECTION, SQUARE), transition, next_mask, temperature)

    def qrc_huber_loss(
        self,
        q: Array,
        h: Array,
        action: Array,
        reward: Array,
        discount: Array,
        next_q: Array,
        *,
        threshold: float = 1.0,
        next_target_q: Array | None = None,
        next_mask: Array | None = None,
        temperature: float = 0.0,
    ) -> Array:
        """Return `qrc_loss` with h clipped to ±`threshold` in the correction term."""
        transition = (q, h, action, reward, discount, next_q, next_target_q)
        return self._action_loss(_huber(threshold), transition, next_mask, temperature)

    def tdrc_loss(
        self,
        v: Array,
        h: Array,
        reward: Array,
        discount: Array,
        next_v: Array,
        *,
        ratio: Array = 1.0,
        next_target_v: Array | None = None,
    ) -> Array:
        """Return one TDRC loss per transition: `qrc_loss` for state values.

        Every argument has the shape of the batch. `ratio` is the importance ratio π(a|s) / b(a|s).
        """
        rule = Rule(CORRECTION, SQUARE)
        return self._state_loss(rule, v, h, reward, discount, next_v, next_target_v, ratio)

    def tdrc_huber_loss(
        self,
        v: Array,
        h: Array,
        reward: Array,
        discount: Array,
        next_v: Array,
        *,
        threshold: float = 1.0,
        ratio: Array = 1.0,
        next_target_v: Array | None = None,
    ) -> Array:
        """Return `tdrc_loss` with h clipped to ±`threshold` in the correction term."""
        rule = _huber(threshold)
        return self._state_loss(rule, v, h, reward, discount, next_v, next_target_v, ratio)

    def h_penalty(self, parameters: Any, beta: float = 1.0) -> Array:
        """Return ½β‖θ‖² over the parameters of the h head. Without it QRC is QC and TDRC is TDC."""
        _check_setting("beta", beta)
        leaves = self._leaves(parameters)
        if not leaves:
            raise InputError("parameters is empty: pass those of the h head.")
        return 0.5 * beta * sum([(leaf**2).sum() for leaf in leaves])

    def _action_loss(
        self, rule: Rule, transition: tuple[Array, ...], mask: Array, temperature: float
    ) -> Array:
        q, h, action, reward, discount, next_q, next_target_q = transition
        _check_setting("temperature", temperature)
        q = self._precise(q)
        if q.ndim == 0 or q.shape[-1] == 0:
            raise InputError(f"q has shape {tuple(q.shape)}, but needs a last axis of actions.")
        action = self._array(action, q)
        _check_shape("action", action, q.shape[:-1])
        if not self._is_integer(action):
            raise InputError(f"action must hold integers, not {action.dtype}.")
        if mask is not None:
            mask = self._like(q, "next_mask", mask) != 0

        h = self._take(self._like(q, "h", h), action)
        next_v = self._state_value(self._like(q, "next_q", next_q), mask, temperature)
        target = None
        if next_target_q is not None:
            next_target_q = self._like(q, "next_target_q", next_target_q)
            target = self._state_value(next_target_q, mask, temperature)
        return self._state_loss(rule, self._take(q, action), h, reward, discount, next_v, target, 1)

    def _state_value(self, q: Array, mask: Array, temperature: float) -> Array:
        """Return the maximum or mellowmax over the allowed actions, or 0 if there are none."""
        xp = self.xp
        count = q.shape[-1]
        if mask is not None:
            # A row with nothing allowed becomes zeros, as infinities would spoil the gradient.
            none_allowed = ~mask.any(-1)[..., None]
            q = xp.where(none_allowed, 0, xp.where(mask, q, -math.inf))
            count = (mask | none_allowed).sum(-1)
        best = xp.amax(q, -1)
        if isinstance(temperature, int | float) and temperature == 0:
            return best
        divisor = temperature + (temperature == 0)  # A traced temperature may be 0 as well.
        return best + temperature * xp.log(xp.exp((q - best[..., None]) / divisor).sum(-1) / count)

    def _state_loss(
        self,
        rule: Rule,
        v: Array,
        h: Array,
        reward: Array,
        discount: Array,
        next_v: Array,
        next_target_v: Array,
        ratio: Array,
    ) -> Array:
        if self._array(discount).dtype == self.xp.bool:
            raise InputError("discount holds booleans: pass γ where an episode goes on, else 0.")
        v = self._precise(v)
        h, next_v = self._like(v, "h", h), self._like(v, "next_v", next_v)
        reward = self._like(v, "reward", reward, or_number=True)
        discount = self._like(v, "discount", discount, or_number=True)
        ratio = self._like(v, "ratio", ratio, or_number=True)
        target = next_v if next_target_v is None else self._like(v, "next_target_v", next_target_v)

        delta = reward + discount * target - v
        for_v, for_next_v, for_h = coefficients(rule, delta, h, discount, ratio)
        loss = self._constant(0.5 * delta**2)
        for coefficient, output in ((for_v, v), (for_next_v, next_v), (for_h, h)):
            # The bracket is zero, so it changes only the gradient.
            loss = loss - self._constant(coefficient) * (output - self._constant(output))
        return loss

    def _precise(self, values: Array) -> Array:
        """Widen half precision, in which a reward could vanish beside a large value."""
        values = self._array(values)
        return self._cast(values, self.xp.promote_types(values.dtype, self.xp.float32))

    def _like(self, model: Array, name: str, value: Any, or_number: bool = False) -> Array:
        """Return `value` with the type of `model`, whose shape it must have."""
        if or_number and isinstance(value, int | float):
            return value
        array = self._array(value, model)
        if not (or_number and array.ndim == 0):
            _check_shape(name, array, model.shape)
        return self._cast(array, model.dtype)


def _huber(threshold: float) -> Rule:
    _check_setting("threshold", threshold, zero_allowed=False)
    return Rule(CORRECTION, HUBER, threshold)


def _check_shape(name: str, array: Array, shape: tuple[int, ...]) -> None:
    # Broadcasting [B, 1] against [B] would pair every transition with every other.
    if tuple(array.shape) != tuple(shape):
        raise InputError(f"{name} has shape {tuple(array.shape)}, but needs {tuple(shape)}.")


def _check_setting(name: str, value: Any, zero_allowed: bool = True) -> None:
    if not isinstance(value, int | float):  # It may be traced, and then only its shape is known.
        if getattr(value, "ndim", None) != 0:
            raise InputError(f"{name} must be a single number.")
    elif not (0 <= value < math.inf and (zero_allowed or value > 0)):
        limit = "at least 0" if zero_allowed else "above 0"
        raise InputError(f"{name} = {value}: must be finite and {limit}.")
