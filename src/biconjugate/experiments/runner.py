"""Feeding work to a pool in batches, and saving what comes back."""

import queue
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from biconjugate.experiments.batches import Batch, Crash, Timed
from biconjugate.experiments.interrupts import deferred_interrupts
from biconjugate.experiments.plan import Config, Work
from biconjugate.experiments.pools import Pool
from biconjugate.experiments.progress import SweepProgress
from biconjugate.experiments.store import Store
from biconjugate.experiments.writer import Writer

_BATCH_SECONDS = 1.0
_LARGEST_BATCH = 2_000


def run_work(work: Sequence[Work], pool: Pool, store: Store, progress: SweepProgress) -> None:
    """Run everything. However this ends, the batches that finished are saved."""
    pool.prepare(list({part.config.cost_class: part.config.trial for part in work}.values()))
    dealer, writer = _Dealer(work, store.folder), Writer(store)
    configs = {part.config.id: part.config for part in work}
    crashed: set[tuple[str, int]] = set()

    def accept(batch: Batch, result: Timed | Crash | BaseException) -> None:
        if isinstance(result, BaseException):
            raise result
        config = configs[batch.config_id]
        if isinstance(result, Crash):
            # Each seed is tried alone, and only one that kills a second worker is to blame.
            if (config.id, batch.seeds[0]) not in crashed:
                crashed.update((config.id, seed) for seed in batch.seeds)
                return dealer.retry_singly(config, batch.seeds)
            result = batch.failure(result.reason)
        writer.add(config, batch.seeds, result.outcomes)
        dealer.learn(config, result)
        progress.finish(len(batch.seeds), len(batch.seeds) * batch.trial.steps)

    with deferred_interrupts() as interrupted:
        try:
            under_way = 0
            while (dealer.runs or under_way) and not interrupted():
                workers = pool.workers()
                # A second batch for each worker keeps it busy while this thread writes a file.
                while dealer.runs and under_way < 2 * workers:
                    pool.submit(dealer.deal(workers))
                    under_way += 1
                progress.show(pool.steps_under_way())
                writer.save_if_due()
                with suppress(queue.Empty):
                    accept(*pool.finished.get(timeout=0.1))
                    under_way -= 1
        finally:
            while not pool.finished.empty():
                batch, result = pool.finished.get()
                if isinstance(result, Timed):
                    accept(batch, result)
            writer.save()


class _Dealer:
    """Cuts work into batches long enough to hide their overhead, and short enough to lose."""

    def __init__(self, work: Sequence[Work], folder: Path) -> None:
        self._waiting = deque(work)
        self._folder = folder
        self._sizes: dict[str, int] = {}  # By cost class, or by configuration.
        self.runs = sum(len(part.seeds) for part in work)

    def deal(self, workers: int) -> Batch:
        part = self._waiting.popleft()
        config = part.config
        size = self._sizes.get(config.id) or self._sizes.get(config.cost_class, 1)
        size = max(1, min(size, self.runs // workers))  # Towards the end, everyone gets some.
        if size < len(part.seeds):
            self._waiting.appendleft(Work(config, part.seeds[size:]))
        seeds = part.seeds[:size].tolist()
        self.runs -= len(seeds)
        return Batch(config.trial, config.id, seeds, self._folder)

    def retry_singly(self, config: Config, seeds: list[int]) -> None:
        self._waiting.extend(Work(config, np.array([seed])) for seed in seeds)
        self.runs += len(seeds)

    def learn(self, config: Config, result: Timed) -> None:
        status = result.outcomes.status
        fitting = int(len(status) * _BATCH_SECONDS / max(result.seconds, 1e-6))
        size = max(1, min(fitting, _LARGEST_BATCH))
        if all(each == "ok" for each in status):
            self._sizes[config.cost_class] = self._sizes[config.id] = size
        elif config.cost_class not in self._sizes:
            # Runs that end early say little about the next, which may take its full time.
            self._sizes[config.id] = min(size, 2 * len(status))
