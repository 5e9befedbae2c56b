"""One seed's run: a learner, its environment, and the episodes that they have played."""

import time
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from biconjugate.control.blueprint import Blueprint
from biconjugate.control.learner import Learner
from biconjugate.control.loops import CompiledLoop, GymnasiumLoop, Loop, make_loop
from biconjugate.control.player import IN_EPISODE, LOG_SIZE, LOGGED, STEPS
from biconjugate.control.replay import FILLED, HEAD, TRANSITIONS, USABLE
from biconjugate.environments.port import ACTION
from biconjugate.foundation.errors import InputError

_SLICE_SECONDS = 0.1  # Between returns to Python, for progress and Ctrl-C.
_SLICE_MULTIPLY_ADDS = 5e9  # The same at a slow processor's rate, before any timing is known.


class Run:
    def __init__(self, blueprint: Blueprint) -> None:
        self.blueprint, self.learner = blueprint, Learner(blueprint)
        self._longest_slice = int(
            min(LOG_SIZE, 1 + _SLICE_MULTIPLY_ADDS / blueprint.multiply_adds_per_step)
        )
        self._slice = 1
        self.env: Any = None
        self.loop: Loop

    def start(self, seed: int, env: Any) -> None:
        self.seed = seed
        self.learner.start_run(seed)
        self._episodes, self._count = np.zeros((0, 2)), 0
        if env is self.env and isinstance(self.loop, CompiledLoop):
            self.loop.state[:] = 0
        else:
            self.loop = make_loop(self.learner, env, self.learner.environment_stream)
            self.env = env

    @property
    def steps(self) -> int:
        return int(self.learner.clock[STEPS])

    @property
    def episodes(self) -> np.ndarray:
        """For each finished episode, the step at which it ended and its return."""
        self.collect()
        return self._episodes[: self._count]

    def collect(self) -> None:
        """Empty the learner's log, which holds `LOG_SIZE` episodes."""
        if self.learner.clock[LOGGED]:
            finished = self.learner.collect()
            count = self._count + len(finished)
            if count > len(self._episodes):
                self._episodes = np.concatenate([self._episodes, np.zeros((count, 2))])
            self._episodes[self._count : count], self._count = finished, count

    def slices(self, until: int, to_episode_end: bool = False) -> Iterator[int]:
        """Play up to step `until`, yielding the steps taken about ten times a second."""
        clock = self.learner.clock
        while (start := self.steps) < until and (clock[IN_EPISODE] or not to_episode_end):
            self.collect()
            began = time.perf_counter()
            self.loop.play(min(self._slice, until - start), to_episode_end)
            pace = (self.steps - start) / max(time.perf_counter() - began, 1e-9)
            self._slice = int(min(1 + pace * _SLICE_SECONDS, 8 * self._slice, self._longest_slice))
            yield self.steps - start

    def snapshot(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Return a JSON description and arrays from which `restore` can go on."""
        episodes = self.episodes
        description: dict[str, Any] = {"seed": self.seed}
        if isinstance(self.loop, GymnasiumLoop):
            description["generator"] = self.loop.generator_state()
        return description, self._state() | {"episodes": episodes}

    def restore(self, description: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
        """Go on from a snapshot. The run must have just started, from the same blueprint."""
        learner = self.learner
        learner.replay.cursor[:] = arrays["replay.cursor"]
        state, is_compiled = self._state(), isinstance(self.loop, CompiledLoop)
        episode_goes_on = is_compiled and "task" in arrays
        if not episode_goes_on:
            state.pop("task", None)
            arrays = {name: array for name, array in arrays.items() if name != "task"}
        for name in sorted({*state, *arrays} - {"episodes"}):
            if name not in arrays or name not in state or arrays[name].shape != state[name].shape:
                raise InputError(
                    f"The saved agent does not fit this environment and network: see {name}."
                )
            state[name][...] = arrays[name]
        self._episodes, self._count = arrays["episodes"], len(arrays["episodes"])
        if isinstance(self.loop, GymnasiumLoop):
            self.loop.saved_generator = description.get("generator")
        if not episode_goes_on:
            learner.clock[IN_EPISODE] = 0
        if not self._indices_are_safe():
            raise InputError("The saved agent is damaged: its replay is not consistent.")

    def _state(self) -> dict[str, np.ndarray]:
        state, torso = self.learner.state(), self.blueprint.torso
        if torso is not None:
            state |= torso.constants()
        return state | {"task": self.loop.state} if isinstance(self.loop, CompiledLoop) else state

    def _indices_are_safe(self) -> bool:
        """Kernels do not check indices, so those that come from a file are checked here."""
        learner, actions = self.learner, self.blueprint.environment.actions
        replay, filled = learner.replay, learner.replay.cursor[FILLED]
        return bool(
            0 <= replay.cursor[HEAD] < max(filled, 1) <= len(replay.flags)
            and replay.cursor[TRANSITIONS] == np.count_nonzero(replay.flags[:filled] & USABLE)
            and replay.actions[:filled].max(initial=0) < actions
            and replay.records.categories[:filled].max(initial=0) < self.blueprint.encoding.inputs
            and 0 <= learner.port.choice[ACTION] < actions
            and learner.clock[LOGGED] == 0
        )
