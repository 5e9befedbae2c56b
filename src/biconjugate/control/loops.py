"""The loops that join a player to an environment: one compiled, one through Python."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from biconjugate.control.perception import BadFeedback
from biconjugate.control.player import IN_EPISODE, STEPS, Player
from biconjugate.environments.port import (
    ACTION,
    EXPLORATORY,
    HAS_MASK,
    REWARD,
    TERMINATED,
    TRUNCATED,
)
from biconjugate.environments.task import Task
from biconjugate.foundation import streams
from biconjugate.foundation.compilation import inline
from biconjugate.foundation.errors import InputError
from biconjugate.foundation.program import Program, call
from biconjugate.foundation.settings import whole_number

Info = Mapping[str, Any] | None


class Messenger:
    """Carries Python objects to a player, and its actions back."""

    def __init__(self, player: Player, counts_steps: bool = True) -> None:
        self._player, self._counts_steps, port = player, counts_steps, player.port
        self._write = player.blueprint.encoding.writer(port.observation)
        self._first_action = player.blueprint.environment.first_action
        # Indexing a memoryview takes a third of the time of indexing an array.
        self._feedback: Any = port.feedback.data
        self._choice, self._clock = port.choice.data, player.clock.data

    @property
    def action(self) -> int:
        return self._choice[ACTION] + self._first_action

    def overrule(self, action: int) -> None:
        """Note that the caller took `action` in place of ours."""
        first, port = self._first_action, self._player.port
        action = whole_number("action", action, first, first + len(port.mask) - 1)
        if action != self.action:
            port.choice[ACTION], port.choice[EXPLORATORY] = action - first, True

    def begin(self, observation: Any, info: Info) -> None:
        self._clock[IN_EPISODE] = 0
        self._deliver(self._player.begin, observation, info)

    def step(
        self, observation: Any, reward: Any, terminated: Any, truncated: Any, info: Info
    ) -> None:
        feedback = self._feedback
        try:
            feedback[REWARD] = float(reward)
            feedback[TERMINATED] = 1.0 if terminated else 0.0
            feedback[TRUNCATED] = 1.0 if truncated else 0.0
        except TypeError, ValueError:
            found = f"{reward!r}, {terminated!r} and {truncated!r}{self._place()}"
            raise InputError(
                f"The reward and the two flags must be scalars, not {found}."
            ) from None
        self._deliver(self._player.step, observation, info)

    def _deliver(self, program: Program, observation: Any, info: Info) -> None:
        try:
            self._write(observation)
            mask = info.get("action_mask") if info else None
            self._feedback[HAS_MASK] = 0.0 if mask is None else self._write_mask(mask)
        except InputError as error:
            raise InputError(f"The {error}{self._place()}.") from None
        try:
            program.run()
        except BadFeedback:
            raise self._player.complaint(self._place()) from None

    def _write_mask(self, mask: Any) -> float:
        allowed = self._player.port.mask
        if np.shape(mask) != allowed.shape:
            raise InputError(f"action_mask has shape {np.shape(mask)} for {len(allowed)} actions")
        try:
            allowed[:] = mask
        except TypeError, ValueError:
            raise InputError("action_mask must hold ones and zeros") from None
        return 1.0

    def _place(self) -> str:
        return _place(self._player) if self._counts_steps else ""


def _place(player: Player) -> str:
    steps, in_episode = player.clock[STEPS], player.clock[IN_EPISODE]
    return f", at step {steps + 1}" if in_episode else f", at the reset after step {steps}"


class CompiledLoop:
    """Plays a `Task`. All that it needs to go on is in `state` and the stream."""

    def __init__(self, player: Player, task: Task, stream: np.ndarray) -> None:
        self._player, self.state = player, np.zeros(task.state_size)
        begin, step = task.programs(player.port, self.state, stream)
        begin.extend(player.begin)
        step.extend(player.step)
        self._request, self._loop = np.zeros(2, np.int64), Program()
        self._loop.add(_loop, self._request, player.clock, begin, step)

    def play(self, steps: int, one_episode: bool = False) -> None:
        """Take `steps` steps, at most `LOG_SIZE`; with `one_episode`, stop where one ends."""
        self._request[0], self._request[1] = steps, one_episode
        try:
            self._loop.run()
        except Exception as error:  # Not Ctrl-C, which arrives between whole steps.
            where = _place(self._player)
            complaint = self._player.complaint(where) if isinstance(error, BadFeedback) else None
            self._player.clock[IN_EPISODE] = 0
            if complaint:
                raise complaint from None
            if isinstance(error, IndexError):  # Only a user's functions check their indices.
                sizes = f"{len(self.state)} and {len(self._player.port.observation)}"
                error.add_note(f"In your compiled code{where}. State and observation hold {sizes}.")
            raise


@inline
def _loop(request: np.ndarray, clock: np.ndarray, begin: np.ndarray, step: np.ndarray) -> None:
    for _ in range(request[0]):
        if not clock[IN_EPISODE]:
            call(begin)
        call(step)
        if request[1] and not clock[IN_EPISODE]:
            return


class GymnasiumLoop:
    """Plays a Gymnasium environment, which is seeded once, at its first reset."""

    def __init__(self, player: Player, env: Any, stream: np.ndarray) -> None:
        self._player, self.env, self._stream = player, env, stream
        self._messenger = Messenger(player)
        self._is_seeded = False
        self.saved_generator: Mapping[str, Any] | None = None  # To go on from, after a load.

    def play(self, steps: int, one_episode: bool = False) -> None:
        messenger, step, clock = self._messenger, self.env.step, self._player.clock.data
        try:
            for _ in range(steps):
                if not clock[IN_EPISODE]:
                    first = self._reset()
                    if not (isinstance(first, tuple) and _is_pair_with_info(first)):
                        raise _old_interface("reset", "observation, info")
                    messenger.begin(*first)
                outcome = step(messenger.action)
                if type(outcome) not in (tuple, list) or len(outcome) != 5:
                    raise _old_interface("step", "observation, reward, terminated, truncated, info")
                messenger.step(*outcome)
                if one_episode and not clock[IN_EPISODE]:
                    return
        except BaseException:
            # The environment may be a step ahead of the player, so the episode cannot go on.
            clock[IN_EPISODE] = 0
            raise

    def generator_state(self) -> Mapping[str, Any] | None:
        """Return the environment's random state, if it is Gymnasium's usual generator."""
        if not self._is_seeded:
            return self.saved_generator
        generator = getattr(self.env.unwrapped._np_random, "bit_generator", None)
        return generator.state if isinstance(generator, np.random.PCG64) else {}

    def _reset(self) -> tuple[Any, Info]:
        if self._is_seeded:
            return self.env.reset()
        # An environment may build its world from the seed, so a loaded agent gives the same one.
        with np.errstate(over="ignore"):
            stream = self._stream.copy()
            if self.saved_generator == {}:  # It has its own, which would repeat old episodes.
                stream[0] += np.uint64(self._player.clock[STEPS]) << np.uint64(33)
            first = self.env.reset(seed=int(streams.next_bits(stream)) >> 33)
        self._is_seeded = True
        if not self.saved_generator:
            return first
        self.env.np_random.bit_generator.state = self.saved_generator
        return self.env.reset()


def _is_pair_with_info(result: tuple[Any, ...]) -> bool:
    return len(result) == 2 and isinstance(result[1], Mapping | None)


def _old_interface(method: str, expected: str) -> InputError:
    return InputError(f"The environment's {method} must return ({expected}), as in Gymnasium.")


Loop = CompiledLoop | GymnasiumLoop


def make_loop(player: Player, env: Any, stream: np.ndarray) -> Loop:
    return (CompiledLoop if isinstance(env, Task) else GymnasiumLoop)(player, env, stream)
