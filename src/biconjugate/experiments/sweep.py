"""Running a study: whatever its folder lacks, in one stage or two."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import polars as pl

from biconjugate.experiments.estimate import core_seconds
from biconjugate.experiments.machine import count_workers
from biconjugate.experiments.plan import (
    Config,
    Entry,
    Shard,
    Work,
    missing_work,
    plan_table,
    planned_runs,
    resolve_variants,
)
from biconjugate.experiments.pools import LocalPool, Pool
from biconjugate.experiments.progress import SweepProgress, describe_seconds
from biconjugate.experiments.results import Results
from biconjugate.experiments.runner import run_work
from biconjugate.experiments.selection import choose, selection_entries
from biconjugate.experiments.store import Store
from biconjugate.experiments.study_file import StudySource, read_study
from biconjugate.experiments.writer import discard_checkpoints
from biconjugate.foundation.errors import InputError
from biconjugate.foundation.files import PathLike


def run(
    study: StudySource,
    out: PathLike,
    *,
    workers: int | None = None,
    shard: str | None = None,
    scheduler: Any = None,
    progress: bool = True,
) -> Results:
    """Run what `out` lacks of a study, and return the study's runs.

    Args:
        study: A TOML file, or a dictionary of the same form.
        out: The results folder.
        workers: How many runs at once. By default, one for each processor.
        shard: "I/N", to do only part I of N, counting from 0.
        scheduler: A Dask scheduler's address, or a Dask client or cluster.
        progress: Whether to show progress on standard error.
    """
    sweep = Sweep(study, out, workers=workers, shard=shard, scheduler=scheduler)
    sweep.run(progress)
    return sweep.results()


def dry_run(
    study: StudySource, out: PathLike, *, workers: int | None = None, shard: str | None = None
) -> Estimate:
    """Check a study, count its runs and estimate their time here. Nothing is written."""
    return Sweep(study, out, workers=workers, shard=shard).estimate()


@dataclass(frozen=True)
class Estimate:
    runs: int
    missing: int
    core_seconds: float
    workers: int

    @property
    def seconds(self) -> float:
        return self.core_seconds / max(min(self.workers, self.missing), 1)

    def __str__(self) -> str:
        text = f"{self.runs:,} runs, {self.missing:,} to do"
        if not self.missing:
            return f"{text}."
        return (
            f"{text}: about {describe_seconds(self.seconds)} with workers = {self.workers} "
            f"({describe_seconds(self.core_seconds)} on one core of this machine)."
        )


class Sweep:
    """A checked study and its folder. Making one does no work and writes nothing."""

    def __init__(
        self,
        study: StudySource,
        out: PathLike,
        *,
        workers: int | None = None,
        shard: str | None = None,
        scheduler: Any = None,
    ) -> None:
        if scheduler is not None and workers is not None:
            raise InputError("Give workers or scheduler, not both: Dask has its own workers.")
        self._shard = Shard() if shard is None else Shard.parse(shard)
        self._scheduler = scheduler
        self._study = read_study(study)
        self.variants = resolve_variants(self._study)
        self._selecting: list[Entry] = []
        if self._study.selection:
            self._selecting = selection_entries(self.variants, self._study.selection)
        largest = max(c.trial.memory_bytes for v in self.variants for c in v.configs.values())
        self._workers = count_workers(workers, largest if scheduler is None else 0)
        self._store = Store(out)
        self.winners: Sequence[Config] | None = None
        self.new_runs = 0

    def run(self, shown: bool = True) -> None:
        with ExitStack() as stack:
            progress = stack.enter_context(SweepProgress(shown))
            pool: Pool | None = None

            def do(activity: str, work: list[Work], later: list[Work]) -> None:
                nonlocal pool
                if work:
                    pool = pool or stack.enter_context(closing(self._new_pool()))
                self._store.record_study(plan_table(self._entries()))
                if work and pool:
                    progress.expect(activity, _runs(work + later), _steps(work + later))
                    run_work(work, pool, self._store, progress)
                    self.new_runs = progress.runs

            discard_checkpoints(self._store, self._done())
            if self._study.selection:
                if work := self._missing(self._selecting):
                    do("Choosing settings", work, self._likely_evaluation())
                    self._store.refresh()
                self._choose()
            activity = "Evaluating" if self._study.selection else "Running"
            do(activity, self._missing(self._main_entries()), [])
        if self._study.selection and self.winners is None:
            logging.getLogger("biconjugate").warning(
                "Choosing settings needs the other shards' runs. Once they are all in this "
                "folder, run every shard again to evaluate the winners."
            )

    def remaining(self) -> list[Work]:
        """Return the runs to do. Until winners are chosen, other settings stand in for them."""
        if self._study.selection:
            self._choose()
        work = self._missing(self._entries())
        if self._study.selection and self.winners is None:
            work += self._likely_evaluation()
        return work

    def estimate(self) -> Estimate:
        work = self.remaining()
        runs = len(planned_runs(self._entries()))
        if self._study.selection and self.winners is None:
            runs += len(self.variants) * len(self._study.seeds)
        return Estimate(runs, _runs(work), core_seconds(work), self._workers)

    def results(self) -> Results:
        self._store.refresh()
        # Another command may have started since, with other labels or winners.
        self._store.prefer_study(plan_table(self._entries()))
        return Results.of(self._store, only=planned_runs(self._entries()))

    def _new_pool(self) -> Pool:
        if self._scheduler is None:
            return LocalPool(self._workers)
        from biconjugate.experiments.dask_pool import DaskPool

        return DaskPool(self._scheduler)

    def _choose(self) -> None:
        """Choose the winners, unless some other shard has yet to do its part."""
        assert self._study.selection
        outcomes = self._store.outcomes()
        if not missing_work(self._selecting, outcomes, Shard()):
            self.winners = choose(self.variants, self._study.selection, outcomes)

    def _entries(self) -> list[Entry]:
        return self._selecting + self._main_entries()

    def _main_entries(self) -> list[Entry]:
        seeds = self._study.seeds
        if not self._study.selection:
            return [Entry(v, c, "sweep", seeds) for v in self.variants for c in v.configs.values()]
        pairs = zip_longest(self.variants, self.winners or [])
        return [Entry(variant, winner, "evaluation", seeds) for variant, winner in pairs]

    def _likely_evaluation(self) -> list[Work]:
        """Stand in for the winners' runs while they are unknown, for estimates of time."""
        seeds = self._study.seeds
        entries = [Entry(v, next(iter(v.configs.values())), "", seeds) for v in self.variants]
        return missing_work(entries, self._store.outcomes().clear(), self._shard)

    def _missing(self, entries: Sequence[Entry]) -> list[Work]:
        return missing_work(entries, self._done(), self._shard)

    def _done(self) -> pl.DataFrame:
        # A failure may have had an outside cause, so it is tried again. Divergence would recur.
        return self._store.outcomes().filter(pl.col("status") != "failed")


def _runs(work: Sequence[Work]) -> int:
    return sum(len(part.seeds) for part in work)


def _steps(work: Sequence[Work]) -> int:
    return sum(part.steps for part in work)
