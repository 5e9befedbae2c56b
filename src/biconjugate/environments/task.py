"""Environments that run inside the compiled loop."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numba import float64, int64, uint64

from biconjugate.environments.port import ACTION, REWARD, TERMINATED, TRUNCATED, Port
from biconjugate.foundation.compilation import inline
from biconjugate.foundation.errors import InputError
from biconjugate.foundation.program import Operation, Program
from biconjugate.foundation.settings import whole_number
from biconjugate.foundation.user_functions import check_signature, returned_kinds, users_function

_BUILT_IN = "biconjugate.environments.classic"


@dataclass(frozen=True, kw_only=True)
class Task:
    """An environment as functions that Numba can compile. They change their arrays in place.

    `reset(state, stream)` starts an episode. `step(state, action, stream)` returns the reward and
    whether the episode terminated. `observe(state, observation)` is needed only if the agent should
    see something other than the state. Draw random numbers from `stream`, with `bc.streams`.
    `render(state)` is ordinary Python, and returns an RGB image for recordings.
    """

    reset: Callable[[np.ndarray, np.ndarray], None]
    step: Callable[[np.ndarray, int, np.ndarray], tuple[float, bool]]
    state_size: int
    actions: int
    cutoff: int | None = None
    observe: Callable[[np.ndarray, np.ndarray], None] | None = None
    observation_size: int | None = None
    render: Callable[[np.ndarray], np.ndarray] | None = None

    def __post_init__(self) -> None:
        for name in ("state_size", "actions", "cutoff", "observation_size"):
            if getattr(self, name) is not None or name in ("state_size", "actions"):
                object.__setattr__(self, name, whole_number(name, getattr(self, name), low=1))
        check_signature("reset", self.reset, "state", "stream")
        check_signature("step", self.step, "state", "action", "stream")
        if self.observe is not None:
            check_signature("observe", self.observe, "state", "observation")
        elif self.observation_size not in (None, self.state_size):
            raise InputError("An observation_size other than state_size needs an observe function.")

    def programs(
        self, port: Port, state: np.ndarray, stream: np.ndarray
    ) -> tuple[Program, Program]:
        """Return programs that start an episode and take a step, both answering through `port`."""
        functions: Any = (self.reset, self.step, self.observe or _copy_state)
        if not all(function.__module__ in (_BUILT_IN, __name__) for function in functions):
            functions = [users_function(function) for function in functions]
            kinds = returned_kinds(functions[1], float64[::1], int64, uint64[::1])
            if not re.fullmatch("[fib][ib]", kinds):
                raise InputError("step must return a reward and whether the episode terminated.")
        start, advance = Program(), Program()
        for program, operation in zip((start, advance), _operations(*functions), strict=True):
            program.add(operation, port, state, stream)
        return start, advance


@inline
def _copy_state(state: np.ndarray, observation: np.ndarray) -> None:
    for index in range(len(state)):
        observation[index] = state[index]


@cache
def _operations(reset: Any, step: Any, observe: Any) -> tuple[Operation, Operation]:
    def start(port: Port, state: np.ndarray, stream: np.ndarray) -> None:
        reset(state, stream)
        observe(state, port.observation)

    def advance(port: Port, state: np.ndarray, stream: np.ndarray) -> None:
        reward, terminated = step(state, port.choice[ACTION], stream)
        port.feedback[REWARD], port.feedback[TERMINATED] = reward, terminated
        port.feedback[TRUNCATED] = 0
        observe(state, port.observation)

    for operation in (start, advance):
        # An operation is cached under its module and name, and only if the module is ours.
        operation.__module__ = "user" if hasattr(step, "py_func") else _BUILT_IN
        operation.__qualname__ += repr([f.__name__ for f in (reset, step, observe)])
    return inline(start), inline(advance)
