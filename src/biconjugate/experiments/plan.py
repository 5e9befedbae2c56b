"""From a study to its runs: every grid point resolved, checked and given its identity."""

import hashlib
import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import polars as pl

from biconjugate.experiments.families import family_of
from biconjugate.experiments.store import RUN_KEY, STUDY_SCHEMA
from biconjugate.experiments.study_file import MAX_RUNS, Grid, Study, located
from biconjugate.foundation.errors import InputError
from biconjugate.foundation.trials import Trial

MAX_CONFIGS = 100_000


class Config:
    """A trial and its identity, which follows everything that its results depend on."""

    def __init__(self, trial: Trial) -> None:
        self.trial = trial
        self.settings = json.dumps(dict(trial.settings), sort_keys=True)
        identity = [trial.algorithm, trial.environment, trial.steps, trial.code_digest]
        self.id = hashlib.sha256((json.dumps(identity) + self.settings).encode()).hexdigest()[:16]

    @cached_property
    def cost_class(self) -> str:
        """Equal for trials that differ only in numbers, like stepsizes, that cost no time."""
        trial = self.trial
        sizes = [item for item in trial.settings.items() if not isinstance(item[1], float)]
        return repr((trial.algorithm, trial.environment, trial.steps, sizes))


@dataclass(frozen=True)
class Variant:
    """A labelled algorithm on one environment, and its configuration at each grid point."""

    label: str
    environment: str
    steps: int
    configs: dict[str, Config]  # By the values of the swept settings, as text.


@dataclass(frozen=True)
class Entry:
    """Seeds to run of one configuration, which is None while it is yet to be chosen."""

    variant: Variant
    config: Config | None
    stage: str
    seeds: np.ndarray


@dataclass(frozen=True)
class Work:
    config: Config
    seeds: np.ndarray

    @property
    def steps(self) -> int:
        return len(self.seeds) * self.config.trial.steps


@dataclass(frozen=True)
class Shard:
    index: int = 0
    count: int = 1

    @classmethod
    def parse(cls, text: str) -> Shard:
        index, _, count = str(text).replace(" ", "").partition("/")
        if not (index.isdecimal() and count.isdecimal() and int(index) < int(count)):
            raise InputError(f"shard = {text!r}: must be I/N with I from 0 to N - 1, such as 0/8.")
        return cls(int(index), int(count))


def resolve_variants(study: Study) -> list[Variant]:
    sizes = [math.prod(map(len, grid.axes.values())) for grid in study.grids]
    runs = sum(sizes) * len(study.seeds)
    if study.selection:
        runs = sum(sizes) * len(study.selection.seeds) + len(sizes) * len(study.seeds)
    for count, limit, what in (sum(sizes), MAX_CONFIGS, "configurations"), (runs, MAX_RUNS, "runs"):
        if count > limit:
            raise InputError(
                f"This study has {count:,} {what}, and the limit is {limit:,}. Narrow its grid, "
                "or split it into several studies."
            )
    variants = [_resolve(grid) for grid in study.grids]
    seen: dict[tuple[str, str, int], set[str]] = {}
    for variant in variants:
        ids = {config.id for config in variant.configs.values()}
        if seen.setdefault((variant.label, variant.environment, variant.steps), ids) != ids:
            raise InputError(
                f"Two environments are both called {variant.environment}, so their runs would be "
                "mixed. Make each with a function of its own name, or give each Problem a name=."
            )
    return variants


def _resolve(grid: Grid) -> Variant:
    resolve = family_of(grid.algorithm).resolve
    swept = sorted(name for name, values in grid.axes.items() if len(values) > 1)
    configs = {}
    with located(f"[algorithms.{grid.label}] on {grid.environment}"):
        for values in product(*grid.axes.values()):
            settings = dict(zip(grid.axes, values, strict=True))
            trial = resolve(grid.algorithm, grid.environment, grid.steps, settings)
            configs[", ".join(f"{name} = {settings[name]}" for name in swept)] = Config(trial)
    return Variant(grid.label, trial.environment, trial.steps, configs)


def plan_table(entries: Iterable[Entry]) -> pl.DataFrame:
    """Return entries in the form in which the store keeps a study."""
    entries = list(entries)
    rows: list[tuple[Any, ...]] = [
        (e.config and e.config.id, e.variant.label, e.variant.environment, e.variant.steps, e.stage)
        for e in entries
    ]
    described = pl.DataFrame(rows, schema=list(STUDY_SCHEMA.items())[:-1], orient="row")
    return described.with_columns(seeds=_seed_lists([entry.seeds for entry in entries]))


def planned_runs(entries: Iterable[Entry]) -> pl.DataFrame:
    """Return the configuration and seed of each run, once, in the order of the study."""
    runs = plan_table(entries).select("config_id", seed="seeds").drop_nulls().explode("seed")
    return runs.unique(maintain_order=True)


def missing_work(entries: Sequence[Entry], done: pl.DataFrame, shard: Shard) -> list[Work]:
    """Return what is left of a shard's share, which is dealt without regard to what is done."""
    share = planned_runs(entries).gather_every(shard.count, shard.index)
    missing = share.join(done, on=RUN_KEY, how="anti", maintain_order="left")
    counts = missing.group_by("config_id", maintain_order=True).agg("seed")
    ends = counts["seed"].list.len().cum_sum().to_numpy()
    seeds = np.split(counts["seed"].explode().to_numpy(), ends)[:-1]
    configs = {entry.config.id: entry.config for entry in entries if entry.config}
    return [Work(configs[id], part) for id, part in zip(counts["config_id"], seeds, strict=True)]


def _seed_lists(arrays: Sequence[np.ndarray]) -> pl.Series:
    # Entries share a few arrays of seeds, and each is converted once.
    distinct = {id(array): array for array in arrays}
    lists = pl.Series([pl.Series(array) for array in distinct.values()], dtype=pl.List(pl.Int64))
    positions = {key: position for position, key in enumerate(distinct)}
    return lists.gather([positions[id(array)] for array in arrays])
