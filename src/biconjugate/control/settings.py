"""Every setting of a control algorithm. The defaults here are the thesis's; see `presets`."""

from typing import Annotated, Any, Literal

from pydantic import Field

from biconjugate.foundation.settings import Settings
from biconjugate.networks.optimizers import OptimizerName
from biconjugate.networks.parameters import Initialisation

_COUNT = 10**12
Width = Annotated[int, Field(ge=1, le=65_536)]
Filters = Annotated[int, Field(ge=16, le=1024, multiple_of=16)]


def _setting(default: Any, description: str, **limits: Any) -> Any:
    return Field(default, description=description, **limits)


class ControlSettings(Settings):
    preset: Literal["thesis"] | None = _setting(None, "The thesis's protocol, not our defaults")

    # The update
    stepsize: float = _setting(2**-9, "α", gt=0, le=1e30)
    eta: float = _setting(1.0, "η: h's stepsize over α; for SBEED, the weight of its dual", ge=0)
    beta: float = _setting(1.0, "β: the regulariser of h's weights", ge=0, le=1e30)
    discount: float = _setting(0.99, "γ", ge=0, le=1)
    loss: Literal["square", "huber", "absolute"] = _setting("square", "The Bellman error's loss")
    threshold: float = _setting(1.0, "Huber's τ", gt=0, le=1e30)
    temperature: float = _setting(0.0, "Of mellowmax; 0 is the hard max. SBEED's λ", ge=0, le=1e6)
    target_refresh: int = _setting(1, "Updates per target copy; 1 is none", ge=1, le=_COUNT)
    double: bool = _setting(False, "The online network picks the action that the target values")
    n_step: int = _setting(1, "Rewards summed before bootstrapping", ge=1, le=10_000)
    n_step_cut: bool = _setting(False, "The sum stops at an action that is no longer greedy")
    trace_decay: float = _setting(0.8, "λ of the eligibility traces", ge=0, le=1)
    policy_ratio: float = _setting(1.0, "SBEED's policy stepsize over α", gt=0)
    rule: str | None = _setting(None, "Your own rule: a function, or file.py:name")

    # The optimizer
    optimizer: OptimizerName = _setting("adam", "sgd, adagrad, rmsprop or adam")
    momentum: float = _setting(0.9, "Adam's β₁", ge=0, lt=1)
    square_decay: float = _setting(0.999, "Adam's β₂, or RMSProp's decay", ge=0, lt=1)
    optimizer_epsilon: float = _setting(1e-8, "Added to the root of the squares", ge=1e-16)
    centred: bool = _setting(False, "RMSProp divides by the deviation, not the root mean square")

    # The network
    hidden: list[Width] = _setting([32, 32], "Units of each dense layer", max_length=100)
    convolutions: list[Filters] = _setting([], "Filters of each convolution", max_length=20)
    kernel_size: int = _setting(3, "Side of each filter", ge=1)
    stride: int = _setting(1, "Of each convolution", ge=1)
    channel_axis: Literal["first", "last"] | None = _setting(None, "Says that it is an image")
    activation: Literal["relu", "leaky-relu"] = _setting("relu", "The leak is 0.01")
    layer_norm: bool = _setting(False, "Normalise each hidden layer, without gain or bias")
    initialisation: Initialisation = _setting("xavier", "xavier, or sparse: 90% zeros")
    reserved_units: int = _setting(0, "Further last-layer units for h alone", ge=0, le=65_536)

    # Replay
    batch_size: int = _setting(32, "Transitions per update", ge=1, le=1_000_000)
    buffer_size: int = _setting(4000, "Transitions kept", ge=1, le=_COUNT)
    updates_per_step: float = _setting(1.0, "0.25 is one update in four steps", gt=0, le=1000)
    warmup_steps: int = _setting(0, "Random steps before learning", ge=0, le=_COUNT)
    priority: Literal["uniform", "td-error", "h"] = _setting("uniform", "Replay by |δ| or |h|")
    priority_exponent: float = _setting(0.6, "0 is uniform replay", ge=0, le=2)
    importance_exponent: float = _setting(0.4, "1 undoes the priorities' bias", ge=0, le=1)

    # Acting
    epsilon: float = _setting(0.1, "Chance of a random action, after its schedule", ge=0, le=1)
    epsilon_start: float = _setting(1.0, "ε when learning starts", ge=0, le=1)
    epsilon_steps: int = _setting(0, "Steps over which ε falls linearly", ge=0, le=_COUNT)
    persistence: int = _setting(1, "Most steps that a random action is held", ge=1, le=1_000_000)
    averaging: int = _setting(1, "Greedy actions use weights averaged over this many updates", ge=1)
    cutoff: int | None = _setting(None, "Steps after which an episode is cut off", ge=1, le=_COUNT)

    # Units
    standardise: bool = _setting(False, "Standardise real-valued observations as they arrive")
    value_scale: float = _setting(0.0, "Rescale rewards to this size; 0 is off", ge=0, le=1e30)
    scale_by: Literal["returns", "rewards"] = _setting("returns", "What value_scale is the size of")

    diagnostics: bool = _setting(False, "Record values, h and TD errors while learning")
