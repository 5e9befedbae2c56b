"""A PyTorch module in place of the hidden layers.

Its parameters live in our flat weights and its gradients go to our flat update. So the optimizer,
target network, averaging, heads, rule and agent file serve it as they serve a compiled layer.
"""

import copy
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from biconjugate.environments.observations import Encoding
from biconjugate.foundation.errors import InputError, import_extra
from biconjugate.foundation.program import Program
from biconjugate.networks.arrays import padded, zeros
from biconjugate.networks.parameters import Layout
from biconjugate.networks.products import UNCHANGED, Finish

torch = import_extra("torch", "torch")


class TorchTorso:
    """Makes layers from a private copy of `module`, which stays in evaluation mode.

    A TD error compares two states' values, so each must be a function of its own state alone:
    dropout is off, and batch normalisation keeps the statistics that it came with.
    """

    def __init__(self, module: Any, device: Any = None) -> None:
        if not isinstance(module, torch.nn.Module):
            raise InputError(f"network must be a torch.nn.Module, not a {type(module).__name__}.")
        if device is None:
            device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
        try:
            self.device = torch.device(device)
            torch.ones(1, device=self.device).item()
        except Exception as error:
            raise InputError(f"device = {device!r} cannot be used: {_first_line(error)}") from None
        self.module = copy.deepcopy(module).to("cpu", torch.float32).eval()

    def __call__(self, layout: Layout, encoding: Encoding) -> TorchLayer:
        return TorchLayer(self, layout, encoding)

    def constants(self) -> dict[str, np.ndarray]:
        """Return views of the buffers and frozen parameters, which a saved agent needs too."""
        frozen = [(name, p) for name, p in self.module.named_parameters() if not p.requires_grad]
        named = [*frozen, *self.module.named_buffers()]
        return {f"network.{name}": np.atleast_1d(part.detach().numpy()) for name, part in named}


@dataclass(frozen=True)
class _Activity:
    outputs: np.ndarray
    samples: slice
    # Shared by every part of a pass. It gains "wanted" if a backward pass will follow.
    graph: dict[str, Any] = field(default_factory=dict)


class TorchLayer:
    """The first and only layer of a network. See `networks.layers.Layer`."""

    def __init__(self, torso: TorchTorso, layout: Layout, encoding: Encoding) -> None:
        self._torso, self._encoding = torso, encoding
        self.width = self._find_width()
        start = layout.size
        self._slots = {
            name: layout.add(f"torso.{name}", 1, parameter.numel())
            for name, parameter in _trainable(torso.module).items()
        }
        self._region = slice(start, layout.size)
        self._replicas: dict[int, tuple[Any, Any]] = {}

    def initialise(self, program: Program, weights: np.ndarray, *_: Any) -> None:
        """Start from the module's own weights, which may be pretrained."""

        def run() -> None:
            for name, parameter in _trainable(self._torso.module).items():
                self._slots[name].unpadded(weights)[0] = parameter.detach().reshape(-1).numpy()

        program.add_python(run)

    def forward(self, program: Program, weights: np.ndarray, x: np.ndarray) -> _Activity:
        activity = _Activity(zeros(len(x), padded(self.width)), slice(0, len(x)))
        graph, device = activity.graph, self._torso.device
        inputs, host = torch.from_numpy(x), self._flat(weights)
        outputs = torch.from_numpy(activity.outputs[:, : self.width])

        @_repeatably()
        def run() -> None:
            module, flat = graph["replica"] = self._replica(weights)
            flat.copy_(host)  # On the CPU they are the same memory, and this does nothing.
            with torch.inference_mode(False), torch.set_grad_enabled("wanted" in graph):
                # A copy, because a module may change its input in place.
                features = module(self._observations(inputs.to(device, copy=True)))
                graph["features"] = features = features.reshape(len(x), -1)
            outputs.copy_(features.detach())

        program.add_python(run)
        return activity

    def part(self, activity: _Activity, samples: slice) -> _Activity:
        return replace(activity, outputs=activity.outputs[samples], samples=samples)

    def gate(self, activity: _Activity) -> Finish:
        return UNCHANGED  # Any activation is inside the module.

    def backward(
        self, program: Program, update: np.ndarray, activity: _Activity, gradient: np.ndarray
    ) -> np.ndarray:
        graph, host, device = activity.graph, self._flat(update), self._torso.device
        graph["wanted"] = True
        flat = host.to(device)  # On the CPU, this is `host` itself.
        targets = list(self._views(flat).values())
        incoming = torch.from_numpy(gradient[:, : self.width])

        @_repeatably()
        def run() -> None:
            features, sources = graph["features"], list(_trainable(graph["replica"][0]).values())
            at_features = torch.zeros_like(features)
            at_features[activity.samples] = incoming
            # Traces go back through one forward pass twice.
            options = {"retain_graph": True, "materialize_grads": True}
            found = torch.autograd.grad(features, sources, at_features, **options)
            for target, part in zip(targets, found, strict=True):
                target.copy_(part)
            host.copy_(flat)

        if targets:
            program.add_python(run)
        return gradient

    def module_with(self, weights: np.ndarray) -> Any:
        """Return a copy of the module, on the CPU, that holds a copy of `weights`."""
        module = copy.deepcopy(self._torso.module)
        for name, view in self._views(self._flat(weights)).items():
            module.get_parameter(name).data = view.clone()
        return module

    def _replica(self, weights: np.ndarray) -> tuple[Any, Any]:
        """Return a module whose parameters are views of `weights`, or of their copy on a GPU.

        It is made on first use, which is after a loaded agent has restored the constants.
        """
        if (key := id(weights)) not in self._replicas:
            with torch.inference_mode(False):
                module = copy.deepcopy(self._torso.module).to(self._torso.device)
                flat = self._flat(weights).to(self._torso.device)
                for name, view in self._views(flat).items():
                    module.get_parameter(name).data = view
            self._replicas[key] = module, flat
        return self._replicas[key]

    def _flat(self, array: np.ndarray) -> Any:
        return torch.from_numpy(array[0, self._region])

    def _views(self, flat: Any) -> Mapping[str, Any]:
        views = {}
        for name, parameter in _trainable(self._torso.module).items():
            start = self._slots[name].offset - self._region.start
            views[name] = flat[start : start + parameter.numel()].view(parameter.shape)
        return views

    def _observations(self, inputs: Any) -> Any:
        """Give flat network inputs the shapes and nesting of the observation space."""
        encoding, parts, start = self._encoding, [], 0
        for leaf in encoding.leaves:
            part = inputs[:, start : (start := start + leaf.inputs)]
            if encoding.moves(leaf):
                part = part.reshape(-1, *leaf.shape[1:], leaf.shape[0]).permute(0, 3, 1, 2)
            elif leaf.kind != "categories":
                part = part.reshape(-1, *leaf.shape)
            parts.append(part.contiguous())
        return encoding.nested(parts)

    def _find_width(self) -> int:
        batch = self._observations(torch.zeros(3, self._encoding.inputs))
        try:
            with torch.no_grad():
                features = self._torso.module(batch)
        except Exception as error:
            shapes = ", ".join(f"{leaf.name} {leaf.shape}" for leaf in self._encoding.leaves)
            raise InputError(
                f"The network fails on a batch of 3 observations ({shapes}): {_first_line(error)}"
            ) from error
        is_batch = torch.is_tensor(features) and features.shape[:1] == (3,) and features.numel()
        if not is_batch or not features.is_floating_point():
            raise InputError(
                "The network must return one tensor: a row of features for each input."
            )
        return features.numel() // 3


@contextmanager
def _repeatably() -> Iterator[None]:
    """cuDNN's usual convolutions add in a varying order, so one seed would give many runs."""
    cudnn = torch.backends.cudnn
    before = cudnn.deterministic, cudnn.benchmark
    cudnn.deterministic, cudnn.benchmark = True, False
    try:
        yield
    finally:
        cudnn.deterministic, cudnn.benchmark = before


def _trainable(module: Any) -> dict[str, Any]:
    return {name: part for name, part in module.named_parameters() if part.requires_grad}


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]
