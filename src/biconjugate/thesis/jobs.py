"""The work behind a figure: sweeps, or blocks of closed-form solutions. Both resume."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from biconjugate.analysis.comparison import Comparison, compare
from biconjugate.experiments.estimate import core_seconds
from biconjugate.experiments.families import family_of
from biconjugate.experiments.machine import count_workers
from biconjugate.experiments.plan import Config, Shard, Work
from biconjugate.experiments.study_file import read_study
from biconjugate.experiments.sweep import Sweep
from biconjugate.foundation.errors import BiconjugateError, InputError
from biconjugate.foundation.files import load_arrays, save_arrays

SCALES = ("quick", "standard", "full")

Tasks = dict[str, Comparison]  # By environment.


def pick[Value](scale: str, quick: Value, standard: Value, full: Value) -> Value:
    return (quick, standard, full)[SCALES.index(scale)]


def powers_of_two(lowest: int, highest: int, step: int = 1) -> list[float]:
    return [2.0**power for power in range(lowest, highest + 1, step)]


@dataclass
class Lab:
    """Where jobs run, and what has been learned about their cost."""

    out: Path
    workers: int | None = None
    shard: str | None = None
    scheduler: Any = None
    _counted: dict[Any, set[int]] = field(default_factory=lambda: defaultdict(set))
    _rates: dict[Any, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.share = Shard() if self.shard is None else Shard.parse(self.shard)
        self.threads = count_workers(self.workers, 0)

    def sweep(self, study: Mapping[str, Any], store: str) -> Sweep:
        where = {"workers": self.workers, "shard": self.shard, "scheduler": self.scheduler}
        return Sweep(study, self.out / "runs" / store, **where)

    def cost(self, key: Any, seeds: Sequence[int], kind: Any, probe: Callable[[], float]) -> float:
        """Count the seeds that no earlier figure has asked for. Each kind is timed once."""
        new = set(seeds) - self._counted[key]
        self._counted[key] |= new
        if new and kind not in self._rates:
            self._rates[kind] = probe()
        return len(new) * self._rates.get(kind, 0.0)


class Job(Protocol):
    @property
    def shortened(self) -> bool:
        """Whether runs end sooner than the thesis's, and so cannot settle its claims."""

    def core_seconds(self, lab: Lab) -> float: ...

    def run(self, lab: Lab) -> Any:
        """Do what is missing and return the data, or None if this is one shard of several."""

    def describe(self, data: Any) -> str: ...


@dataclass(frozen=True)
class Study:
    """Studies as `bc.run` takes them. `then` runs the first one's winners again, with changes."""

    store: str
    parts: list[dict[str, Any]]
    then: dict[str, Any] | None = None
    shortened: bool = False

    def core_seconds(self, lab: Lab) -> float:
        total = 0.0
        for sweep in self._sweeps(lab, stand_in=True):
            for work in sweep.remaining():
                trial = work.config.trial
                # Linear learners all cost about the same.
                kind = (trial.environment, trial.higher_is_better and trial.algorithm)
                probe = partial(_seconds_per_step, work)
                total += trial.steps * lab.cost(work.config.id, work.seeds.tolist(), kind, probe)
        return total

    def run(self, lab: Lab) -> Tasks | None:
        tasks: Tasks = {}
        for sweep in self._sweeps(lab, stand_in=False):
            sweep.run()
            if lab.shard is None:
                tasks |= _tasks(sweep)
        return tasks if lab.shard is None else None

    def describe(self, data: Tasks) -> str:
        groups = defaultdict(list)
        for name, task in data.items():
            groups[f"{len(task.entries[0].scores):,} seeds of {task.steps:,} steps"].append(name)
        sizes = [
            f"{size} ({', '.join(names)})" if len(groups) > 1 else size
            for size, names in groups.items()
        ]
        text = "; ".join(sizes)
        if selection := self.parts[0].get("selection"):
            grids = read_study(self.parts[0]).grids
            most = max(math.prod(map(len, grid.axes.values())) for grid in grids)
            seeds = f"{selection['seeds']:,} other seed{'s' * (selection['seeds'] > 1)}"
            text += f". Each algorithm's setting was chosen from up to {most}, on {seeds}"
        return text

    def _sweeps(self, lab: Lab, stand_in: bool) -> Iterator[Sweep]:
        """Yield each sweep once its caller has dealt with the one before."""
        first = lab.sweep(self.parts[0], self.store)
        yield first
        for part in self.parts[1:]:
            yield lab.sweep(part, self.store)
        if self.then and (first.winners or stand_in):
            yield lab.sweep(self._follow_up(first), self.store)

    def _follow_up(self, first: Sweep) -> dict[str, Any]:
        study = {**self.parts[0], **(self.then or {})}
        del study["selection"]
        tables = {label: {**own, "environments": {}} for label, own in study["algorithms"].items()}
        # For an estimate of time, any setting can stand in for a winner.
        winners = first.winners or [next(iter(v.configs.values())) for v in first.variants]
        for variant, winner in zip(first.variants, winners, strict=True):
            if variant.environment in study["environments"]:
                table = tables[variant.label]
                swept = [name for name, value in table.items() if isinstance(value, list)]
                chosen = {name: winner.trial.settings[name] for name in swept}
                table["environments"][variant.environment] = chosen
        return study | {"algorithms": tables}


def _seconds_per_step(work: Work) -> float:
    trial = work.config.trial
    if trial.settings.get("warmup_steps"):  # Or the probe would end before learning starts.
        settings = {**trial.settings, "warmup_steps": 0}
        resolve = family_of(trial.algorithm).resolve
        trial = resolve(trial.algorithm, trial.environment, trial.steps, settings)
    return core_seconds([Work(Config(trial), work.seeds)]) / work.steps


def _tasks(sweep: Sweep) -> Tasks:
    results = sweep.results()
    failed = results.runs.filter(status="failed")
    if len(failed):  # A crash says nothing about an algorithm, so it must not reach a verdict.
        raise BiconjugateError(
            f"{len(failed):,} runs failed, first on {failed['environment'][0]} "
            f"({str(failed['error'][0]).strip().splitlines()[-1]}). Repeat the command to retry."
        )
    names = dict.fromkeys(variant.environment for variant in sweep.variants)
    return {name: compare(results.filter(environment=name))[0] for name in names}


@dataclass(frozen=True)
class Blocks:
    """Random draws that `solve(seed, draws)` sums up a block at a time, each kept in a file."""

    store: str
    solve: Callable[[int, int], dict[str, np.ndarray]]
    draws: int
    size: int
    shortened = False

    def core_seconds(self, lab: Lab) -> float:
        def probe() -> float:
            start = time.perf_counter()
            self.solve(0, self.size // 10)
            return 10 * (time.perf_counter() - start)

        return lab.cost(self.store, self._missing(lab), self.store, probe)

    def run(self, lab: Lab) -> dict[str, np.ndarray] | None:
        def save(block: int) -> None:
            save_arrays(self._path(lab, block), "sums", 1, {}, self.solve(block, self.size))

        pool = ThreadPoolExecutor(lab.threads)
        try:
            list(pool.map(save, self._missing(lab)))
        finally:
            pool.shutdown(cancel_futures=True)
        if lab.shard is not None:
            return None
        blocks = [self._load(lab, block) or {} for block in range(self.draws // self.size)]
        return {name: np.sum([block[name] for block in blocks], axis=0) for name in blocks[0]}

    def describe(self, data: Any) -> str:
        return f"{self.draws:,} random draws"

    def _missing(self, lab: Lab) -> list[int]:
        share = range(lab.share.index, self.draws // self.size, lab.share.count)
        return [block for block in share if self._load(lab, block) is None]

    def _path(self, lab: Lab, block: int) -> Path:
        return lab.out / "runs" / self.store / f"{self.size}-{block}.safetensors"

    def _load(self, lab: Lab, block: int) -> dict[str, np.ndarray] | None:
        try:
            return load_arrays(self._path(lab, block), "sums", 1)[1]
        except InputError:
            return None  # A missing or damaged block costs only the time to solve it.
