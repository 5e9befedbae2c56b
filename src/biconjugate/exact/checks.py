"""Checks on arrays, whose errors name the field and the entry at fault."""

from typing import Any

import numpy as np

from biconjugate.foundation.errors import InputError

MAX_STATES = 10_000  # The analysis holds dense matrices: 800 MB each at this size.
ROUNDING = 1e-6  # How far from 1 typed or single-precision probabilities may sum.

Shape = tuple[int | None, ...]  # None allows any length but zero.


def numbers(name: str, value: Any, *shapes: Shape) -> np.ndarray:
    """Return `value` as finite float64 numbers, in one of `shapes`."""
    try:
        array = np.asarray(value.toarray() if hasattr(value, "toarray") else value)
        if value is None or array.dtype.kind not in "biufO":
            raise TypeError
        array = array.astype(np.float64, copy=False)
    except TypeError, ValueError:
        raise InputError(f"{name} must be real numbers, in rows of equal length.") from None
    if not any(_fits(array.shape, shape) for shape in shapes):
        allowed = " or ".join(str(shape).replace("None", "any") for shape in shapes)
        raise InputError(f"{name} has shape {array.shape}, but must have shape {allowed}.")
    require(name, array, np.isfinite(array), "be finite")
    return array


def require(name: str, array: np.ndarray, holds: Any, rule: str) -> None:
    """Refuse `array` unless `holds` is true of every entry."""
    if not holds.all():
        index = np.unravel_index(np.argmin(holds), array.shape)
        raise InputError(f"{entry(name, index)} is {array[index]:g}, but must {rule}.")


def entry(name: str, index: Any) -> str:
    return f"{name}[{', '.join(map(str, index))}]" if len(index) else name


def fractions(name: str, value: Any, *shapes: Shape) -> np.ndarray:
    array = numbers(name, value, *shapes)
    require(name, array, (array >= 0) & (array <= 1), "be from 0 to 1")
    return array


def non_negative(name: str, value: Any, *shapes: Shape) -> np.ndarray:
    array = numbers(name, value, *shapes)
    require(name, array, array >= 0, "not be negative")
    return array


def distributions(name: str, value: Any, *shapes: Shape) -> np.ndarray:
    """Return probabilities that sum to 1 along the last axis."""
    array = non_negative(name, value, *shapes)
    totals = array.sum(axis=-1, keepdims=True)
    check_totals(name, totals[..., 0], abs(totals[..., 0] - 1) <= ROUNDING * 2, "to 1")
    return array / totals


def check_totals(name: str, totals: np.ndarray, holds: Any, rule: str) -> None:
    if not holds.all():
        index = np.unravel_index(np.argmin(holds), totals.shape)
        raise InputError(
            f"The probabilities {entry(name, index)} sum to {totals[index]:.7g}, "
            f"but must sum {rule}."
        )


def state_weighting(value: Any, states: int) -> np.ndarray:
    weighting = non_negative("weighting", value, (states,))
    if not weighting.any():
        raise InputError("weighting is zero in every state.")
    return weighting


def check_size(states: int) -> None:
    if states > MAX_STATES:
        raise InputError(f"Exact analysis takes up to {MAX_STATES:,} states, not {states:,}.")


def frozen(array: np.ndarray) -> np.ndarray:
    """Return a read-only copy, so that results computed from it cannot go stale."""
    copy = np.array(array)
    copy.flags.writeable = False
    return copy


def _fits(shape: tuple[int, ...], allowed: Shape) -> bool:
    return len(shape) == len(allowed) and all(
        length > 0 if wanted is None else length == wanted
        for length, wanted in zip(shape, allowed, strict=True)
    )
