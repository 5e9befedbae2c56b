"""The agent that users hold."""

import copy
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NoReturn

import numpy as np

from biconjugate.control import saving
from biconjugate.control.answers import Answers
from biconjugate.control.blueprint import Blueprint
from biconjugate.control.evaluation import Evaluator
from biconjugate.control.loops import Messenger
from biconjugate.control.player import IN_EPISODE, LOG_SIZE, LOGGED
from biconjugate.control.run import Run
from biconjugate.control.watching import progress_bar, tensorboard_log
from biconjugate.environments.registry import duplicate, find_environment
from biconjugate.environments.task import Task
from biconjugate.foundation.errors import InputError
from biconjugate.foundation.files import PathLike
from biconjugate.foundation.settings import whole_number

Callback = Callable[["Agent"], bool | None]

_MOST_EPISODES = 100_000_000


class Agent:
    """One learner in one environment.

    `env` is a compiled task's name, a Gymnasium id, a Gymnasium environment, a `Task`, a function
    that makes either, or `file.py:name`. Settings are keywords; `biconjugate list` shows them.
    `network` is a PyTorch module in place of the hidden layers; `device` defaults to any GPU.
    """

    def __init__(
        self,
        algorithm: str,
        env: Any,
        *,
        seed: int = 0,
        network: Any = None,
        device: Any = None,
        **settings: Any,
    ) -> None:
        seed, torso = whole_number("seed", seed), None
        if network is not None:
            from biconjugate.integrations.torch_torso import TorchTorso

            torso = TorchTorso(network, device)
        elif device is not None and str(device) != "cpu":
            raise InputError("device needs a PyTorch network; the compiled ones run on the CPU.")
        blueprint = Blueprint.plan(algorithm, env, settings, torso)
        self._source = env
        self._run = Run(blueprint)
        self._run.start(seed, env if _is_object(env) else blueprint.environment.make())
        self._caller_owns_episode = False

    def __repr__(self) -> str:
        return f"Agent({self.algorithm!r}, {self.environment!r}, steps={self.steps:,})"

    def __reduce__(self) -> NoReturn:
        # Compiled programs hold addresses, so a copy would write into the original's memory.
        raise TypeError("An Agent cannot be copied or pickled. Use save and Agent.load.")

    @property
    def algorithm(self) -> str:
        return self._run.blueprint.name

    @property
    def environment(self) -> str:
        """The environment's name."""
        return self._run.blueprint.environment.name

    @property
    def seed(self) -> int:
        return self._run.seed

    @property
    def settings(self) -> dict[str, Any]:
        """Every setting in use, defaults included."""
        return copy.deepcopy(dict(self._run.blueprint.used_settings))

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
        callback: Callback | Iterable[Callback] | None = None,
        callback_every: int = 1000,
        progress: bool = False,
        tensorboard: PathLike | None = None,
    ) -> Agent:
        """Learn for `steps` further steps. Splitting them over several calls changes nothing.

        Each callback gets the agent whenever its steps reach a multiple of `callback_every`, and
        stops learning by returning False. Logs go to the folder `tensorboard` at the same steps.
        """
        run, every = self._run, whole_number("callback_every", callback_every, low=1)
        end, callbacks = run.steps + whole_number("steps", steps), _listed(callback)
        if self._caller_owns_episode:
            run.learner.clock[IN_EPISODE], self._caller_owns_episode = 0, False
        with ExitStack() as stack:
            if tensorboard is not None:
                log = stack.enter_context(tensorboard_log(run, tensorboard))
                callbacks.append(lambda _: log())
            show = stack.enter_context(progress_bar(run, end)) if progress else None
            while run.steps < end:
                stop = min(end, (run.steps // every + 1) * every) if callbacks else end
                for _ in run.slices(stop):
                    if show:
                        show()
                answers = [each(self) for each in callbacks if stop % every == 0]
                if any(answer is False or answer is np.False_ for answer in answers):
                    break
        return self

    def evaluate(
        self,
        episodes: int = 20,
        *,
        seed: int | None = None,
        max_steps: int | None = None,
        gif: PathLike | None = None,
        env: Any = None,
    ) -> np.ndarray:
        """Return each greedy episode's return, from `env` or a second copy of the agent's own.

        The same `seed` (by default the agent's) gives the same starts. Training is not affected.
        The first episode is recorded to the file `gif`.
        """
        episodes = whole_number("episodes", episodes, 1, _MOST_EPISODES)
        seed = self.seed if seed is None else whole_number("seed", seed)
        max_steps = None if max_steps is None else whole_number("max_steps", max_steps, low=1)
        play = partial(self._evaluator.returns, episodes, seed, max_steps, gif)
        blueprint = self._run.blueprint
        if env is not None:
            blueprint = replace(blueprint, environment=find_environment(env))
            if blueprint.spaces != self._run.blueprint.spaces:
                name = blueprint.environment.name
                raise InputError(f"{name} has other observations or actions than this agent.")
        if self._trains_in(env):  # The caller has chosen to give up the episode in progress.
            self._run.learner.clock[IN_EPISODE], generator = 0, env.np_random
            try:
                return play(blueprint.environment, env)
            finally:  # Otherwise training would repeat its starts after every evaluation.
                env.np_random = generator
        if _is_object(env):
            return play(blueprint.environment, env)
        made = blueprint.environment.make()
        if isinstance(made, Task):
            return play(blueprint.environment, made)
        with closing(duplicate(made) if self._trains_in(made) else made) as own:  # `lambda: env`
            return play(blueprint.environment, own)

    def act(self, observation: Any, action_mask: Any = None) -> Any:
        """Return the greedy action, among those that `action_mask` allows.

        With one more leading axis than its space, `observation` is a batch, and gets an array.
        """
        return self._answers.action(observation, action_mask)

    def q_values(self, observation: Any) -> np.ndarray:
        """Return one value per action, from the lowest action up, in the rewards' units.

        A batch of observations gets a row for each.
        """
        return self._answers.values(observation)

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
    def load(
        cls,
        path: PathLike,
        env: Any = None,
        *,
        rule: Any = None,
        network: Any = None,
        device: Any = None,
    ) -> Agent:
        """Read a saved agent. A file holds no code, so give your `env`, `rule` or `network`."""
        saved = saving.SavedAgent(path)
        env, settings = saved.environment(env), saved.settings(rule, network)
        agent = cls(saved.algorithm, env, seed=saved.seed, device=device, **settings)
        agent._caller_owns_episode = saved.restore(agent._run)
        return agent

    def export_onnx(self, path: PathLike) -> None:
        """Write the greedy policy, from raw observations to `action` and `q_values`."""
        from biconjugate.control.export import export_onnx

        export_onnx(self._run.learner, path)

    def trained_network(self) -> Any:
        """Return a copy of the PyTorch `network`, on the CPU, with the weights that `act` uses."""
        if self._run.blueprint.torso is None:
            raise InputError("This agent was made without a PyTorch network.")
        model = self._run.learner.model
        layer: Any = model.actor.layers[0]
        return layer.module_with(model.greedy_weights)

    def _trains_in(self, env: Any) -> bool:
        return hasattr(env, "unwrapped") and env.unwrapped is getattr(self._run.env, "unwrapped", 0)

    @cached_property
    def _answers(self) -> Answers:
        return Answers(self._run.learner)

    @cached_property
    def _telling(self) -> Messenger:
        return Messenger(self._run.learner)

    @cached_property
    def _evaluator(self) -> Evaluator:
        return Evaluator(self._run.learner)


def _is_object(env: Any) -> bool:
    return not (env is None or isinstance(env, str) or callable(env))


def _listed(callback: Any) -> list[Callback]:
    if callback is None:
        return []
    callbacks = list(callback) if isinstance(callback, Iterable) else [callback]
    if not all(map(callable, callbacks)):
        raise InputError(f"callback = {callback!r}: must be a function, or a list of functions.")
    return callbacks
