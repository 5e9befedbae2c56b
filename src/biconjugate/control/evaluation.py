"""Greedy episodes in an environment of their own."""

import logging
from typing import Any

import numpy as np

from biconjugate.control.greedy import GreedyPlayer
from biconjugate.control.learner import Learner
from biconjugate.control.loops import make_loop
from biconjugate.control.player import EPISODE_STEPS, IN_EPISODE, LOG_SIZE
from biconjugate.control.recording import Recording
from biconjugate.environments.registry import Environment
from biconjugate.foundation import streams
from biconjugate.foundation.files import PathLike

# A greedy policy can go round in circles, and not every environment has a time limit.
LONGEST_UNLIMITED_EPISODE = 10_000


class Evaluator:
    def __init__(self, learner: Learner) -> None:
        self._blueprint = learner.blueprint
        self._player = GreedyPlayer(learner, self._blueprint.settings.cutoff)

    def returns(
        self,
        episodes: int,
        seed: int,
        max_steps: int | None,
        gif: PathLike | None,
        environment: Environment,
        env: Any,
    ) -> np.ndarray:
        player, clock = self._player, self._player.clock
        recording = None if gif is None else Recording(env, environment.name)
        stream = streams.new_stream()
        with np.errstate(over="ignore"):
            streams.seed_stream(stream, seed, streams.EVALUATION)
        loop = make_loop(player, env, stream)
        own_limit = self._blueprint.settings.cutoff or _time_limit(env)
        limit = max_steps or own_limit or LONGEST_UNLIMITED_EPISODE
        returns, stopped = np.zeros(episodes), 0
        for episode in range(episodes):
            clock[:] = 0
            while clock[EPISODE_STEPS] == 0 or (clock[IN_EPISODE] and clock[EPISODE_STEPS] < limit):
                if recording and episode == 0 and not recording.is_full:
                    loop.play(1)
                    recording.capture(loop)
                else:
                    loop.play(min(LOG_SIZE, limit - clock[EPISODE_STEPS]), one_episode=True)
            returns[episode] = player.ledger.earned[0]
            stopped += clock[IN_EPISODE]
        if recording and gif is not None:
            recording.save(gif)
        if stopped and max_steps is None:
            message = "%d of %d episodes had not ended after %d steps; max_steps sets this limit."
            logging.getLogger("biconjugate").warning(message, stopped, episodes, limit)
        return returns


def _time_limit(env: Any) -> int | None:
    """Return the limit of a TimeLimit wrapper, if the environment has one."""
    has_limit = hasattr(env, "has_wrapper_attr") and env.has_wrapper_attr("_max_episode_steps")
    return env.get_wrapper_attr("_max_episode_steps") if has_limit else None
