"""Errors whose message is one line that a user can act on."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from types import ModuleType

# Other libraries' names for settings, which no likeness of spelling would find.
_OUR_NAMES = {
    "learning_rate": "stepsize",
    "lr": "stepsize",
    "alpha": "stepsize",
    "gamma": "discount",
    "lambda": "trace_decay",
    "net_arch": "hidden",
    "learning_starts": "warmup_steps",
    "target_update_interval": "target_refresh",
}


class BiconjugateError(Exception):
    """The command line prints these without a traceback."""


class InputError(BiconjugateError, ValueError):
    """A name, setting, array or file that cannot be used."""


class DivergenceError(BiconjugateError, ArithmeticError):
    """The weights are no longer finite."""


class MissingExtraError(BiconjugateError, ImportError):
    """An optional dependency is not installed."""

    @classmethod
    def about(cls, feature: str, extra: str) -> MissingExtraError:
        return cls(f'{feature} needs an extra: in the project folder, run pip install ".[{extra}]"')


def unknown_name(kind: str, name: str, known: Iterable[str]) -> InputError:
    """Return the error for a misspelt `name`, with the nearest of those that are allowed."""
    allowed = list(known)
    given = str(name).lower()
    if kind in ("setting", "key"):
        given = _OUR_NAMES.get(given, given)
    nearest = get_close_matches(given, allowed, n=1)
    suggestion = f" Did you mean {nearest[0]!r}?" if nearest else ""
    return InputError(f"Unknown {kind} {name!r}.{suggestion} Allowed: {', '.join(allowed)}.")


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError.about(module, extra) from error
