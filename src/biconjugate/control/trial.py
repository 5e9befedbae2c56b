"""Control runs as a sweep sees them."""

import time
import traceback
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from biconjugate.control.algorithms import ALGORITHMS
from biconjugate.control.blueprint import Blueprint
from biconjugate.control.learner import FROZEN
from biconjugate.control.player import IN_EPISODE
from biconjugate.control.run import Run
from biconjugate.control.settings import ControlSettings
from biconjugate.environments.classic import TASKS
from biconjugate.foundation.errors import DivergenceError, InputError
from biconjugate.foundation.files import load_arrays, save_arrays
from biconjugate.foundation.fingerprint import digest_of
from biconjugate.foundation.settings import whole_number
from biconjugate.foundation.trials import PERFORMANCE, Monitor, Outcomes, Status, Trial
from biconjugate.foundation.user_code import UserCode

__all__ = ["ALGORITHMS", "ENVIRONMENTS", "SETTINGS", "resolve"]

ENVIRONMENTS = tuple(TASKS)
SETTINGS = ControlSettings

CURVE_POINTS = 200
CHECKPOINT_SECONDS = 120.0
_SHORTEST_INTERVAL = 50  # Steps between points; a step's credit hardly changes faster.
_OVERTIME = 10_000  # Steps allowed for the last episode to end, where there is no cutoff.


def resolve(algorithm: str, environment: Any, steps: int, settings: Mapping[str, Any]) -> Trial:
    blueprint = Blueprint.plan(algorithm, environment, settings)
    digest, rule = blueprint.environment.code_digest(), blueprint.rule
    if rule is not None:
        digest += rule.digest if isinstance(rule, UserCode) else digest_of(rule)
    return ControlTrial(
        algorithm=algorithm,
        environment=blueprint.environment.name,
        steps=whole_number("steps", steps, low=1),
        settings=blueprint.used_settings,
        code_digest=digest,
        measure="return",
        higher_is_better=True,
        releases_gil=blueprint.environment.is_compiled,
        memory_bytes=blueprint.memory_bytes,
        blueprint=blueprint,
    )


@dataclass(frozen=True)
class ControlTrial(Trial):
    blueprint: Blueprint

    def prepare(self) -> None:
        run, environment = Run(self.blueprint), self.blueprint.environment
        if environment.is_compiled:
            run.start(0, environment.make())
        else:
            run.learner.start_run(0)

    def run(self, seeds: Sequence[int], monitor: Monitor) -> Outcomes:
        points = min(CURVE_POINTS, -(-self.steps // _SHORTEST_INTERVAL))
        curve_steps = np.arange(1, points + 1) * self.steps // points
        run = Run(self.blueprint)
        names = [PERFORMANCE, *(run.learner.diagnostics.take() if run.learner.diagnostics else ())]
        curves = {name: np.full((len(seeds), points), np.nan, np.float32) for name in names}
        auc, final = np.full(len(seeds), np.nan), np.full(len(seeds), np.nan)
        # The steps that `auc`, `final` and each point of the curve average over.
        starts = [0, 0.75 * self.steps, 0, *curve_steps[:-1]]
        ranges = np.array([starts, [self.steps, self.steps, *curve_steps]])
        # One look at the disk serves all seeds: it would be a noticeable part of a short run.
        somewhere = monitor.checkpoint_path(seeds[0]) if len(seeds) else None
        may_resume = somewhere is not None and somewhere.parent.exists()
        statuses: list[Status] = []
        errors: list[str | None] = []
        for row, seed in enumerate(seeds):
            rows = {name: curve[row] for name, curve in curves.items()}
            attempt = _Attempt(run, monitor, seed, curve_steps, rows)
            status, error = attempt.play(may_resume)
            statuses.append(status)
            errors.append(error)
            means = _mean_credit(attempt.episodes, ranges)
            curves[PERFORMANCE][row] = means[2:]
            if status == "ok":
                auc[row], final[row] = means[:2]
        return Outcomes(statuses, errors, auc, final, curve_steps, curves)


def _mean_credit(episodes: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    """Average between `ranges[0]` and `ranges[1]`, crediting a step with its episode's return."""
    edges, sums = np.zeros((2, len(episodes) + 1))
    edges[1:] = episodes[:, 0]
    sums[1:] = ((edges[1:] - edges[:-1]) * episodes[:, 1]).cumsum()
    credit = np.interp(ranges, edges, sums, right=np.nan)
    return (credit[1] - credit[0]) / (ranges[1] - ranges[0])


class _RunnerStopped(BaseException):
    """Carries the runner's own exceptions past the handler for the environment's."""


class _Attempt:
    """One seed, from its start or its checkpoint to its curves."""

    def __init__(
        self,
        run: Run,
        monitor: Monitor,
        seed: int,
        curve_steps: np.ndarray,
        curves: dict[str, np.ndarray],
    ) -> None:
        self._run, self._monitor, self._seed = run, monitor, seed
        self._curve_steps, self._curves, self._steps = curve_steps, curves, int(curve_steps[-1])
        self._reported, self._saved_at = 0, time.monotonic()
        self.episodes = np.zeros((0, 2))

    def play(self, may_resume: bool) -> tuple[Status, str | None]:
        status: Status = "ok"
        error = None
        try:
            self._play(may_resume)
        except DivergenceError:
            status = "diverged"
        except _RunnerStopped as stop:
            raise stop.args[0] from None
        except Exception:
            status, error = "failed", traceback.format_exc()
        self._monitor.advance(self._steps - self._reported)
        return status, error

    def _play(self, may_resume: bool) -> None:
        run, learner, environment = self._run, self._run.learner, self._run.blueprint.environment
        env = environment.make()
        run.start(self._seed, env)
        try:
            if may_resume:
                self._resume()
            for point, stop in enumerate(self._curve_steps) if learner.diagnostics else ():
                if stop > run.steps:
                    self._advance(stop)
                    assert learner.diagnostics is not None
                    for name, value in learner.diagnostics.take().items():
                        self._curves[name][point] = value
            self._advance(self._steps)
            # A partial return would misjudge the last steps, so their episode is played out.
            learner.progress[FROZEN] = 1
            overtime = max(run.blueprint.settings.cutoff or 0, _OVERTIME)
            for _ in run.slices(self._steps + overtime, to_episode_end=True):
                self._report()
        finally:
            self.episodes = run.episodes
            if not environment.is_compiled:
                env.close()
        if learner.clock[IN_EPISODE]:
            self.episodes = np.vstack([self.episodes, [run.steps, learner.ledger.earned[0]]])

    def _advance(self, until: int) -> None:
        run = self._run
        for _ in run.slices(until):
            self._report()
            if time.monotonic() - self._saved_at > CHECKPOINT_SECONDS:
                if not run.blueprint.environment.is_compiled:
                    for _ in run.slices(min(until, run.steps + _OVERTIME), to_episode_end=True):
                        self._report()  # Between episodes there is nothing of theirs to lose.
                if run.steps < until:  # Otherwise an episode or a curve's point is under way.
                    self._as_runner(self._checkpoint)

    def _report(self) -> None:
        done = min(self._run.steps, self._steps)
        self._as_runner(self._monitor.advance, done - self._reported)
        self._reported = done

    def _as_runner(self, function: Any, *arguments: Any) -> None:
        try:
            function(*arguments)
        except Exception as error:
            raise _RunnerStopped(error) from None

    def _checkpoint(self) -> None:
        path: Path | None = self._monitor.checkpoint_path(self._seed)
        if path is not None:
            description, arrays = self._run.snapshot()
            curves = {f"curve.{name}": curve for name, curve in self._curves.items()}
            save_arrays(path, "checkpoint", 1, description, arrays | curves)
        self._saved_at = time.monotonic()

    def _resume(self) -> None:
        path = self._monitor.checkpoint_path(self._seed)
        if path is None or not path.exists():
            return
        try:
            description, arrays = load_arrays(path, "checkpoint", 1)
        except InputError:
            return  # A damaged checkpoint costs only the time to run again.
        for name, curve in self._curves.items():
            curve[:] = arrays.pop(f"curve.{name}")
        self._run.restore(description, arrays)
