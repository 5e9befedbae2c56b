"""Which of a log's columns plays which part."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

from biconjugate.estimation.reading.source import Source, plain
from biconjugate.foundation.errors import InputError

Names = str | Sequence[str] | None

_OTHER_SPELLINGS = {
    "behaviour_prob": ("behavior_prob", "behaviour_probability", "behavior_probability"),
    "target_prob": ("target_probability",),
}
_LIKE_A_PROBABILITY = re.compile(
    r"(behavio|target|logg|policy|action).*prob|prob.*(behavio|target)|propensity|pscore"
    r"|^p(behavio|target)|^behaviou?rp"
)


def listed(names: Names) -> list[str]:
    if isinstance(names, str):
        return [name.strip() for name in names.split(",") if name.strip()]
    return [] if names is None else list(map(str, names))


@dataclass(frozen=True)
class Layout:
    """Names of columns. In what a user asks for, None stands for the usual name."""

    features: list[str]
    next_features: list[str]
    categorical: list[str]
    episode: Any
    reward: Any
    terminated: Any
    truncated: str | None
    step: str | None
    action: str | None
    behaviour_prob: str | float | None
    target_prob: str | None

    def names(self) -> list[str]:
        found = [getattr(self, field.name) for field in fields(self)]
        singles = [name for name in found if isinstance(name, str)]
        return list(dict.fromkeys([*singles, *self.features, *self.next_features]))

    def likely_names(self) -> list[str]:
        return [*self.names(), "episode", "reward", "terminated"]

    def found_in(self, source: Source, has_target: bool, on_policy: bool) -> Layout:
        """Return the names as `source` spells them, with None for parts that it lacks."""

        def column(part: str, needed: bool) -> Any:
            asked = getattr(self, part)
            if asked is not None:
                return source.require(str(asked))
            spellings = (part, *_OTHER_SPELLINGS.get(part, ()))
            advice = f" Name another with the option {part}."
            return source.require(*spellings, advice=advice) if needed else source.find(*spellings)

        basics = [column(part, True) for part in ("episode", "reward", "terminated")]
        features = list(map(source.require, self.features or source.default_features))
        if not features or len(set(features)) < len(features):
            raise InputError("features must name the columns that describe a state, once each.")
        for outcome in set(basics[1:]).intersection(features):
            raise InputError(
                f"{outcome!r} cannot be a feature: it is known only after the step. A feature "
                "describes the state before the action."
            )
        categorical = list(map(source.require, self.categorical))
        for name in set(categorical).difference(features):
            raise InputError(f"{name!r} is listed under categorical, but not under features.")

        behaviour, target = self.behaviour_prob, None
        if on_policy:
            if has_target or behaviour is not None or self.target_prob is not None:
                raise InputError("on_policy leaves no use for a target policy or probabilities.")
        else:
            if has_target and self.target_prob is not None:
                raise InputError("Give either target or target_prob, not both.")
            if not has_target:
                known = behaviour is not None or column("behaviour_prob", False) is not None
                target = column("target_prob", known)
            if behaviour is None or isinstance(behaviour, str):
                behaviour = column("behaviour_prob", has_target or target is not None)
            if behaviour is None:
                _refuse_unread_probabilities(source, features)
        return Layout(
            features,
            self._next_features(source, features),
            categorical,
            *basics,
            truncated=column("truncated", False),
            step=column("step", False),
            action=column("action", True) if has_target else None,
            behaviour_prob=behaviour,
            target_prob=target,
        )  # type: ignore[misc]

    def _next_features(self, source: Source, features: list[str]) -> list[str]:
        if self.next_features:
            if len(self.next_features) != len(features):
                raise InputError("next_features needs one column for each feature, in their order.")
            return list(map(source.require, self.next_features))
        spellings = [(f"next_{name}", f"{name}_next") for name in features]
        if all(source.find(*each) in (None, *features) for each in spellings):
            return []
        advice = " Other features have a next-state column, so every feature needs one."
        return [source.require(*each, advice=advice) for each in spellings]


def _refuse_unread_probabilities(source: Source, features: list[str]) -> None:
    """Taking an off-policy log for an on-policy one would give another policy's value."""
    for name in source.names:
        if name not in features and _LIKE_A_PROBABILITY.search(plain(name)):
            raise InputError(
                f"Column {name!r} looks like a policy's probabilities. Name the columns with the "
                "options behaviour_prob and target_prob, or ignore them with on_policy."
            )
