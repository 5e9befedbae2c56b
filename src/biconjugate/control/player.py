"""What learning and evaluating share: checking feedback, valuing a state, counting episodes."""

import math
from typing import NamedTuple

import numpy as np

from biconjugate.control.blueprint import Blueprint
from biconjugate.control.perception import (
    BadFeedback,
    Bounds,
    Perception,
    Records,
    check_observation,
    forbid,
)
from biconjugate.environments.port import HAS_MASK, REWARD, TERMINATED, TRUNCATED, Port
from biconjugate.foundation.compilation import inline
from biconjugate.foundation.errors import DivergenceError, InputError
from biconjugate.foundation.program import Program, call
from biconjugate.networks.network import Network

STEPS, EPISODE_STEPS, IN_EPISODE, LOGGED = range(4)  # Entries of `clock`.
LOG_SIZE = 4096  # A player takes at most this many steps between calls to `collect`.
_LARGEST_REWARD = float(np.finfo(np.float32).max)


class Ledger(NamedTuple):
    clock: np.ndarray
    earned: np.ndarray  # The return so far of the episode in progress.
    log: np.ndarray  # For each finished episode: the step at which it ended, and its return.


class Player:
    """Answers an environment through a port: run `begin` after a reset and `step` after a step.

    Subclasses add their work to those programs. Bad feedback raises before anything has changed.
    """

    def __init__(self, blueprint: Blueprint, perception: Perception, cutoff: int | None) -> None:
        self.blueprint, self.perception = blueprint, perception
        self.port = Port.allocate(blueprint.encoding.size, blueprint.environment.actions)
        self.ledger = Ledger(np.zeros(4, np.int64), np.zeros(1), np.zeros((LOG_SIZE, 2)))
        self.clock = self.ledger.clock
        self.begin, self.step = Program(), Program()
        self.begin.add(_open_episode, self.ledger, self.port, perception.bounds)
        self.step.add(_count_step, self.ledger, self.port, perception.bounds, cutoff or 0)

    def answer_with(self, choose: Program) -> None:
        """End both programs by choosing the next action, if the episode goes on."""
        self.begin.extend(choose)
        self.step.add(_if_in_episode, self.clock, choose)

    def add_values(
        self,
        program: Program,
        network: Network,
        weights: np.ndarray,
        records: Records,
        rows: np.ndarray,
    ) -> np.ndarray:
        """Return the network's finite [action, sample] outputs, with −∞ for masked actions."""
        inputs = self.perception.add_inputs(program, records, rows)
        outputs = network.outputs(program, weights, inputs)
        program.add(_check_finite, outputs)
        program.add(forbid, outputs, records, rows)
        return outputs

    def collect(self) -> np.ndarray:
        """Return and forget the episodes finished since the last call."""
        finished = self.ledger.log[: self.clock[LOGGED]].copy()
        self.clock[LOGGED] = 0
        return finished

    def complaint(self, where: str) -> InputError:
        """Explain a `BadFeedback`."""
        fault, reward = (
            self.blueprint.encoding.fault(self.port.observation),
            self.port.feedback[REWARD],
        )
        if fault is None and self.clock[IN_EPISODE] and not abs(reward) <= _LARGEST_REWARD:
            fault = f"reward is {reward:g}, which is not finite in float32"
        return InputError(f"The {fault or 'action_mask allows no action'}{where}.")


@inline
def _check_mask(port: Port) -> None:
    if port.feedback[HAS_MASK]:
        for allowed in port.mask:
            if allowed:
                return
        raise BadFeedback


@inline
def _open_episode(ledger: Ledger, port: Port, bounds: Bounds) -> None:
    check_observation(port, bounds)
    _check_mask(port)
    ledger.clock[EPISODE_STEPS], ledger.clock[IN_EPISODE], ledger.earned[0] = 0, 1, 0.0


@inline
def _count_step(ledger: Ledger, port: Port, bounds: Bounds, cutoff: int) -> None:
    clock, feedback = ledger.clock, port.feedback
    ends = feedback[TERMINATED] or feedback[TRUNCATED] or clock[EPISODE_STEPS] + 1 == cutoff
    check_observation(port, bounds)
    if not abs(feedback[REWARD]) <= _LARGEST_REWARD:
        raise BadFeedback
    if not ends:
        _check_mask(port)
    clock[STEPS] += 1
    clock[EPISODE_STEPS] += 1
    ledger.earned[0] += feedback[REWARD]
    if ends:
        ledger.log[clock[LOGGED], 0], ledger.log[clock[LOGGED], 1] = clock[STEPS], ledger.earned[0]
        clock[LOGGED] += 1
        clock[IN_EPISODE] = 0


@inline
def _if_in_episode(clock: np.ndarray, program: np.ndarray) -> None:
    if clock[IN_EPISODE]:
        call(program)


@inline
def _check_finite(values: np.ndarray) -> None:
    finite = True
    for sample in range(values.shape[1]):
        for action in range(len(values)):
            finite &= math.isfinite(values[action, sample])
    if not finite:
        raise DivergenceError("The action values are no longer finite. Try a smaller stepsize.")
