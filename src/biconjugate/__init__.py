"""Fast, reliable value-based reinforcement learning with biconjugate Bellman errors."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Names are imported on first use, so that `biconjugate --help` does not wait for Numba.
_HOMES = {
    "Agent": "control.agent",
    "Task": "environments.task",
    "Predictor": "prediction.predictor",
    "Active": "environments.features",
    "TileCoder": "environments.features",
    "BiconjugateError": "foundation.errors",
    "InputError": "foundation.errors",
    "DivergenceError": "foundation.errors",
    "estimate": "estimation.estimator",
    "ValueModel": "estimation.model",
    "NoAnswerError": "estimation.fixed_point",
    "report": "analysis.report",
    "Results": "experiments.results",
    "compare": "experiments.comparison",
    "dry_run": "experiments.sweep",
    "load_results": "experiments.results",
    "run": "experiments.sweep",
    "status": "experiments.status",
}
_SUBMODULES = {
    "exact": "exact",
    "plots": "analysis.plots",
    "rules": "rules",
    "stats": "stats",
    "streams": "foundation.streams",
}

if TYPE_CHECKING:
    from biconjugate.analysis import plots as plots
    from biconjugate.analysis.report import report as report
    from biconjugate.control.agent import Agent as Agent
    from biconjugate.environments.features import Active as Active
    from biconjugate.environments.features import TileCoder as TileCoder
    from biconjugate.environments.task import Task as Task
    from biconjugate.estimation.estimator import estimate as estimate
    from biconjugate.estimation.fixed_point import NoAnswerError as NoAnswerError
    from biconjugate.estimation.model import ValueModel as ValueModel
    from biconjugate.experiments.comparison import compare as compare
    from biconjugate.experiments.results import Results as Results
    from biconjugate.experiments.results import load_results as load_results
    from biconjugate.experiments.status import status as status
    from biconjugate.experiments.sweep import dry_run as dry_run
    from biconjugate.experiments.sweep import run as run
    from biconjugate.foundation import streams as streams
    from biconjugate.foundation.errors import BiconjugateError as BiconjugateError
    from biconjugate.foundation.errors import DivergenceError as DivergenceError
    from biconjugate.foundation.errors import InputError as InputError
    from biconjugate.prediction.predictor import Predictor as Predictor


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"{__name__}.{_SUBMODULES[name]}")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted([*_HOMES, *_SUBMODULES, "__version__"])
