"""The two families of algorithms. An algorithm's name decides to which it belongs."""

from collections.abc import Iterator
from importlib import import_module
from types import ModuleType

from biconjugate.foundation.errors import unknown_name

FAMILIES = ("control", "prediction")


def family(name: str) -> ModuleType:
    """Return a module with `ALGORITHMS`, `ENVIRONMENTS`, `SETTINGS` and `resolve`."""
    return import_module(f"biconjugate.{name}.trial")


def families() -> Iterator[ModuleType]:
    return map(family, FAMILIES)  # Lazily, since a sweep seldom needs both.


def family_of(algorithm: str) -> ModuleType:
    for module in families():
        if algorithm in module.ALGORITHMS:
            return module
    raise unknown_name("algorithm", algorithm, [a for m in families() for a in m.ALGORITHMS])
