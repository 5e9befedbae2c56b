import copy
import os
import signal
import threading

import numpy as np
import pytest
import torch
from gymnasium import spaces
from probes import SPACES, Noise, assert_same_bits, stored
from torch import nn

import biconjugate as bc

SMALL = {"preset": "thesis", "batch_size": 8, "buffer_size": 200}
# PyTorch copies to "cpu:0" as it does to a GPU, so that path is tested on every machine.
DEVICES = ["cpu", "cuda" if torch.cuda.is_available() else "cpu:0"]


@pytest.fixture(autouse=True)
def repeatable(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    yield
    torch.set_num_threads(threads)


def test_the_second_device_has_memory_of_its_own():
    assert (host := torch.ones(4)).to(DEVICES[1]).data_ptr() != host.data_ptr()


def mlp():
    return nn.Sequential(nn.Linear(4, 19), nn.ReLU(), nn.Linear(19, 7), nn.ReLU())


def twins(algorithm, env, network, device, architecture, **settings):
    """Return a compiled agent, and one with `network`, from the same weights.

    Layers are matched in order. `network` must put channels last before it flattens them.
    """
    compiled = bc.Agent(algorithm, env, **architecture, **settings)
    twin = bc.Agent(algorithm, env, network=network, device=device, **settings)
    ours, theirs = compiled._run.learner.state(), twin._run.learner.state()
    layers = [(n, m) for n, m in network.named_children() if hasattr(m, "weight")]
    for name, view in ours.items():
        prefix, found, rest = name.partition(".layer")
        if not found:
            theirs[name][...] = view
            continue
        child, layer = layers[int(rest[0])]
        if rest.endswith("bias"):
            theirs[f"{prefix}.torso.{child}.bias"][...] = view
        elif isinstance(layer, nn.Conv2d):
            filters = view.reshape(*layer.kernel_size, -1, layer.out_channels).transpose(3, 2, 0, 1)
            theirs[f"{prefix}.torso.{child}.weight"][...] = filters.ravel()
        else:
            theirs[f"{prefix}.torso.{child}.weight"][...] = view.T.ravel()
    return compiled, twin


def assert_they_learn_alike(compiled, twin, observations):
    before = compiled.q_values(observations)
    after = compiled.learn(80).q_values(observations)
    assert np.abs(after - before).max() > 0.01
    np.testing.assert_allclose(twin.learn(80).q_values(observations), after, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        ("qrc", {"averaging": 5, "standardise": True, **SMALL}),
        ("dqn", {"target_refresh": 7, **SMALL}),
        ("double-dqn", {"target_refresh": 7, **SMALL}),
        ("qrc-sep", SMALL),
        ("sbeed", {"temperature": 0.5, **SMALL}),
        ("qrc-lambda", {"preset": "thesis", "stepsize": 0.003, "initialisation": "xavier"}),
    ],
)
def test_a_torch_mlp_learns_as_the_compiled_one_does(algorithm, settings, device):
    architecture = {"hidden": [19, 7], "layer_norm": False, "activation": "relu"}
    pair = twins(algorithm, "cartpole", mlp(), device, architecture, **settings)
    assert_they_learn_alike(*pair, np.random.default_rng(0).normal(0, 0.1, (5, 4)))


class ChannelsLast(nn.Module):
    def forward(self, images):
        return images.permute(0, 2, 3, 1).flatten(1)


@pytest.mark.parametrize("device", DEVICES)
def test_a_torch_convolution_learns_as_the_compiled_one_does(device):
    network = nn.Sequential(
        nn.Conv2d(2, 16, 3), nn.ReLU(), ChannelsLast(), nn.Linear(16 * 3 * 4, 9), nn.ReLU()
    )
    pair = twins(
        "qrc",
        lambda: Noise(spaces.Box(0, 255, (2, 5, 6), np.uint8)),
        network,
        device,
        {"convolutions": [16], "hidden": [9]},
        channel_axis="first",
        optimizer="sgd",
        **SMALL,
    )
    assert_they_learn_alike(*pair, np.random.default_rng(0).integers(256, size=(5, 2, 5, 6)))


@pytest.mark.parametrize("device", DEVICES)
def test_convolutions_repeat_and_the_callers_cudnn_settings_stay(device, monkeypatch, tmp_path):
    cudnn, seen = torch.backends.cudnn, set()
    monkeypatch.setattr(cudnn, "benchmark", True)

    def watch(*_):  # A CPU repeats whatever the settings are, so look at them too.
        seen.add((cudnn.deterministic, cudnn.benchmark))

    network = nn.Sequential(nn.Conv2d(4, 32, 4, 2), nn.ReLU(), nn.Conv2d(32, 8, 3), nn.Flatten())
    network[2].register_forward_hook(watch)
    network[2].register_full_backward_hook(watch)
    space = spaces.Box(0, 255, (4, 30, 30), np.uint8)
    settings = SMALL | {"network": network, "device": device, "channel_axis": "first"}
    agents = [bc.Agent("qrc", Noise(space), **settings) for _ in range(2)]
    seen.clear()
    assert_same_bits(*(stored(agent.learn(40), tmp_path) for agent in agents))
    assert seen == {(True, False)}
    assert (cudnn.deterministic, cudnn.benchmark) == (False, True)


def test_a_module_sees_the_space_in_its_own_shape():
    seen = []

    class Spy(nn.Module):
        def forward(self, observations):
            seen.append(observations)
            return observations["place"]

    agent = bc.Agent("qrc", Noise(SPACES["nested"]), network=Spy(), device="cpu", **SMALL).learn(20)
    agent.act({"kind": 2, "pair": ([1, 0, 1], [0.5, -1]), "place": [7, 8, 9]})
    assert seen[-1]["kind"].tolist() == [[0, 1, 0]] and seen[-1]["place"].tolist() == [[7, 8, 9]]
    assert [part.tolist() for part in seen[-1]["pair"]] == [[[1, 0, 1]], [[0.5, -1]]]


@pytest.mark.parametrize("device", DEVICES)
def test_the_module_is_left_alone_and_a_trained_copy_is_offered(device):
    network = nn.Sequential(nn.ReLU(inplace=True), *mlp(), nn.BatchNorm1d(7), nn.Dropout())
    network[1].requires_grad_(False)
    original = copy.deepcopy(network.state_dict())
    with torch.no_grad():  # A caller's mode must not stop the learning.
        agent = bc.Agent("qrc", "cartpole", network=network, device=device, **SMALL).learn(50)
    assert network.training
    assert all(torch.equal(part, original[name]) for name, part in network.state_dict().items())
    trained = agent.trained_network().state_dict()
    moved = [name for name in original if not torch.equal(trained[name], original[name])]
    assert moved == ["3.weight", "3.bias", "5.weight", "5.bias"]
    assert np.array_equal(agent.q_values(np.ones(4)), agent.q_values(np.ones(4)))


@pytest.mark.parametrize("device", DEVICES)
def test_it_resumes_bit_for_bit_in_a_module_with_other_weights_and_buffers(device, tmp_path):
    def build():
        network = nn.Sequential(*mlp(), nn.BatchNorm1d(7))
        network[0].requires_grad_(False)
        network[4].running_mean.normal_()
        return network

    agent, path = (
        bc.Agent("dqn", "cartpole", network=build(), device=device, **SMALL),
        tmp_path / "a",
    )
    agent.learn(77).save(path)
    loaded = bc.Agent.load(path, network=build(), device=device)
    assert_same_bits(stored(loaded.learn(60), tmp_path), stored(agent.learn(60), tmp_path))
    with pytest.raises(bc.InputError, match="Give it again, as network="):
        bc.Agent.load(path)
    with pytest.raises(bc.InputError, match="does not fit"):
        bc.Agent.load(path, network=mlp())


def test_ctrl_c_is_never_lost_between_compiled_code_and_the_module():
    # A wide head keeps the time in compiled code, where the signal has to wait.
    env = Noise(spaces.Box(0, 1, (4,)), spaces.Discrete(2000))
    agent = bc.Agent("qrc", env, network=nn.Linear(4, 256), device="cpu", **SMALL).learn(20)
    for _ in range(10):
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.02, os.kill, (os.getpid(), signal.SIGINT)).start()
            agent.learn(3000)


@pytest.mark.parametrize(
    ("algorithm", "keywords", "message"),
    [
        ("qrc", {"network": "mlp"}, "must be a torch.nn.Module"),
        ("qrc", {"network": nn.Linear(5, 3)}, r"fails on a batch .*\(4,\).*shapes"),
        ("qrc", {"network": nn.LSTM(4, 3)}, "must return one tensor"),
        ("qrc", {"network": mlp(), "device": "gpu"}, "device = 'gpu' cannot be used"),
        ("qrc", {"network": mlp(), "hidden": [8]}, "not used with a network of your own"),
        ("qc-ll", {"network": mlp()}, "needs tangent passes"),
    ],
)
def test_what_cannot_work_is_refused_at_construction(algorithm, keywords, message):
    with pytest.raises(bc.InputError, match=message):
        bc.Agent(algorithm, "cartpole", **keywords)


def test_onnx_export_is_refused(tmp_path):
    with pytest.raises(bc.InputError, match="trained_network"):
        bc.Agent("qrc", "cartpole", network=mlp(), **SMALL).export_onnx(tmp_path / "agent.onnx")
