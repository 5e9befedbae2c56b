"""The arrays through which an environment and a compiled agent talk."""

from typing import NamedTuple

import numpy as np

REWARD, TERMINATED, TRUNCATED, HAS_MASK = range(4)  # Entries of `feedback`.
ACTION, EXPLORATORY = range(2)  # Entries of `choice`.


class Port(NamedTuple):
    observation: np.ndarray  # Flattened as its `Encoding` says, and not yet checked.
    feedback: np.ndarray
    mask: np.ndarray  # Nonzero where an action is allowed. Read only if HAS_MASK.
    choice: np.ndarray  # The agent's answer. Actions count from zero.

    @classmethod
    def allocate(cls, observation_size: int, actions: int) -> Port:
        return cls(
            np.zeros(observation_size), np.zeros(4), np.zeros(actions), np.zeros(2, np.int64)
        )
