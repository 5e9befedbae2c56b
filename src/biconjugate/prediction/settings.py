"""The settings of the prediction algorithms, and which of them each algorithm uses."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from pydantic import Field

from biconjugate.exact import algorithms
from biconjugate.foundation.errors import InputError
from biconjugate.foundation.settings import Settings

DEFAULT_STEPSIZES = {"sgd": 0.01, "adagrad": 0.1, "adam": 0.001}


class LearnerSettings(Settings):
    stepsize: float | None = Field(
        None, gt=0, description="α. By default 0.01 for sgd, 0.1 for adagrad and 0.001 for adam."
    )
    optimizer: Literal["sgd", "adagrad", "adam"] = Field(
        "sgd", description="How the stepsize adapts. With sgd it is constant."
    )
    eta: float = Field(1.0, ge=0, description="η: the stepsize of h, as a multiple of α.")
    beta: float = Field(1.0, ge=0, description="β: how strongly TDRC shrinks h towards zero.")
    threshold: float = Field(1.0, gt=0, description="Huber's τ: the bound on h.")
    trace_decay: float = Field(0.0, ge=0, le=1, description="λ of the eligibility traces.")
    emphatic: bool = Field(False, description="Weight updates by emphasis, as ETD does.")


def settings_in_use(
    algorithm: str, parsed: LearnerSettings, given: Iterable[str]
) -> Mapping[str, Any]:
    """Return what `algorithm` uses, with defaults filled in. Refuse any other given setting."""
    used = {"stepsize", "optimizer", *algorithms.find(algorithm).settings}
    unused = LearnerSettings.model_fields.keys() - used
    for name in given:
        if name in unused:
            raise InputError(f"{algorithm} does not use the setting {name!r}.")
    values = parsed.model_dump(exclude=unused)
    values["stepsize"] = parsed.stepsize or DEFAULT_STEPSIZES[parsed.optimizer]
    return values
