"""The agent that users hold."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from biconjugate.control import saving
from biconjugate.control.blueprint import Blueprint
from biconjugate.control.evaluation import Evaluator
from biconjugate.control.greedy import GreedyPlayer
from biconjugate.control.loops import Messenger
from biconjugate.control.player import IN_EPISODE, LOG_SIZE, LOGGED
from biconjugate.control.run import Run
from biconjugate.foundation.errors import InputError
from biconjugate.foundation.files import PathLike
from biconjugate.foundation.settings import whole_number

Callback = Callable[["Agent"], bool | None]


class Agent:
    """One learner in one environment.

    `env` is a compiled task's name, a Gymnasium id, a Gymnasium environment, a `Task`, a function
    that makes either, or `file.py:name`. Settings are keywords; `biconjugate list` shows them.
    """

    def __init__(self, algorithm: str, env: Any, *, seed: int = 0, **settings: Any) -> None:
        seed = whole_number("seed", seed)
        blueprint = Blueprint.plan(algorithm, env, settings)
        self._source = env
        self._run = Run(blueprint)
        is_object = not (isinstance(env, str) or callable(env))
        self._run.start(seed, env if is_object else blueprint.environment.make())
        self._caller_owns_episode = False

    def __repr__(self) -> str:
        blueprint = self._run.blueprint
        return f"Agent({blueprint.name!r}, {blueprint.environment.name!r}, steps={self.steps:,})"

    @property
    def settings(self) -> dict[str, Any]:
        """Every setting in use, defaults included."""
        return dict(self._run.blueprint.used_settings)

    @property
    def steps(self) -> int:
        """Environment steps learned from so far."""
        return self._run.steps

    @property
    def episode_returns(self) -> np.ndarray:
        """The return of each finished training episode, exploration included."""
        return self._run.episodes[:, 1].copy()

    @property
    def episode_ends(self) -> np.ndarray:
        """The step at which each of those episodes ended."""
        return self._run.episodes[:, 0].astype(np.int64)

    def learn(
        self,
        steps: int,
        *,
        callback: Callback | Iterable[Callback] = (),
        callback_every: int = 1000,
    ) -> "Agent":
        """Learn for `steps` further steps. Splitting them over several calls changes nothing.

        Each callback gets the agent whenever its steps reach a multiple of `callback_every`, and
        stops learning by returning False.
        """
        run, every = self._run, whole_number("callback_every", callback_every, low=1)
        end = run.steps + whole_number("steps", steps)
        callbacks = [callback] if callable(callback) else list(callback)
        if self._caller_owns_episode:
            run.learner.clock[IN_EPISODE], self._caller_owns_episode = 0, False
        while run.steps < end:
            for _ in run.slices(min(end, (run.steps // every + 1) * every) if callbacks else end):
                pass
            if run.steps % every == 0:
                answers = [each(self) for each in callbacks]
                if any(answer is not None and not answer for answer in answers):
                    break
        return self

    def evaluate(
        self, episodes: int = 20, *, seed: int | None = None, max_steps: int | None = None
    ) -> np.ndarray:
        """Return each greedy episode's return, from a second copy of the environment.

        The same `seed` (by default the agent's) gives the same starts. Training is not affected.
        """
        seed = self._run.seed if seed is None else whole_number("seed", seed)
        max_steps = None if max_steps is None else whole_number("max_steps", max_steps, low=1)
        return self._evaluator.returns(whole_number("episodes", episodes, low=1), seed, max_steps)

    def act(self, observation: Any, action_mask: Any = None) -> int:
        """Return the greedy action, among those that `action_mask` allows."""
        messenger = self._asking[1]
        messenger.begin(observation, None if action_mask is None else {"action_mask": action_mask})
        return messenger.action

    def q_values(self, observation: Any) -> np.ndarray:
        """Return one value per action, from the lowest action up, in the rewards' units."""
        player, messenger = self._asking
        messenger.begin(observation, None)
        return player.action_values()

    def begin_episode(self, observation: Any, info: Mapping[str, Any] | None = None) -> int:
        """In a loop of your own, pass on what `env.reset` returned. Returns the action to take."""
        self._caller_owns_episode = True
        self._telling.begin(observation, info)
        return self._telling.action

    def step(
        self,
        observation: Any,
        reward: float,
        terminated: bool,
        truncated: bool = False,
        info: Mapping[str, Any] | None = None,
        *,
        action: int | None = None,
    ) -> int | None:
        """Learn from what `env.step` returned. Returns the next action, or None at the end.

        Give `action` if you took another than the one that the agent last returned.
        """
        messenger, clock = self._telling, self._run.learner.clock
        if not (self._caller_owns_episode and clock[IN_EPISODE]):
            raise InputError("No episode is in progress. Call begin_episode(observation) first.")
        if action is not None:
            messenger.overrule(action)
        if clock[LOGGED] == LOG_SIZE:
            self._run.collect()
        messenger.step(observation, reward, terminated, truncated, info)
        return messenger.action if clock[IN_EPISODE] else None

    def diagnostics(self) -> dict[str, float]:
        """Summarise the updates since the last call. Needs the setting `diagnostics=True`."""
        if self._run.learner.diagnostics is None:
            raise InputError("Diagnostics are recorded only with the setting diagnostics=True.")
        return self._run.learner.diagnostics.take()

    def save(self, path: PathLike) -> None:
        """Write everything that learning depends on, replay included, to one safetensors file."""
        saving.save(path, self._run, self._source, self._caller_owns_episode)

    @classmethod
    def load(cls, path: PathLike, env: Any = None, **code: Any) -> "Agent":
        """Read a saved agent. A file holds no code, so give your own `env` or `rule` again."""
        saved = saving.SavedAgent(path)
        agent = cls(
            saved.algorithm, saved.environment(env), seed=saved.seed, **saved.settings(code)
        )
        agent._caller_owns_episode = saved.restore(agent._run)
        return agent

    @cached_property
    def _asking(self) -> tuple[GreedyPlayer, Messenger]:
        player = GreedyPlayer(self._run.learner)
        return player, Messenger(player, counts_steps=False)

    @cached_property
    def _telling(self) -> Messenger:
        return Messenger(self._run.learner)

    @cached_property
    def _evaluator(self) -> Evaluator:
        return Evaluator(self._run.learner)
