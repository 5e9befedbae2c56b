"""Feeds the engine and the reference the same random experience, and compares every step."""

import gymnasium
import numpy as np
import torch
from control.reference import Reference, Transition
from gymnasium import spaces

import biconjugate as bc

torch.set_num_threads(1)

_TOLERANCE = 1e-3  # Of the largest change in the same array.
_ROUNDING = 4e-7  # Of the weight that the change is added to.


class Spaces(gymnasium.Env):
    """An environment for tests that make up the transitions themselves."""

    def __init__(self, observations, actions):
        self.observation_space, self.action_space = observations, spaces.Discrete(actions)


class NearKink(AssertionError):
    """A difference after a value fell so near a corner that rounding may have chosen its side."""


def numbers(*shape):
    return spaces.Box(-np.inf, np.inf, shape, np.float32)


def learner_of(agent):
    return agent._run.learner


def check_against_reference(algorithm, **case):
    for seed in range(3):
        try:
            return follow(algorithm, seed=seed, **case)
        except NearKink as error:
            last = error
    raise last


def follow(
    algorithm,
    *,
    seed,
    space=None,
    actions=3,
    steps=40,
    masks=False,
    offset=0.0,
    prepare=None,
    after_update=None,
    **settings,
):
    """Compare each weight's change at each step; return the agent and the reference."""
    space, rng = space or numbers(5), np.random.default_rng(seed)
    agent = bc.Agent(algorithm, Spaces(space, actions), seed=seed, preset="thesis", **settings)
    learner, first = learner_of(agent), settings.get("channel_axis") == "first"
    if prepare:
        prepare(learner.state(), rng)
    reference = Reference(algorithm, agent.settings, learner.state(), _real_inputs(space))
    in_slot, action = {}, None

    def look():
        observation = _observation(space, rng, offset)
        mask = rng.random(actions) < (0.6 if masks else 1)
        mask[rng.integers(actions)] = True
        info = {"action_mask": mask} if masks else None
        return observation, _inputs(space, observation, first), mask, info

    for step in range(reference.s.batch_size + steps):
        if action is None:
            observation, x, mask, info = look()
            action, length = agent.begin_episode(observation, info), 0
            reference.begin(x)
        assert mask[action]
        observation, next_x, next_mask, info = look()
        reward, length = float(np.float32(rng.normal(0.3, 1.5))), length + 1
        terminated, truncated = map(bool, rng.random(2) < 0.08)
        ends = terminated or truncated or length == settings.get("cutoff")
        state = learner.state()
        reference.load(state)
        before = {name: state[name].astype(float) for name in reference.named_weights()}
        in_slot[int(state["replay.cursor"][0])] = step
        reference.record(Transition(x, mask, action, reward, next_x, next_mask, terminated, ends))
        action = agent.step(observation, reward, terminated, truncated, info)
        assert (action is None) == ends
        if reference.update_is_due():
            drawn = [in_slot[int(slot)] for slot in learner.batch.slots[: reference.s.batch_size]]
            assert min(drawn) > step - reference.s.buffer_size
            reference.update(drawn)
            if after_update:
                after_update(agent, reference)
        _compare(before, learner.state(), reference, step)
        x, mask = next_x, next_mask

    assert reference.updates >= 10
    reference.load(learner.state())
    expected = reference.action_values(x).numpy()
    np.testing.assert_allclose(agent.q_values(observation), expected, rtol=1e-4, atol=1e-4)
    return agent, reference


def _compare(before, after, reference, step):
    for name, weights in reference.named_weights().items():
        expected, found = weights.detach().numpy() - before[name], after[name] - before[name]
        allowed = _TOLERANCE * np.abs(expected).max() + _ROUNDING * np.abs(before[name])
        allowed += 1e-5 * reference.s.stepsize  # Where a whole array's gradient cancels.
        if not np.all(np.abs(found - expected) <= allowed):
            raise (NearKink if reference.met_kink else AssertionError)(
                f"{name}, update {reference.updates}, step {step}: off by "
                f"{np.abs(found - expected).max():.3g} in a change of {np.abs(expected).max():.3g}"
            )


def _real_inputs(space):
    if isinstance(space, spaces.Tuple):
        return sum(map(_real_inputs, space))
    return int(np.prod(space.shape)) if space.dtype == np.float32 else 0


def _observation(space, rng, offset):
    if isinstance(space, spaces.Tuple):
        return tuple(_observation(member, rng, offset) for member in space)
    if isinstance(space, spaces.Discrete):
        return int(rng.integers(space.n))
    if isinstance(space, spaces.MultiDiscrete):
        return rng.integers(space.nvec)
    if space.dtype == np.float32:
        return rng.normal(offset, 1 + offset / 2, space.shape).astype(np.float32)
    if space.dtype == np.uint8:
        return rng.integers(256, size=space.shape, dtype=np.uint8)
    return (rng.random(space.shape) < 0.15).astype(space.dtype)


def _inputs(space, observation, channels_first):
    if isinstance(space, spaces.Tuple):
        return np.concatenate(
            [_inputs(*pair, False) for pair in zip(space, observation, strict=True)]
        )
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return spaces.flatten(space, observation).astype(float)
    x = observation / (255 if space.dtype == np.uint8 else 1)
    return np.moveaxis(x, 0, -1) if channels_first else x
