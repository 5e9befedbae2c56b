"""A fair comparison of algorithms on one environment, as a two-stage study."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from biconjugate.experiments.families import family, family_of
from biconjugate.experiments.results import Results
from biconjugate.experiments.study_file import MAX_RUNS, is_swept
from biconjugate.experiments.sweep import run
from biconjugate.foundation.errors import InputError
from biconjugate.foundation.files import PathLike
from biconjugate.foundation.settings import whole_number

_CONTROL_ALGORITHMS, _PREDICTION_ALGORITHMS = ("qrc", "dqn"), ("tdrc", "tdc", "gtd2", "td")
_CONTROL_STEPS, _PREDICTION_STEPS = 100_000, 3_000
_STEPSIZE_FACTORS = (0.125, 0.25, 0.5, 1.0, 2.0, 4.0)  # Around each algorithm's default.
_PREDICTION_SEARCH = {"stepsize": [2.0**power for power in range(-10, 1)]}
_TARGET_REFRESHES = (1, 50, 500)
_MOST_SEARCH_SEEDS = 10


def compare(
    environment: Any,
    algorithms: str | Sequence[str] | None = None,
    *,
    out: PathLike,
    seeds: int = 50,
    steps: int | None = None,
    workers: int | None = None,
    progress: bool = True,
    **settings: Any,
) -> Results:
    """Search each algorithm's stepsize on some seeds, and run its best on `seeds` fresh ones.

    `settings`, such as `preset="thesis"`, hold for every algorithm. A list is searched, and a
    `stepsize`, `target_refresh` or `loss` given here replaces the usual search over it.
    """
    study = comparison_study(environment, algorithms, seeds, steps, settings)
    return run(study, out, workers=workers, progress=progress)


def comparison_study(
    environment: Any,
    algorithms: str | Sequence[str] | None,
    seeds: int,
    steps: int | None,
    settings: Mapping[str, Any],
) -> dict[str, Any]:
    if isinstance(algorithms, str):
        algorithms = algorithms.replace(",", " ").split()
    if algorithms is None:
        algorithms = _usual_algorithms(environment)
    if not algorithms:
        raise InputError("algorithms is empty. Name one or more, such as qrc,dqn.")
    is_control = family_of(algorithms[0]) is family("control")
    if steps is None:
        steps = _CONTROL_STEPS if is_control else _PREDICTION_STEPS
    steps, seeds = whole_number("steps", steps, 1), whole_number("seeds", seeds, 1, MAX_RUNS)
    given = {name: value for name, value in settings.items() if value is not None}
    fixed = {name: value for name, value in given.items() if not is_swept(name, value)}

    searches: dict[str, dict[str, Any]] = {}
    for algorithm in algorithms:
        defaults = family_of(algorithm).resolve(algorithm, environment, steps, fixed).settings
        search = _control_search(algorithm, defaults) if is_control else _PREDICTION_SEARCH
        if "threshold" in given:  # It belongs to the Huber loss.
            search = {name: values for name, values in search.items() if name != "loss"}
        searches[algorithm] = {**search, **given}
    return {
        "environments": [environment],
        "steps": steps,
        "seeds": seeds,
        # A prediction run costs next to nothing, so its search need not be sparing.
        "selection": {
            "seeds": min(math.ceil(seeds / 8), _MOST_SEARCH_SEEDS) if is_control else seeds
        },
        "algorithms": searches,
    }


def _usual_algorithms(environment: Any) -> Sequence[str]:
    if isinstance(environment, str) and environment in family("control").ENVIRONMENTS:
        return _CONTROL_ALGORITHMS
    is_problem = isinstance(environment, str) and environment in family("prediction").ENVIRONMENTS
    return _PREDICTION_ALGORITHMS if is_problem else _CONTROL_ALGORITHMS


def _control_search(algorithm: str, defaults: Mapping[str, Any]) -> dict[str, list[Any]]:
    search = {"stepsize": [factor * defaults["stepsize"] for factor in _STEPSIZE_FACTORS]}
    refresh = defaults.get("target_refresh") or 1
    if algorithm == "dqn" or refresh > 1:
        # The default takes the place of the nearest, so that it is always tried.
        nearest = min(_TARGET_REFRESHES, key=lambda usual: abs(math.log(usual / refresh)))
        search["target_refresh"] = [refresh if r == nearest else r for r in _TARGET_REFRESHES]
    if algorithm.endswith("dqn") and "loss" in defaults:
        search["loss"] = ["huber", "square"]  # Neither is better on every task.
    return search
