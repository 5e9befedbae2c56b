"""Validation of settings, with one-line errors."""

from collections.abc import Mapping
from typing import Any, Literal, Self, get_args, get_origin

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator

from biconjugate.foundation.errors import InputError, unknown_name

MAX_SEED = 2**63 - 1


class Settings(BaseModel):
    """The base of every group of settings: frozen, finite, and closed to unknown names."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        for name in values:
            if name not in cls.model_fields:
                raise unknown_name("setting", name, cls.model_fields)
        try:
            return cls.model_validate(dict(values))
        except ValidationError as error:
            first = error.errors()[0]
            reason = first["msg"].removeprefix("Value error, ")
            if first["loc"]:
                name = str(first["loc"][0])
                given = f" = {values[name]!r}" if name in values else ""
                reason = f"{name}{given}: {reason[0].lower()}{reason[1:]}"
            raise InputError(f"{reason}.") from None

    @field_validator("*", mode="before")
    @classmethod
    def _as_meant(cls, value: Any, info: ValidationInfo) -> Any:
        annotation = cls.model_fields[str(info.field_name)].annotation
        if isinstance(value, bool) and annotation is not bool:
            raise ValueError("true and false are not allowed here")
        is_keyword = any(
            get_origin(kind) is Literal for kind in (annotation, *get_args(annotation))
        )
        return value.strip().lower() if is_keyword and isinstance(value, str) else value


def whole_number(name: str, value: Any, low: int = 0, high: int = MAX_SEED) -> int:
    """Return a count or seed as an int. Floats such as 1e5 are welcome if they are whole."""
    is_number = isinstance(value, int | float | np.number) and not isinstance(value, bool)
    if not (is_number and low <= value <= high and value == int(value)):
        limit = f"at least {low}" if high == MAX_SEED else f"from {low} to {high:,}"
        raise InputError(f"{name} = {value!r}: must be a whole number, {limit}.")
    return int(value)
