"""What a sweep needs from a learner. Control and prediction each provide a `Trial`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol

import numpy as np

Status = Literal["ok", "diverged", "failed"]

# The name of the curve that `auc` and `final` summarise. Any other curve is a diagnostic.
PERFORMANCE = "performance"


class Monitor(Protocol):
    """The runner's side of a trial in progress."""

    def advance(self, steps: int) -> None:
        """Report further finished steps, several times a second. Raises to stop the trial."""

    def checkpoint_path(self, seed: int) -> Path | None:
        """Return where a long run may keep its state and look for it, if anywhere."""


@dataclass(frozen=True)
class Outcomes:
    """The results of several seeds of one trial, in the order asked for.

    A run that diverged or failed has NaN for `auc` and `final`, and in its curves from there on.
    """

    status: Sequence[Status]
    errors: Sequence[str | None]  # The traceback of each failed run.
    auc: np.ndarray  # float64 [seeds]
    final: np.ndarray  # float64 [seeds]
    curve_steps: np.ndarray  # int64 [points]: the step at which each point is taken.
    curves: Mapping[str, np.ndarray]  # float32 [seeds, points]


@dataclass(frozen=True)
class Trial(ABC):
    """One algorithm on one environment, with checked settings. It travels by cloudpickle.

    A run's result depends on the first five fields and its seed, and on nothing else.
    """

    algorithm: str
    environment: str
    steps: int
    settings: Mapping[str, Any]  # Every setting in use, as JSON values, with presets expanded.
    code_digest: str  # Follows the user's own code; empty without any.
    measure: str  # What the performance curve shows, such as "return" or "RMSPBE".
    higher_is_better: bool
    releases_gil: bool  # Whether threads can run it side by side; otherwise it needs processes.
    memory_bytes: int  # What one run in progress holds.

    @abstractmethod
    def prepare(self) -> None:
        """Compile or load the kernels, so that timing and workers need not wait for them."""

    @abstractmethod
    def run(self, seeds: Sequence[int], monitor: Monitor) -> Outcomes:
        """Run each seed in turn. Several threads may call this at once."""
