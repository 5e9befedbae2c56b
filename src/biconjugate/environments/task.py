"""Environments that run inside the compiled loop."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from biconjugate.environments.port import ACTION, REWARD, TERMINATED, TRUNCATED, Port
from biconjugate.foundation.compilation import inline
from biconjugate.foundation.program import Operation, Program, users_function
from biconjugate.foundation.settings import whole_number


@dataclass(frozen=True, kw_only=True)
class Task:
    """An environment as functions that Numba can compile. They change their arrays in place.

    `reset(state, stream)` starts an episode. `step(state, action, stream)` returns the reward and
    whether the episode terminated. `observe(state, observation)` is needed only if the agent should
    see something other than the state. Draw random numbers from `stream`, with `bc.streams`.
    """

    reset: Callable[[np.ndarray, np.ndarray], None]
    step: Callable[[np.ndarray, int, np.ndarray], tuple[float, bool]]
    state_size: int
    actions: int
    cutoff: int | None = None
    observe: Callable[[np.ndarray, np.ndarray], None] | None = None
    observation_size: int | None = None

    def __post_init__(self) -> None:
        for name in ("state_size", "actions", "cutoff", "observation_size"):
            if getattr(self, name) is not None:
                whole_number(name, getattr(self, name), low=1)

    def programs(
        self, port: Port, state: np.ndarray, stream: np.ndarray
    ) -> tuple[Program, Program]:
        """Return programs that start an episode and take a step, both answering through `port`."""
        start, advance = Program(), Program()
        for program, operation in zip((start, advance), _operations(self), strict=True):
            program.add(operation, port, state, stream)
        return start, advance


@inline
def _copy_state(state: np.ndarray, observation: np.ndarray) -> None:
    for index in range(len(state)):
        observation[index] = state[index]


@cache
def _operations(task: Task) -> tuple[Operation, Operation]:
    reset, step, observe = task.reset, task.step, task.observe or _copy_state
    is_builtin = task.step.__module__.startswith("biconjugate.") and all(
        function.__module__ in (task.step.__module__, __name__) for function in (reset, observe)
    )
    if not is_builtin:
        reset, step, observe = map(users_function, (reset, step, observe))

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
        operation.__module__ = task.step.__module__ if is_builtin else "user"
        operation.__qualname__ += repr([f.__name__ for f in (reset, step, observe)])
    return inline(start), inline(advance)
