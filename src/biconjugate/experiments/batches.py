"""Batches: some seeds of one trial, which a worker runs in one call."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from biconjugate.foundation.trials import Outcomes, Trial

Advance = Callable[[int], None]


class Cancelled(BaseException):
    """Stops a trial. It is no `Exception`, so that nothing takes it for a failed run."""


@dataclass(frozen=True)
class Batch:
    trial: Trial
    config_id: str
    seeds: list[int]
    folder: Path | None  # The results folder, under which long runs keep checkpoints.

    def run(self, advance: Advance) -> Timed:
        started = time.perf_counter()
        outcomes = self.trial.run(self.seeds, _Monitor(self, advance))
        return Timed(outcomes, time.perf_counter() - started)

    def failure(self, reason: str) -> Timed:
        """Return the result for runs that took their process down with them."""
        count = len(self.seeds)
        unknown = np.full(count, np.nan)
        nothing = Outcomes(["failed"] * count, [reason] * count, unknown, unknown, np.empty(0), {})
        return Timed(nothing, 0.0)


@dataclass(frozen=True)
class Timed:
    outcomes: Outcomes
    seconds: float


@dataclass(frozen=True)
class Crash:
    """The process that ran a batch died."""

    reason: str


def checkpoints_in(folder: Path) -> Path:
    return folder / "checkpoints"


@dataclass(frozen=True)
class _Monitor:
    batch: Batch
    advance: Advance

    def checkpoint_path(self, seed: int) -> Path | None:
        if self.batch.folder is None:
            return None
        return checkpoints_in(self.batch.folder) / f"{self.batch.config_id}-{seed}.safetensors"
