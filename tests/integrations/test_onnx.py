from functools import reduce
from operator import getitem

import numpy as np
import onnx
import onnxruntime
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import batch_space
from probes import SMALL, SPACES, Noise

import biconjugate as bc
from biconjugate.environments.observations import leaves_of

SCALED = SMALL | {"standardise": True, "value_scale": 0.3, "averaging": 50}


def exported(agent, folder):
    agent.export_onnx(folder / "agent.onnx")
    onnx.checker.check_model(folder / "agent.onnx", full_check=True)
    return onnxruntime.InferenceSession(folder / "agent.onnx")


def assert_agreement(agent, space, folder, mask=None):
    batch = batch_space(space, 30)
    batch.seed(0)
    observations = batch.sample()
    feeds = {
        ".".join(map(str, ("observation", *leaf.path))): reduce(getitem, leaf.path, observations)
        for leaf in leaves_of(space)
    }
    feeds |= {} if mask is None else {"action_mask": mask}
    actions, values = exported(agent, folder).run(["action", "q_values"], feeds)
    np.testing.assert_allclose(values, agent.q_values(observations), rtol=1e-4, atol=1e-4)
    assert np.array_equal(actions, agent.act(observations, mask))
    return actions


@pytest.mark.parametrize("name", SPACES)
def test_every_space_with_scaling_averaging_and_an_action_offset(name, tmp_path):
    env = Noise(SPACES[name], spaces.Discrete(3, start=-1))
    agent = bc.Agent("qrc", env, epsilon=1.0, discount=0.0, **SCALED).learn(500)
    assert np.median(assert_agreement(agent, SPACES[name], tmp_path)) == -1


@pytest.mark.parametrize(
    ("space", "settings"),
    [
        (SPACES["screen"], {"channel_axis": "last"}),
        (spaces.Box(0, 255, (3, 11, 9), np.uint8), {"channel_axis": "first", "stride": 2}),
        (spaces.Box(0, 9, (6, 7)), {"channel_axis": "last", "layer_norm": True, "hidden": []}),
    ],
)
def test_convolutions(space, settings, tmp_path):
    agent = bc.Agent("qrc", Noise(space), convolutions=[16, 32], **SCALED | settings).learn(30)
    assert_agreement(agent, space, tmp_path)


@pytest.mark.parametrize("algorithm", ["dqn", "sbeed", "qrc-lambda"])
def test_other_algorithms_on_observations_far_beyond_those_seen(algorithm, tmp_path):
    agent = bc.Agent(algorithm, "cartpole", preset="thesis", standardise=True).learn(300)
    assert_agreement(agent, spaces.Box(-5, 5, (4,)), tmp_path)


def test_whatever_the_defaults_are(tmp_path):
    assert_agreement(bc.Agent("qrc", "acrobot").learn(3000), spaces.Box(-1, 1, (6,)), tmp_path)


def test_an_agent_that_met_masks_takes_one(tmp_path):
    agent = bc.Agent("qrc", Noise(SPACES["box"], masks=True), **SCALED).learn(300)
    mask = np.eye(3, dtype=np.int8)[np.arange(30) % 3]
    assert assert_agreement(agent, SPACES["box"], tmp_path, mask).tolist() == [0, 1, 2] * 10
