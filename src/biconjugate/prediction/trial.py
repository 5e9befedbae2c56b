"""Prediction in sweeps: a linear algorithm on a finite problem, measured against its model."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, Literal

import numpy as np
from pydantic import Field

from biconjugate.exact import problems
from biconjugate.exact.algorithms import ALGORITHMS
from biconjugate.exact.problem import Problem
from biconjugate.foundation.errors import InputError, unknown_name
from biconjugate.foundation.program import Program
from biconjugate.foundation.settings import whole_number
from biconjugate.foundation.streams import new_stream
from biconjugate.foundation.trials import PERFORMANCE, Monitor, Outcomes, Status, Trial
from biconjugate.foundation.user_code import UserCode, is_reference
from biconjugate.prediction import linear, simulation
from biconjugate.prediction.settings import LearnerSettings, settings_in_use
from biconjugate.prediction.simulation import MEASURE_EVERY, RUN, STEP, Record, Simulator

__all__ = ["ALGORITHMS", "ENVIRONMENTS", "SETTINGS", "resolve"]

ENVIRONMENTS = tuple(problems.PROBLEMS)

# Chapter 4 runs these with Adagrad. Chapter 6 keeps its stepsizes constant.
_ADAGRAD_PROBLEMS = {"walk-tabular", "walk-inverted", "walk-dependent", "baird"}
_ADAGRAD_PROBLEMS |= {"boyan", "boyan-research"}
_WORK_PER_CALL = 20_000_000  # Features times steps between two returns to Python.

Source = str | UserCode | Problem


class TrialSettings(LearnerSettings):
    preset: Literal["thesis"] | None = Field(
        None, description="The thesis's optimizer: Adagrad on the problems of its chapter 4."
    )
    metric: Literal["rmspbe", "rmsbe", "rmsve", "msve"] = Field(
        "rmspbe", description="The error to measure: projected Bellman, Bellman or value."
    )
    reward_scale: float = Field(1.0, description="What to multiply the problem's rewards by.")
    diagnostics: bool = Field(False, description="Record curves of h and of the weights' norm.")


SETTINGS = TrialSettings


@dataclass(frozen=True)
class PredictionTrial(Trial):
    source: Source
    draws_problems: bool  # Whether each seed has a problem of its own, such as random features.

    def prepare(self) -> None:
        self._program(np.zeros(0, dtype=np.int64), self._record(0), np.zeros(3, dtype=np.int64))

    def run(self, seeds: Sequence[int], monitor: Monitor) -> Outcomes:
        seed_array, record = np.array(seeds, dtype=np.int64), self._record(len(seeds))
        together = 1 if self.draws_problems else max(len(seeds), 1)
        for first in range(0, len(seeds), together):
            runs = slice(first, first + together)
            part = record._replace(totals=record.totals[runs], curves=record.curves[:, runs])
            cursor, reported = np.zeros(3, dtype=np.int64), 0
            program = self._program(seed_array[runs], part, cursor)
            while cursor[RUN] < together:
                program.run()
                done = int(cursor[RUN]) * self.steps + int(cursor[STEP])
                monitor.advance(done - reported)
                reported = done
        auc = record.totals[:, 0] / self._measurements
        status: list[Status] = ["diverged" if lost else "ok" for lost in np.isnan(auc).tolist()]
        return Outcomes(
            status=status,
            errors=[None] * len(seeds),
            auc=auc,
            final=record.totals[:, 1] / (self._measurements - record.final_from),
            curve_steps=np.arange(1, self.steps + 1, MEASURE_EVERY * record.stride),
            curves=dict(zip((PERFORMANCE, *simulation.DIAGNOSTICS), record.curves, strict=False)),
        )

    @property
    def _measurements(self) -> int:
        return -(-self.steps // MEASURE_EVERY)

    def _record(self, runs: int) -> Record:
        count = self._measurements
        stride = -(-count // simulation.MAX_POINTS)
        curves = 1 + len(simulation.DIAGNOSTICS) * self.settings["diagnostics"]
        empty = np.full((curves, runs, -(-count // stride)), np.nan, dtype=np.float32)
        return Record(np.zeros((runs, 2)), empty, stride, count * 3 // 4)

    def _program(self, seeds: np.ndarray, record: Record, cursor: np.ndarray) -> Program:
        seed = int(seeds[0]) if self.draws_problems and len(seeds) else 0
        metric, reward_scale = self.settings["metric"], self.settings["reward_scale"]
        simulator = _simulator(self.source, seed, metric, reward_scale)
        method, size = (
            linear.method_of(self.algorithm, self.settings),
            len(simulator.initial_weights),
        )
        memory = np.zeros(linear.memory_size(method, size))
        budget = _WORK_PER_CALL // (size + simulator.slopes.size // MEASURE_EVERY + 5) + 1
        program = Program()
        learner = (method, memory, simulator, new_stream())
        program.add(simulation.advance, *learner, seeds, self.steps, record, cursor, budget)
        return program


def resolve(algorithm: str, environment: Any, steps: int, settings: Mapping[str, Any]) -> Trial:
    """Check one configuration, and return it ready to run."""
    parsed = TrialSettings.parse(settings)
    source, name, digest, draws_problems = _identify(environment)
    if parsed.preset and source in _ADAGRAD_PROBLEMS and "optimizer" not in settings:
        parsed = parsed.model_copy(update={"optimizer": "adagrad"})
    used = dict(settings_in_use(algorithm, parsed, settings))
    return PredictionTrial(
        algorithm=algorithm,
        environment=name,
        steps=whole_number("steps", steps, 1),
        settings=used,
        code_digest=digest,
        measure=simulation.METRICS[parsed.metric][0],
        higher_is_better=False,
        releases_gil=True,
        memory_bytes=source.features.nbytes * 4 if isinstance(source, Problem) else 2**20,
        source=source,
        draws_problems=draws_problems,
    )


def _identify(environment: Any) -> tuple[Source, str, str, bool]:
    """Return a problem's source, its name, its digest, and whether it depends on the seed."""
    if isinstance(environment, Problem):
        return environment, environment.name, environment.digest, False
    if is_reference(environment):
        code = UserCode.read(environment)
        digest = _first_problem(code).digest
        if _takes_seed(code.load()):
            return code, code.name, code.digest + digest, True
        return _first_problem(code), code.name, digest, False
    if not isinstance(environment, str):
        raise InputError(
            f"A prediction algorithm needs a bc.exact.Problem, not {type(environment).__name__}."
        )
    if environment not in problems.PROBLEMS:
        raise unknown_name("prediction problem", environment, ENVIRONMENTS)
    return environment, environment, "", _takes_seed(problems.PROBLEMS[environment])


@cache
def _takes_seed(maker: Callable[..., Problem] | Problem) -> bool:
    if not callable(maker):
        return False
    return "seed" in inspect.signature(maker, annotation_format=Format.FORWARDREF).parameters


@lru_cache(maxsize=16)
def _first_problem(code: UserCode) -> Problem:
    return _problem(code, 0)


def _problem(source: Source, seed: int) -> Problem:
    if isinstance(source, Problem):
        return source
    if isinstance(source, str):
        maker = problems.PROBLEMS[source]
        return maker(seed=seed) if _takes_seed(maker) else maker()
    made = source.load()
    try:
        if callable(made):
            made = made(seed=seed) if _takes_seed(made) else made()
    except Exception as error:
        raise InputError(f"{source.name} raised {type(error).__name__}: {error}") from error
    if not isinstance(made, Problem):
        raise InputError(f"{source.name} must be a bc.exact.Problem, or a function that makes one.")
    return made


def _simulator(source: Source, seed: int, metric: str, reward_scale: float) -> Simulator:
    # A sweep meets the same few problems under every setting. A user's may be large, so keep fewer.
    build = _built_in_simulator if isinstance(source, str) else _own_simulator
    return build(source, seed, metric, reward_scale)


def _build_simulator(source: Source, seed: int, metric: str, reward_scale: float) -> Simulator:
    return simulation.simulator_of(_problem(source, seed), metric, reward_scale)


_built_in_simulator = lru_cache(maxsize=4096)(_build_simulator)
_own_simulator = lru_cache(maxsize=8)(_build_simulator)
