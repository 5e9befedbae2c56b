"""From stored runs to tables, a verdict, plots and the report."""

from importlib import import_module
from types import ModuleType


def __getattr__(name: str) -> ModuleType:
    if name == "plots":  # Imported on first use, so that tables do not wait for Matplotlib.
        return import_module(f"{__name__}.plots")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
