"""Settings as a run really uses them: defaults, then the preset, the algorithm and the user."""

from collections.abc import Mapping
from typing import Any

from biconjugate.control.algorithms import Algorithm
from biconjugate.control.settings import ControlSettings
from biconjugate.environments.registry import Environment
from biconjugate.foundation.errors import InputError
from biconjugate.rules import CORRECTION, SMOOTHED

# Our own defaults, the same for every task. docs/defaults.md has the evidence for each.
_DEFAULTS = {
    "stepsize": 0.0005,
    "momentum": 0.5,  # At 0.9 the values ring, and the max turns that into overestimates.
    "n_step": 8,
    "n_step_cut": True,
    "hidden": [64, 64],
    "layer_norm": True,
    "buffer_size": 100_000,
    "epsilon": 0.05,
    "epsilon_steps": 40_000,
    "persistence": 100,
    "averaging": 5000,
    "standardise": True,
    "value_scale": 0.5,
    "scale_by": "rewards",
}
_HEAD_BETA = 10.0  # Normalised features are long, so at β = 1 the correction slows learning.
_IMAGE_DEFAULTS = {"stepsize": 0.00025, "convolutions": [16], "hidden": [128]}
_SMALL_IMAGE = 16  # Larger images are halved by convolutions until a side is at most this.

# The thesis gives these tasks 64 units a layer, and the others 32.
_WIDE_TASKS = ("cartpole", "CartPole-", "LunarLander-")
_THESIS_MINATAR = {  # After Young and Tian (2019).
    "convolutions": [16],
    "hidden": [128],
    "buffer_size": 100_000,
    "warmup_steps": 5000,
    "epsilon_steps": 100_000,
    "optimizer": "rmsprop",
    "stepsize": 0.00025,
}
_MINATAR_RMSPROP = {"centred": True, "square_decay": 0.95, "optimizer_epsilon": 0.01}

_EPSILON_GREEDY = ("epsilon", "epsilon_start", "epsilon_steps", "persistence")
_PRIORITISED = ("priority_exponent", "importance_exponent")
_ARCHITECTURE = (
    "hidden",
    "convolutions",
    "kernel_size",
    "stride",
    "activation",
    "layer_norm",
    "reserved_units",
)


def resolve_settings(
    name: str,
    algorithm: Algorithm,
    environment: Environment,
    given: Mapping[str, Any],
    has_torso: bool = False,
) -> tuple[ControlSettings, dict[str, Any]]:
    """Return all settings, and as JSON those that this run uses. Giving another is an error."""
    asked = ControlSettings.parse(given)
    is_minatar = environment.name.startswith("MinAtar/")
    values: dict[str, Any] = {"cutoff": environment.cutoff}
    if is_minatar:
        values["channel_axis"] = "last"
    if asked.preset is None:
        values |= _our_defaults(algorithm, asked)
        if is_minatar or asked.channel_axis:
            values |= _IMAGE_DEFAULTS
            if "convolutions" not in given:
                values |= _downsampling(environment.leaves[0].shape, asked.channel_axis)
    elif is_minatar:
        values |= _THESIS_MINATAR
        if "optimizer" not in given or asked.optimizer == "rmsprop":
            values |= _MINATAR_RMSPROP
    elif environment.name.startswith(_WIDE_TASKS):
        values["hidden"] = [64, 64]
    values |= algorithm.defaults
    if is_minatar and "target_refresh" in algorithm.defaults:
        values["target_refresh"] = 1000
    if asked.optimizer == "rmsprop":
        values.setdefault("square_decay", 0.99)
    settings = ControlSettings.parse({**values, **given, **algorithm.fixed})
    unused = _unused(name, algorithm, settings, has_torso)
    for setting in given:
        if setting in unused:
            raise InputError(f"The setting {setting!r} is not used {unused[setting]}.")
    _check_together(name, algorithm, settings, has_torso)
    return settings, settings.model_dump(exclude=set(unused))


def _our_defaults(algorithm: Algorithm, asked: ControlSettings) -> dict[str, Any]:
    values = dict(_DEFAULTS)
    if algorithm.form == CORRECTION and algorithm.secondary == "head":
        values["beta"] = _HEAD_BETA
    if asked.temperature > 0 or algorithm.form == SMOOTHED:
        values["n_step"] = 1  # A sum along greedy actions would not give the soft values.
    return values


def _downsampling(shape: tuple[int, ...], channel_axis: str | None) -> dict[str, Any]:
    side, layers = min(shape[-2:] if channel_axis == "first" else shape[:2], default=0), 0
    while side > _SMALL_IMAGE:
        side, layers = side // 2 - 1, layers + 1
    return {"convolutions": [16] * layers, "kernel_size": 4, "stride": 2} if layers else {}


def _unused(name: str, algorithm: Algorithm, s: ControlSettings, has_torso: bool) -> dict[str, str]:
    """Return, for each setting without effect, the reason."""
    by_algorithm, optimizer = f"by {name}", f"with optimizer = {s.optimizer!r}"
    has_h_head = algorithm.secondary == "head" and algorithm.form != SMOOTHED
    conditions = [
        (algorithm.secondary is None, ("beta", "eta"), by_algorithm),
        (not has_h_head, ("reserved_units",), by_algorithm),
        (not algorithm.traces, ("trace_decay",), by_algorithm),
        (algorithm.policy != "network", ("policy_ratio",), by_algorithm),
        (algorithm.traces or algorithm.form == SMOOTHED, ("rule",), by_algorithm),
        (s.loss != "huber", ("threshold",), f"by {name} with the {s.loss} loss"),
        (s.rule is not None, ("loss", "threshold"), "with a rule of your own"),
        (s.optimizer != "adam", ("momentum",), optimizer),
        (s.optimizer != "rmsprop", ("centred",), optimizer),
        (s.optimizer in ("sgd", "adagrad"), ("square_decay",), optimizer),
        (s.optimizer == "sgd", ("optimizer_epsilon",), optimizer),
        (not s.convolutions, ("kernel_size", "stride"), "without convolutions"),
        (s.priority == "uniform", _PRIORITISED, "by uniform replay"),
        (s.epsilon_steps == 0, ("epsilon_start",), "unless epsilon_steps is above 0"),
        (algorithm.policy != "epsilon-greedy", _EPSILON_GREEDY, by_algorithm),
        (algorithm.fixed.get("n_step") == 1, ("n_step_cut",), by_algorithm),
        (s.value_scale == 0, ("scale_by",), "unless value_scale is above 0"),
        (has_torso, _ARCHITECTURE, "with a network of your own"),
        (True, tuple(algorithm.fixed), by_algorithm),
    ]
    return {setting: why for holds, settings, why in conditions if holds for setting in settings}


def _check_together(name: str, algorithm: Algorithm, s: ControlSettings, has_torso: bool) -> None:
    needs_layer = algorithm.secondary == "last-layer-gradient" or s.reserved_units > 0
    tangents = algorithm.secondary in ("gradient", "last-layer-gradient")
    faults = {
        f"batch_size = {s.batch_size} is larger than buffer_size = {s.buffer_size}": (
            s.batch_size > s.buffer_size
        ),
        f"priority = 'h' needs an h, which {name} does not learn": (
            s.priority == "h" and algorithm.secondary is None
        ),
        f"{name} needs a temperature above 0": algorithm.form == SMOOTHED and s.temperature == 0,
        f"eta = {s.eta}: for {name} it must be at most 1": algorithm.form == SMOOTHED and s.eta > 1,
        f"{name} needs a dense hidden layer with these settings": needs_layer and not s.hidden,
        f"{name} needs tangent passes, which a PyTorch network lacks": has_torso and tangents,
        "convolutions need channel_axis = 'first' or 'last'; it is never guessed": (
            bool(s.convolutions) and s.channel_axis is None and not has_torso
        ),
    }
    for fault, holds in faults.items():
        if holds:
            raise InputError(f"{fault}.")
