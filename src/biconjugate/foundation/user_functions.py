"""Compiling a user's rule or task, with the helpers that it calls."""

import inspect
from collections.abc import Callable
from types import CellType, FunctionType, ModuleType
from typing import Any

import numba

from biconjugate.foundation.errors import InputError
from biconjugate.foundation.fingerprint import digest_of, is_users, names_in

_COMPILED: dict[str, Callable[..., Any]] = {}


def check_signature(role: str, function: Any, *parameters: str) -> None:
    """Refuse anything but a function that takes `parameters`."""
    plain = getattr(function, "py_func", function)
    expected = f"{role} must be a plain function of ({', '.join(parameters)})"
    if not isinstance(plain, FunctionType):
        raise InputError(f"{expected}, not {function!r}.")
    try:
        inspect.signature(plain).bind(*parameters)
    except TypeError:
        found = ", ".join(inspect.signature(plain).parameters)
        raise InputError(f"{expected}, but {plain.__name__} takes ({found}).") from None


def users_function(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return a version of `function` that operations can call, with its indices checked.

    Numba freezes the constants and helpers that a function uses. When one has changed, as it may
    in a notebook, this returns a new version; otherwise it returns the same one.
    """
    digest = digest_of(function)
    if digest not in _COMPILED:
        _COMPILED[digest] = _frozen(function, [], {})
    return _COMPILED[digest]


def _frozen(value: Any, wanted: list[str], done: dict[Any, Any]) -> Any:
    """Return `value` with each of the user's functions that it leads to made compilable."""
    plain = getattr(value, "py_func", value)
    is_root = not done
    if not isinstance(plain, FunctionType | ModuleType) or not (is_root or is_users(plain)):
        return value
    key = plain if isinstance(plain, FunctionType) else (plain, *wanted)
    if key in done:
        return done[key]
    if isinstance(plain, ModuleType):
        done[key] = ModuleType(plain.__name__)
        source, namespace = vars(plain), vars(done[key])
    else:
        source, namespace = plain.__globals__, {"__name__": plain.__module__}
        wanted, cells = names_in(plain.__code__), tuple(CellType() for _ in plain.__closure__ or ())
        copy = FunctionType(plain.__code__, namespace, plain.__name__, plain.__defaults__, cells)
        done[key] = numba.njit(error_model="numpy", boundscheck=True)(copy)
        for cell, original in zip(cells, plain.__closure__ or (), strict=True):
            cell.cell_contents = _frozen(original.cell_contents, wanted, done)
    namespace |= {name: _frozen(source[name], wanted, done) for name in wanted if name in source}
    return done[key]
