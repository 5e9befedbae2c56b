"""Small environments whose right answers are known, and ways to look inside an agent."""

import gymnasium
import numpy as np
from gymnasium import spaces

from biconjugate.foundation.files import load_arrays

# Settings are pinned, so that tuning the defaults changes no test.
SMALL = {"preset": "thesis", "hidden": [16], "batch_size": 8, "buffer_size": 200}


class Scripted(gymnasium.Env):
    """Always starts at `first`. `script(t, action)` gives step t's results, counting from 1."""

    def __init__(self, script, space=None, first=0, actions=None, info=None):
        self.observation_space = space or spaces.Discrete(2)
        self.action_space = actions or spaces.Discrete(1)
        self.script, self.first, self.info = script, first, info or {}
        self.taken = []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.first, self.info

    def step(self, action):
        self.t += 1
        self.taken.append(action)
        return *self.script(self.t, action), self.info


class Noise(gymnasium.Env):
    """Random observations from any space, with a reward for the lowest action."""

    def __init__(self, space, actions=None, masks=False):
        self.observation_space, self.action_space = space, actions or spaces.Discrete(3)
        self.masks = masks

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        return self.observation_space.sample(), self._info()

    def step(self, action):
        reward, ends = 5.0 * (action == self.action_space.start), self.np_random.random() < 0.1
        return self.observation_space.sample(), reward, ends, False, self._info()

    def _info(self):
        mask = np.ones(self.action_space.n, np.int8)
        mask[self.np_random.integers(len(mask))] = 0
        return {"action_mask": mask} if self.masks else {}


SPACES = {
    "box": spaces.Box(-30, 90, (5,)),
    "scalar": spaces.Box(0, 1, (), np.float64),
    "integers": spaces.Box(-5, 1000, (2, 2), np.int32),
    "bytes": spaces.Box(3, 200, (4, 3), np.uint8),
    "screen": spaces.Box(0, 1, (10, 10, 10), bool),
    "discrete": spaces.Discrete(40, start=-7),
    "multi-discrete": spaces.MultiDiscrete([[2, 3], [4, 5]], start=[[0, 1], [-2, 9]]),
    "multi-binary": spaces.MultiBinary(6),
    "nested": spaces.Dict(
        kind=spaces.Discrete(3, start=1),
        pair=spaces.Tuple([spaces.MultiBinary(3), spaces.Box(-1, 1, (2,))]),
        place=spaces.Box(0, 50, (3,)),
    ),
}


def stored(agent, folder):
    """Return every array that an agent saves."""
    agent.save(folder / "inspected.safetensors")
    return arrays_in(folder / "inspected.safetensors")


def arrays_in(path):
    return load_arrays(path, "agent", 1)[1]


def assert_same_bits(first, second):
    assert first.keys() == second.keys()
    assert [name for name in first if first[name].tobytes() != second[name].tobytes()] == []
