"""A family of trials whose outcomes are simple formulas, for testing the sweep machinery."""

import os
import time
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from biconjugate.foundation.settings import Settings
from biconjugate.foundation.trials import Outcomes, Trial

# Environments are named "peak-X", where X is the best stepsize. Those that start with "python"
# hold the GIL, and those that start with "error" are better when lower.
ALGORITHMS = dict.fromkeys(["left", "right"], SimpleNamespace(summary="A formula."))
ENVIRONMENTS = ["peak-1", "peak-2"]
CALLS = []  # (environment, stepsize, seeds) of each call made in this process.


class SETTINGS(Settings):
    stepsize: float = 1.0
    hidden: list[int] | None = None
    diagnostics: bool = False
    diverge_on: int | None = None
    fail_on: int | None = None
    crash_on: int | None = None
    seconds: float | None = None
    gigabytes: float | None = None


def score(environment, stepsize, seed):
    return -abs(stepsize - float(environment.rpartition("-")[2])) + (seed % 7) / 100


@dataclass(frozen=True)
class FakeTrial(Trial):
    def prepare(self):
        pass

    def run(self, seeds, monitor):
        settings = SETTINGS(**self.settings)
        CALLS.append((self.environment, settings.stepsize, list(seeds)))
        for seed in seeds:
            if seed == settings.crash_on:
                os._exit(9)
            if settings.seconds and (checkpoint := monitor.checkpoint_path(seed)):
                checkpoint.parent.mkdir(exist_ok=True)
                checkpoint.write_text(str(os.getpid()))
            for _ in range(round((settings.seconds or 0) / 0.01)):
                time.sleep(0.01)
                monitor.advance(round(self.steps * 0.01 / settings.seconds))
        fails = not Path("mended").exists()
        lost = {settings.diverge_on: "diverged", settings.fail_on if fails else None: "failed"}
        status = [lost.get(seed, "ok") for seed in seeds]
        auc = np.array([score(self.environment, settings.stepsize, seed) for seed in seeds])
        auc = np.where(np.array(status) == "ok", auc if self.higher_is_better else -auc, np.nan)
        curves = {"performance": (auc[:, None] + np.arange(4)).astype(np.float32)}
        if settings.diagnostics:
            curves["h"] = -curves["performance"]
        errors = ["Traceback\nOSError: no licence" if s == "failed" else None for s in status]
        return Outcomes(status, errors, auc, auc + 3, self.steps // 4 * np.arange(1, 5), curves)


def resolve(algorithm, environment, steps, settings):
    parsed = SETTINGS.parse(settings)
    return FakeTrial(
        algorithm,
        environment,
        steps,
        {"stepsize": parsed.stepsize} | parsed.model_dump(exclude_defaults=True),
        code_digest=os.environ.get("FAKE_CODE", ""),
        measure="return",
        higher_is_better=not environment.startswith("error"),
        releases_gil=not environment.startswith("python"),
        memory_bytes=int((parsed.gigabytes or 0) * 1e9),
    )


def study(**changes):
    grid = {"left": {"stepsize": [1.0, 2.0]}, "right": {}}
    return {"environments": ["peak-1"], "steps": 100, "seeds": 5, "algorithms": grid} | changes


def seeds_run():
    """Return and forget the (stepsize, seed) pairs that have run in this process."""
    pairs = sorted((stepsize, seed) for _, stepsize, seeds in CALLS for seed in seeds)
    CALLS.clear()
    return pairs
