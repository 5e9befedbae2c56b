"""The player that learns: store the transition, update as often as is due, then act."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from biconjugate.control import priorities
from biconjugate.control.blueprint import Blueprint
from biconjugate.control.diagnostics import Diagnostics
from biconjugate.control.exploration import Schedule, explore, release_if_stuck
from biconjugate.control.model import Model
from biconjugate.control.perception import Perception, Records
from biconjugate.control.player import EPISODE_STEPS, STEPS, Player
from biconjugate.control.replay import (
    NOT_GREEDY,
    Batch,
    Replay,
    add_transition,
    draw_latest,
    draw_uniformly,
    read_transitions,
    start_episode,
)
from biconjugate.control.reward_scale import RewardScale
from biconjugate.control.traces import Traces
from biconjugate.control.update import add_update
from biconjugate.foundation import streams
from biconjugate.foundation.compilation import inline
from biconjugate.foundation.program import Program, call

UPDATES, FROZEN = range(2)  # Entries of `progress`.


class Pace(NamedTuple):
    idle_steps: int
    updates_per_step: float
    target_refresh: int


class Learner(Player):
    def __init__(self, blueprint: Blueprint) -> None:
        settings, encoding = blueprint.settings, blueprint.encoding
        super().__init__(blueprint, Perception(encoding, settings.standardise), settings.cutoff)
        self.reward_scale = RewardScale(self)
        self.model = Model(blueprint, self.reward_scale)
        slots = settings.buffer_size + 1
        self.replay = Replay.around(
            Records.allocate(encoding, blueprint.environment.actions, slots)
        )
        self.progress = np.zeros(2, np.int64)
        self._held = np.zeros(3, np.int64)
        self.diagnostics = self._traces = self._tree = None
        if settings.diagnostics:
            self.diagnostics = Diagnostics(self, self.model, self.reward_scale.factor)
        if blueprint.algorithm.traces:
            self._traces = Traces(self.model, self.port, settings.trace_decay)
            self._traces.add_clearing(self.begin)
        if settings.priority != "uniform":
            self._tree = priorities.allocate_tree(slots)
        self._streams = np.zeros((streams.REPLAY + 1, streams.STREAM_WORDS), np.uint64)
        self.environment_stream = self._streams[streams.ENVIRONMENT]

        for program, store in ((self.begin, start_episode), (self.step, add_transition)):
            program.add(store, self.replay, self.port, self.perception.bounds)
            self.perception.add_tracking(program, self.port)
            if self._tree is not None:
                program.add(priorities.admit, self._tree, self.replay)
        self._add_training()
        self.answer_with(self._choosing())

        self._seed, self._initialise = np.zeros(1, np.int64), Program()
        self._initialise.add(_seed_streams, self._streams, self._seed)
        self.model.add_initialisation(self._initialise, self._streams[streams.INITIALISATION])
        self._is_new = True

    def start_run(self, seed: int) -> None:
        """Forget everything, and draw new weights. The programs stay, which makes this cheap."""
        if not self._is_new:
            self.replay.forget()
            for array in self._fixed_state:
                array.fill(0)
            self.reward_scale.factor[0] = self.reward_scale.greedy_factor[0] = 1
        self._is_new, self._seed[0] = False, seed
        self._initialise.run()

    @cached_property
    def _fixed_state(self) -> list[np.ndarray]:
        return [view for name, view in self.state().items() if not name.startswith("replay.")]

    def state(self) -> dict[str, np.ndarray]:
        """Return views of all that the rest of a run depends on."""
        arrays = {
            "clock": self.clock,
            "earned": self.ledger.earned,
            "choice": self.port.choice,
            "progress": self.progress,
            "streams": self._streams,
        }
        if self.blueprint.settings.persistence > 1:
            arrays["held"] = self._held
        if self._tree is not None:
            arrays["priorities"] = self._tree
        optional = (part for part in (self._traces, self.diagnostics) if part is not None)
        for part in (self.model, self.replay, self.perception, self.reward_scale, *optional):
            arrays |= part.state()
        return arrays

    def _add_training(self) -> None:
        settings, replay, tree = self.blueprint.settings, self.replay, self._tree
        self.batch, stream = Batch.allocate(settings.batch_size), self._streams[streams.REPLAY]
        batch, update, refresh = self.batch, Program(), Program()
        if self._traces is not None:
            update.add(draw_latest, batch, replay)
        elif tree is not None:
            scratch, exponent = np.zeros(settings.batch_size), settings.importance_exponent
            update.add(priorities.draw_by_priority, batch, tree, scratch, exponent, stream)
        else:
            update.add(draw_uniformly, batch, replay, stream)
        target = (settings.discount, settings.n_step, NOT_GREEDY if settings.n_step_cut else 0)
        update.add(read_transitions, batch, replay, *target, self.reward_scale.factor)
        inputs = self.perception.add_inputs(update, replay.records, batch.slots)
        errors = add_update(update, self.blueprint, self.model, batch, inputs, replay, self._traces)
        if tree is not None:
            sizes = errors.h if settings.priority == "h" else errors.deltas
            update.add(priorities.reprioritise, tree, batch, sizes, settings.priority_exponent)
        if self.diagnostics is not None:
            self.diagnostics.add_recording(update, errors)
        self.model.add_target_refresh(refresh)
        idle = 0 if self._traces else max(settings.warmup_steps, settings.batch_size)
        pace = Pace(idle, settings.updates_per_step, settings.target_refresh)
        self.step.add(_train, self.clock, self.progress, pace, update, refresh)

    def _choosing(self) -> Program:
        settings, model, choose = self.blueprint.settings, self.model, Program()
        weights, replay = model.acting.weights, self.replay
        values = self.add_values(choose, model.actor, weights, replay.records, replay.head)[:, 0]
        temperatures = {"epsilon-greedy": 0.0, "softmax": settings.temperature, "network": 1.0}
        schedule = Schedule(
            settings.warmup_steps,
            settings.epsilon_start,
            settings.epsilon,
            settings.epsilon_steps,
            temperatures[self.blueprint.algorithm.policy],
            settings.persistence,
        )
        steps, stream = self.clock[STEPS:], self._streams[streams.EXPLORATION]
        if settings.persistence > 1:
            choose.add(release_if_stuck, self._held, replay, self.clock[EPISODE_STEPS:])
        choose.add(explore, self.port.choice, values, schedule, steps, stream, self._held)
        return choose


@inline
def _seed_streams(words: np.ndarray, seed: np.ndarray) -> None:
    for purpose in range(len(words)):
        streams.seed_stream(words[purpose], seed[0], purpose)


@inline
def _train(
    clock: np.ndarray, progress: np.ndarray, pace: Pace, update: np.ndarray, refresh: np.ndarray
) -> None:
    # Counted from the start of the run, so that it does not matter how `learn` calls are split.
    due = (clock[STEPS] - pace.idle_steps) * pace.updates_per_step + 1e-6
    while progress[UPDATES] + 1 <= due and not progress[FROZEN]:
        call(update)
        progress[UPDATES] += 1
        if len(refresh) and progress[UPDATES] % pace.target_refresh == 0:
            call(refresh)
