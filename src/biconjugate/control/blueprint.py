"""A checked plan for a learner. Making one allocates nothing."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import psutil
from numba import float32

from biconjugate.control.algorithms import ALGORITHMS, Algorithm
from biconjugate.control.presets import resolve_settings
from biconjugate.control.settings import ControlSettings
from biconjugate.environments.observations import Encoding
from biconjugate.environments.registry import Environment, find_environment
from biconjugate.foundation.errors import InputError, unknown_name
from biconjugate.foundation.user_code import UserCode, is_reference
from biconjugate.foundation.user_functions import check_signature, returned_kinds, users_function
from biconjugate.networks.network import LEAKY_SLOPE, Architecture

if TYPE_CHECKING:
    from biconjugate.integrations.torch_torso import TorchTorso

_SPARSE_FROM = 32  # Binary inputs; below this a dense product is as quick as finding the ones.


@dataclass(frozen=True)
class Blueprint:
    name: str
    algorithm: Algorithm
    environment: Environment
    settings: ControlSettings
    used_settings: Mapping[str, Any]
    rule: UserCode | Callable[..., Any] | None = None
    torso: TorchTorso | None = None

    @classmethod
    def plan(cls, name: str, env: Any, given: Mapping[str, Any], torso: Any = None) -> Blueprint:
        if not isinstance(name, str) or name not in ALGORITHMS:
            raise unknown_name("algorithm", name, ALGORITHMS)
        rule = given.get("rule")
        if is_reference(rule):
            rule = UserCode.read(str(rule))
            _check_rule(rule.load())
            given = {**given, "rule": rule.name}
        elif callable(rule):
            _check_rule(rule)
            given = {**given, "rule": rule.__name__}
        elif rule is not None:
            raise InputError(f"rule = {rule!r}: must be a function, or file.py:name.")
        algorithm, environment = ALGORITHMS[name], find_environment(env)
        resolved = resolve_settings(name, algorithm, environment, given, torso is not None)
        blueprint = cls(name, algorithm, environment, *resolved, rule, torso)
        blueprint._check()
        return blueprint

    @cached_property
    def encoding(self) -> Encoding:
        return Encoding(self.environment.leaves, self.settings.channel_axis == "first")

    @property
    def spaces(self) -> list[Any]:
        """JSON that is equal wherever one trained network can serve two environments."""
        return [self.encoding.describe(), self.environment.actions, self.environment.first_action]

    @cached_property
    def architecture(self) -> Architecture:
        settings, encoding, torso = self.settings, self.encoding, self.torso
        return Architecture(
            encoding.inputs,
            settings.hidden,
            settings.convolutions if torso is None else (),
            encoding.image,
            settings.kernel_size,
            settings.stride,
            sparse_inputs=encoding.is_binary and encoding.inputs >= _SPARSE_FROM,
            slope=LEAKY_SLOPE if settings.activation == "leaky-relu" else 0.0,
            layer_norm=settings.layer_norm,
            initialisation=settings.initialisation,
            torso=None if torso is None else lambda layout: torso(layout, encoding),
        )

    @cached_property
    def _layers(self) -> list[tuple[int, int, int]]:
        """The inputs, units and positions of each layer and of the head."""
        architecture, layers, width = self.architecture, [], self.encoding.inputs
        for window, filters in zip(architecture.windows(), architecture.convolutions, strict=True):
            layers.append((window.size**2 * window.image[2], filters, math.prod(window.grid)))
            width = filters * layers[-1][2]
        for units in (*architecture.hidden, self.environment.actions):
            layers.append((width, width := units, 1))
        return layers

    @property
    def multiply_adds_per_step(self) -> float:
        per_sample = sum(map(math.prod, self._layers))
        return per_sample * (
            1 + 6 * (self.settings.batch_size + 8) * self.settings.updates_per_step
        )

    @property
    def replay_bytes(self) -> int:
        encoding, settings = self.encoding, self.settings
        per_slot = 4 * (encoding.numbers + encoding.categories) + encoding.cells
        per_slot += 7 + self.environment.actions + 32 * (settings.priority != "uniform")
        return (settings.buffer_size + 1) * per_slot

    @property
    def memory_bytes(self) -> int:
        """A generous estimate: replay, a dozen copies of the weights, and a batch's activity."""
        weights = sum(inputs * (units + 16) for inputs, units, _ in self._layers)
        activity = sum((inputs + units + 16) * places for inputs, units, places in self._layers)
        return self.replay_bytes + 4 * (12 * weights + 6 * self.settings.batch_size * activity)

    def _check(self) -> None:
        if self.settings.channel_axis and self.encoding.image is None:
            raise InputError("channel_axis needs an observation that is one Box of 2 or 3 axes.")
        memory = psutil.virtual_memory().total
        if self.memory_bytes > memory:
            replay_is_to_blame = 2 * self.replay_bytes > self.memory_bytes
            blamed = "buffer_size" if replay_is_to_blame else "hidden"
            raise InputError(
                f"{blamed} = {getattr(self.settings, blamed)} at batch_size = "
                f"{self.settings.batch_size} needs {self.memory_bytes / 2**30:,.1f} GiB of memory, "
                f"and this machine has {memory / 2**30:,.1f} GiB."
            )


def _check_rule(rule: Any) -> None:
    check_signature("rule", rule, "delta", "h", "discount", "ratio")
    if not re.fullmatch("[fi]{3}", returned_kinds(users_function(rule), *[float32] * 4)):
        raise InputError("rule must return three numbers: the coefficients of ∇q, ∇v′ and ∇h.")
