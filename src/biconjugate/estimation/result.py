"""`Estimate`: the answer, the evidence for trusting it, and both in words."""

import json
import math
import textwrap
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from biconjugate.estimation.model import ValueModel
from biconjugate.foundation.files import PathLike, atomic_path
from biconjugate.foundation.spreadsheets import write_csv
from biconjugate.stats import Interval

FILES = ("report.txt", "values.csv", "model.safetensors")

_FEW = 30  # Episodes or effective steps.
_FEW_FOR_A_CHECK = 10  # Effective episodes.
_STANDARD_ERRORS = 4  # By which the mean ratio must miss 1 to be remarked on.


@dataclass(frozen=True)
class Diagnostics:
    rows: int
    episodes: int
    cut_off: int  # Episodes that stop without terminating.
    rows_not_fitted: int  # For lack of a next state, or as endings at a step where all lack one.
    on_policy: bool
    model: str
    effective_steps: float
    effective_episodes: float
    largest_ratio: float
    largest_ratio_row: int
    top_ratios_share: float  # The share of all ratios' sum in the largest hundredth of them.
    zero_ratios_share: float
    coverage: float  # The mean ratio: the target's probability of actions that the behaviour takes.
    coverage_error: float
    unknown_states: float  # The discounted chance of meeting a state with no data.
    borrowed: float  # How much the cross-check leans on the model, from 0 to 1.


@dataclass(frozen=True)
class Estimate:
    """The target policy's value, averaged over the episodes' first states, with a 95% interval."""

    value: float
    low: float
    high: float
    importance_sampling: Interval
    diagnostics: Diagnostics
    model: ValueModel
    table: pl.DataFrame = field(repr=False)  # `row`, `episode` and `value`, in the log's order.

    @property
    def values(self) -> np.ndarray:
        """The value of each row's state."""
        return self.table["value"].to_numpy()

    @property
    def disagrees(self) -> bool:
        """Whether the cross-check is further from the estimate than chance explains."""
        check = self.importance_sampling
        # The factor makes it three standard errors, so that a sound fit is seldom accused.
        allowed = 1.5 * math.hypot(self.high - self.value, check.high - check.estimate)
        return abs(self.value - check.estimate) > allowed + 1e-6 * np.abs(self.values).max()

    @property
    def concerns(self) -> list[str]:
        """Each reason to doubt the answer, as a sentence or two."""
        facts, found = self.diagnostics, []
        is_checked = facts.effective_episodes >= _FEW_FOR_A_CHECK
        if self.disagrees:
            blame = (
                "The features probably cannot represent the value, and the interval does not cover "
                "that error. Add features, or try tiles or hidden."
                if is_checked
                else "The second rests on very few episodes, so either may be wrong."
            )
            found.append(
                f"The two estimates disagree: the model gives {self.value:.4g} and importance "
                f"sampling {self.importance_sampling.estimate:.4g}. {blame}"
            )
        elif not is_checked or facts.borrowed > 0.5:
            cause = "leans on the model after cutoffs" if is_checked else "has too few episodes"
            found.append(f"The cross-check {cause}, so it says little about the features.")
        if abs(facts.coverage - 1) > max(0.01, _STANDARD_ERRORS * facts.coverage_error):
            cause = (
                "The target policy takes actions that the log lacks, and the estimate is for a "
                "policy without them; or the probabilities are wrong."
                if facts.coverage < 1
                else "The logged probabilities are probably wrong."
            )
            found.append(f"The ratios average {facts.coverage:.3g}, and should average 1. {cause}")
        if facts.unknown_states > 0.001:
            found.append(
                f"With a discounted chance of {facts.unknown_states:.1%}, the target policy meets "
                "a state whose value is a guess, because the log never shows what follows it."
            )
        if math.isinf(self.high):
            found.append("The interval is unbounded: the answer hangs on a single episode.")
        elif facts.episodes == 1:
            found.append("There is one episode, so the interval resamples stretches of it.")
        elif min(facts.episodes, facts.effective_steps) < _FEW:
            found.append("With so little data the interval may be too narrow.")
        return found

    def to_json(self) -> str:
        """An unbounded end of an interval is null."""
        fields = {name: getattr(self, name) for name in ("value", "low", "high")}
        fields |= {"importance_sampling": _finite(asdict(self.importance_sampling))}
        fields |= {"disagrees": bool(self.disagrees), "concerns": self.concerns}
        return json.dumps(_finite(fields | asdict(self.diagnostics)))

    def save(self, folder: PathLike) -> None:
        """Write the report, each row's value and the model into `folder`."""
        report, values, model = (Path(folder) / name for name in FILES)
        self.model.save(model)
        write_csv(self.table, values)
        with atomic_path(report) as temporary:
            temporary.write_text(f"{self}\n", encoding="utf-8")

    def __str__(self) -> str:
        facts, check = self.diagnostics, self.importance_sampling
        digits = _digits(self.value, self.high - self.value)

        def bounded(value: float, low: float, high: float) -> str:
            return f"{value:.{digits}g}, 95% interval [{low:.{digits}g}, {high:.{digits}g}]"

        sampled = f"{bounded(check.estimate, check.low, check.high)}, by importance sampling"
        if facts.borrowed >= 0.005:
            sampled += f", leaning {facts.borrowed:.0%} on the model for what follows cutoffs"
        log = f"{facts.rows:,} rows in {facts.episodes:,} episodes, {facts.cut_off:,} cut off"
        if facts.rows_not_fitted:
            log += f"; {facts.rows_not_fitted:,} rows at cutoffs serve only as next states"
        lines = {
            "Value": bounded(self.value, self.low, self.high),
            "Cross-check": sampled,
            "Log": log,
            "Model": f"{facts.model}, discount {self.model.discount:.10g}",
            "Policy": "the one that made the log (on-policy)",
        }
        if not facts.on_policy:
            lines |= {
                "Policy": "the target (off-policy)",
                "Effective size": f"{facts.effective_steps:,.0f} steps for the model, "
                f"{facts.effective_episodes:,.0f} episodes for the cross-check",
                "Ratios": f"largest {facts.largest_ratio:.3g} (row {facts.largest_ratio_row}); the "
                f"top 1% hold {facts.top_ratios_share:.0%} of the weight; "
                f"{facts.zero_ratios_share:.0%} are zero",
                "Coverage": f"mean ratio {facts.coverage:.3f} (standard error "
                f"{facts.coverage_error:.3f}); it is 1 if the log has all the target's actions",
            }
        table = [
            textwrap.fill(f"{name:<16}{text}", 100, subsequent_indent=" " * 16)
            for name, text in lines.items()
        ]
        agreement = "The two estimates agree. The interval covers sampling error only."
        notes = [f"Warning: {concern}" for concern in self.concerns] or [agreement]
        return "\n".join([*table, "", *(textwrap.fill(note, 100) for note in notes)])


def _digits(value: float, margin: float) -> int:
    """Return enough digits to tell the ends of the interval apart."""
    is_narrow = abs(value) * 1e-8 < margin < abs(value)
    return max(4, 2 + math.ceil(math.log10(abs(value) / margin))) if is_narrow else 4


def _finite(fields: dict[str, Any]) -> dict[str, Any]:
    return {
        name: None if isinstance(value, float) and not math.isfinite(value) else value
        for name, value in fields.items()
    }
