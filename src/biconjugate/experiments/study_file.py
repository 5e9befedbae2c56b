"""Reading a study, from TOML or from a dictionary of the same form."""

import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from biconjugate.experiments.families import family_of
from biconjugate.foundation.errors import InputError, unknown_name
from biconjugate.foundation.files import PathLike
from biconjugate.foundation.settings import whole_number
from biconjugate.foundation.user_code import is_reference

MAX_RUNS = 5_000_000
# Selection counts its seeds from here, so that adding seeds to a study never meets them.
FIRST_SELECTION_SEED = 1_000_000_000

_STUDY_KEYS = ("environments", "algorithms", "seeds", "selection")
_LIST_SETTINGS = ("hidden", "convolutions")
_SEQUENCES = (list, tuple, range, np.ndarray)

StudySource = PathLike | Mapping[str, Any]


@dataclass(frozen=True)
class Grid:
    """One labelled algorithm on one environment, with the values to try for each setting."""

    label: str
    algorithm: str
    environment: Any
    steps: int
    axes: Mapping[str, list[Any]]


@dataclass(frozen=True)
class Selection:
    seeds: np.ndarray
    by: str | None  # "auc" or "final"; by default, the one that the report compares.
    across_environments: bool


@dataclass(frozen=True)
class Study:
    grids: list[Grid]
    seeds: np.ndarray
    selection: Selection | None


def read_study(source: StudySource) -> Study:
    if isinstance(source, Mapping):
        return _parse(source, Path())
    path = Path(source)
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it with that encoding.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None
    return _parse(document, path.parent)


@contextmanager
def located(place: str) -> Iterator[None]:
    """Say where in the study an error arose."""
    try:
        yield
    except InputError as error:
        raise InputError(f"In {place}: {error}") from None


def _parse(document: Mapping[str, Any], folder: Path) -> Study:
    algorithms = _tables("algorithms", document.get("algorithms"))
    environments = _tables("environments", document.get("environments"))
    known = {"steps": None}
    for label, table in algorithms:
        if not isinstance(label, str) or not isinstance(table.get("algorithm", label), str):
            raise InputError('An algorithm is named by text, such as "qrc".')
        try:
            known |= dict.fromkeys(family_of(table.get("algorithm", label)).SETTINGS.model_fields)
        except InputError as error:
            hint = "" if "algorithm" in table else ' To use it as a label, add algorithm = "...".'
            raise InputError(f"In [algorithms.{label}]: {error}{hint}") from None
    _check_keys(document, [*_STUDY_KEYS, *known])
    for key, names in ("algorithms", algorithms), ("environments", environments):
        if not names:
            example = "[algorithms.qrc]" if key == "algorithms" else 'environments = ["cartpole"]'
            raise InputError(f"The study names no {key}. Add, for example, {example}.")

    shared = _axes({k: v for k, v in document.items() if k not in _STUDY_KEYS}, known, folder)
    by_environment = []
    for environment, table in environments:
        with located(f"[environments.{environment}]"):
            by_environment.append((environment, _axes(table, known, folder)))
    grids = [
        grid
        for label, table in algorithms
        for grid in _grids(label, table, shared, by_environment, known, folder)
    ]
    seeds = _seeds(document.get("seeds"), first=0)
    with located("[selection]"):
        selection = _selection(document["selection"], seeds) if "selection" in document else None
    return Study(grids, seeds, selection)


def _grids(
    label: str,
    table: Mapping[str, Any],
    shared: dict[str, list[Any]],
    by_environment: list[tuple[Any, dict[str, list[Any]]]],
    known: Iterable[str],
    folder: Path,
) -> Iterator[Grid]:
    with located(f"[algorithms.{label}]"):
        _check_keys(table, ["algorithm", "environments", *known])
        own = {k: v for k, v in table.items() if k not in ("algorithm", "environments")}
        general = _axes(own, known, folder)
        if not isinstance(table.get("environments", {}), Mapping):
            raise InputError(
                "environments belongs at the top of the file, before the first [table]."
            )
        special = dict(_tables("environments", table.get("environments")))
        names = [name for name, _ in by_environment if isinstance(name, str)]
        for name in special:
            if name not in names:
                raise unknown_name("environment", name, names)
    for environment, local in by_environment:
        place = f"[algorithms.{label}.environments.{environment}]"
        with located(place):
            overrides = special.get(environment, {}) if isinstance(environment, str) else {}
            both = _axes(overrides, known, folder)
        for name in sorted(local.keys() & general.keys() - both.keys()):
            raise InputError(
                f"Both [environments.{environment}] and [algorithms.{label}] set {name}. "
                f"Say which holds in {place}."
            )
        axes = shared | local | general | both
        if "steps" not in axes:
            raise InputError("The study does not set steps. Add, for example, steps = 100_000.")
        (steps,) = axes.pop("steps")
        algorithm = table.get("algorithm", label)
        yield Grid(label, algorithm, _anchored(environment, folder), steps, axes)


def _tables(key: str, value: Any) -> list[tuple[Any, Mapping[str, Any]]]:
    """Return (name, settings) pairs from one name, a list of names, or a table of tables."""
    if value is None:
        return []
    if not isinstance(value, Mapping):
        names = value if isinstance(value, list | tuple) else [value]
        if any(isinstance(name, Mapping | list | int | float) for name in names):
            raise InputError(f"{key} must be a list of names, or tables such as [{key}.NAME].")
        return [(name, {}) for name in names]
    for name, table in value.items():
        if not isinstance(table, Mapping):
            raise InputError(f"{key}.{name} must be a table of settings, as in [{key}.NAME].")
    return list(value.items())


def _check_keys(table: Mapping[str, Any], allowed: Iterable[str]) -> None:
    allowed = list(allowed)
    for key, value in table.items():
        if key in allowed:
            continue
        if key in _STUDY_KEYS:
            raise InputError(f"{key} belongs at the top of the file, before the first [table].")
        error = unknown_name("key", key, allowed)
        if isinstance(value, Mapping) and "Did you mean" not in str(error):
            raise InputError(f"{error} A name with a dot in it needs quotes.")
        raise error


def _axes(table: Mapping[str, Any], known: Iterable[str], folder: Path) -> dict[str, list[Any]]:
    """Return the list of values to try for each setting."""
    _check_keys(table, known)
    axes = {}
    for name, value in table.items():
        if name == "steps":
            axes[name] = [whole_number(name, value, low=1)]
            continue
        swept = is_swept(name, value)
        if swept and len(value) == 0:
            raise InputError(f"{name} = []: give at least one value.")
        axes[name] = [_anchored(_plain(each), folder) for each in (value if swept else [value])]
    return axes


def is_swept(name: str, value: Any) -> bool:
    if isinstance(value, _SEQUENCES) and name in _LIST_SETTINGS:
        return any(isinstance(member, _SEQUENCES) for member in value)
    return isinstance(value, _SEQUENCES)


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value


def _anchored(value: Any, folder: Path) -> Any:
    """Take the path of a user's code as relative to the study's file."""
    if not is_reference(value):
        return value
    path, name = value.rsplit(":", 1)
    return f"{folder / path}:{name}"


def _seeds(value: Any, first: int) -> np.ndarray:
    if value is None:
        raise InputError("seeds is not set. Add a count, such as seeds = 30, or a list of seeds.")
    if not isinstance(value, _SEQUENCES):
        return first + np.arange(whole_number("seeds", value, 1, MAX_RUNS), dtype=np.int64)
    if not 1 <= len(value) <= MAX_RUNS:
        raise InputError(f"seeds must list from 1 to {MAX_RUNS:,} seeds.")
    return np.unique(np.array([whole_number("seeds", seed) for seed in value], dtype=np.int64))


def _selection(table: Any, fresh_seeds: np.ndarray) -> Selection:
    if not isinstance(table, Mapping):
        raise InputError("selection must be a table, with at least a count of seeds.")
    _check_keys(table, ("seeds", "by", "across_environments"))
    seeds = _seeds(table.get("seeds"), FIRST_SELECTION_SEED)
    if len(common := np.intersect1d(seeds, fresh_seeds)):
        raise InputError(
            f"seeds includes {common[0]}, on which the winners are also evaluated. List other "
            "seeds, or give a count."
        )
    by, across = table.get("by"), table.get("across_environments", False)
    if by not in (None, "auc", "final"):
        raise InputError(f'by = {by!r}: must be "auc" or "final".')
    if not isinstance(across, bool):
        raise InputError(f"across_environments = {across!r}: must be true or false.")
    return Selection(seeds, by, across)
