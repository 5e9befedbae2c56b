"""Compiling a user's rule or task, with the helpers that it calls."""

import inspect
import random
from annotationlib import Format
from collections.abc import Callable
from types import CellType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core.errors import NumbaError

from biconjugate.foundation.errors import InputError
from biconjugate.foundation.fingerprint import ATTRIBUTES, GLOBALS, digest_of, is_users, names_in
from biconjugate.foundation.program import cause_of

_COMPILED: dict[str, Callable[..., Any]] = {}


def check_signature(role: str, function: Any, *parameters: str) -> None:
    """Refuse anything but a function that takes `parameters`."""
    plain = getattr(function, "py_func", function)
    expected = f"{role} must be a plain function of ({', '.join(parameters)})"
    if not isinstance(plain, FunctionType):
        raise InputError(f"{expected}, not {function!r}.")
    # An annotation may name what is imported only for a type checker.
    signature = inspect.signature(plain, annotation_format=Format.FORWARDREF)
    try:
        signature.bind(*parameters)
    except TypeError:
        found = ", ".join(signature.parameters)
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


def returned_kinds(compiled: Any, *arguments: types.Type) -> str:
    """Compile a user's function. Spell the tuple that it returns, such as 'fb' or 'ffi'."""
    try:
        compiled.compile(arguments)
    except NumbaError as error:
        raise InputError(
            f"Numba could not compile {compiled.__name__}. {cause_of(error)}"
        ) from error
    result = compiled.overloads[arguments].signature.return_type
    kinds = {types.Boolean: "b", types.Integer: "i", types.Float: "f"}
    members = result if isinstance(result, types.BaseTuple) else ()
    return "".join(next((k for t, k in kinds.items() if isinstance(m, t)), "?") for m in members)


def _frozen(value: Any, attributes: list[str], done: dict[Any, Any]) -> Any:
    """Return `value` with each of the user's functions that it leads to made compilable.

    Of a module, only the `attributes` that its user mentions are kept.
    """
    plain = getattr(value, "py_func", value)
    is_root = not done
    if not isinstance(plain, FunctionType | ModuleType) or not (is_root or is_users(plain)):
        return value
    key = plain if isinstance(plain, FunctionType) else (plain, *attributes)
    if key in done:
        return done[key]
    if isinstance(plain, ModuleType):
        done[key] = ModuleType(plain.__name__)
        source, namespace, names = vars(plain), vars(done[key]), attributes
    else:
        source, namespace = plain.__globals__, {"__name__": plain.__module__}
        names, attributes = (names_in(plain.__code__, *kind) for kind in (GLOBALS, ATTRIBUTES))
        cells = tuple(CellType() for _ in plain.__closure__ or ())
        copy = FunctionType(plain.__code__, namespace, plain.__name__, plain.__defaults__, cells)
        done[key] = numba.njit(error_model="numpy", boundscheck=True)(copy)
        for cell, original in zip(cells, plain.__closure__ or (), strict=True):
            cell.cell_contents = _frozen(original.cell_contents, attributes, done)
        if any(_draws_unseeded(source.get(name), attributes) for name in names):
            raise InputError(
                f"{plain.__name__} draws random numbers that no seed controls. In a task, draw "
                "them from its stream, with bc.streams."
            )
    namespace |= {name: _frozen(source[name], attributes, done) for name in names if name in source}
    return done[key]


def _draws_unseeded(value: Any, names: list[str]) -> bool:
    """Numba would give these a generator of its own, which differs from run to run."""
    if value is random or value is np.random or (value is np and "random" in names):
        return True
    return isinstance(getattr(value, "__self__", None), random.Random | np.random.RandomState)
