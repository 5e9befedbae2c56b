"""`estimate`: what a policy is worth, from a log of steps."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from biconjugate.estimation.encoding import Encoding
from biconjugate.estimation.episodes import Episodes
from biconjugate.estimation.fixed_point import FixedPoint, NoAnswerError
from biconjugate.estimation.importance import importance_sampling
from biconjugate.estimation.jackknife import CONFIDENCE, margin
from biconjugate.estimation.model import Basis, ValueModel
from biconjugate.estimation.ratios import importance_ratios, policy_of
from biconjugate.estimation.reading.layout import Layout, Names, listed
from biconjugate.estimation.reading.log import read_log
from biconjugate.estimation.reading.tables import open_source
from biconjugate.estimation.result import Diagnostics, Estimate
from biconjugate.estimation.transitions import Transitions
from biconjugate.foundation.errors import InputError
from biconjugate.foundation.settings import whole_number
from biconjugate.stats import Interval
from biconjugate.stats.means import student_quantile

_MOST_UNKNOWN = 0.1  # The discounted chance of meeting a state with no data.
_MOST_TILES = 64
_NARROW = 500


def estimate(
    log: Any,
    features: Names = None,
    *,
    discount: float,
    target: Any = None,
    on_policy: bool = False,
    categorical: Names = None,
    tiles: int | None = None,
    hidden: Sequence[int] | None = None,
    seed: int = 0,
    decimal: str | None = None,
    next_features: Names = None,
    episode: str | None = None,
    reward: str | None = None,
    terminated: str | None = None,
    truncated: str | None = None,
    step: str | None = None,
    action: str | None = None,
    behaviour_prob: str | float | None = None,
    target_prob: str | None = None,
) -> Estimate:
    """Estimate the target policy's value from a log with a row for each step.

    `log` is a CSV or Parquet file, a Polars or pandas table, a dictionary of arrays, or a local
    Minari dataset. `features` are the columns that describe the state before the action. `target`
    replaces the column `target_prob`: an agent, its file, or a function from a state to an action
    or to every action's probability. Values are linear in the features unless `tiles` (for each
    number) or `hidden` (layer widths) is given. Arguments from `next_features` on rename columns.
    """
    if isinstance(discount, bool) or not (isinstance(discount, Real) and 0 <= discount <= 1):
        raise InputError(f"discount = {discount!r}: must be a number from 0 to 1.")
    if tiles is not None and hidden is not None:
        raise InputError("Choose either tiles or hidden, not both.")
    tiles = None if tiles is None else whole_number("tiles", tiles, 2, _MOST_TILES)
    widths = (
        [] if hidden is None else [whole_number("hidden", w, 1) for w in np.ravel(hidden).tolist()]
    )
    seed, policy = whole_number("seed", seed), policy_of(target)
    lists = listed(features), listed(next_features), listed(categorical)
    asked = Layout(
        *lists, episode, reward, terminated, truncated, step, action, behaviour_prob, target_prob
    )

    source = open_source(log, asked.likely_names())
    layout = asked.found_in(source, policy is not None, on_policy)
    steps = read_log(source, layout, decimal)
    episodes, ratios = Episodes.of(steps), importance_ratios(steps, policy)
    encoding = Encoding.of(steps.states, steps.next_states, tiles)
    data = Transitions.of(steps, episodes, encoding, ratios, float(discount))

    # On narrow products, threads only wait for each other: four times as long on a busy machine.
    with threadpool_limits(1 if encoding.size <= _NARROW else None, "blas"):
        basis, weights, half_width, unknown = _fit(data, encoding, widths, seed)
        values = data.values(basis, weights)
    value = float(values[data.firsts].mean())
    _check_possible(data, value, half_width)
    cut_off = episodes.cut_off
    tails = data.discounts[cut_off] * data.next_values(basis, weights, cut_off)
    check = importance_sampling(data, values, tails)
    freedom = max(check.effective_episodes - 1, 1)
    reach = check.standard_error * float(student_quantile(freedom, CONFIDENCE))

    in_log_order = np.empty_like(values)
    in_log_order[episodes.order] = values
    kind = f"network {widths}" if widths else "tile coding" if tiles else "linear"
    diagnostics = Diagnostics(
        rows=len(values),
        episodes=episodes.count,
        cut_off=int(cut_off.sum()),
        rows_not_fitted=int(np.sum(data.shares == 0)),
        on_policy=ratios is None,
        model=f"{kind} on {encoding.size:,} inputs",
        effective_episodes=check.effective_episodes,
        unknown_states=unknown,
        borrowed=check.borrowed,
        **_about_ratios(data, steps.rows),
    )
    return Estimate(
        value,
        value - half_width,
        value + half_width,
        Interval(check.value, check.value - reach, check.value + reach, CONFIDENCE),
        diagnostics,
        ValueModel(layout.features, data.discount, basis, weights),
        pl.DataFrame(
            {"row": steps.rows, "episode": steps.columns["episode"], "value": in_log_order}
        ),
    )


def _fit(
    data: Transitions, encoding: Encoding, hidden: list[int], seed: int
) -> tuple[Basis, np.ndarray, float, float]:
    """Return the basis, its weights, the interval's half-width and the chance of no data."""
    linear = FixedPoint(data, Basis(encoding))
    values = data.values(linear.basis, linear.weights)
    linear.check_values(values)
    unknown = linear.chance_of_unknown_states()
    if unknown > _MOST_UNKNOWN:
        raise NoAnswerError(
            f"The log does not determine the value: with a discounted chance of {unknown:.0%}, the "
            "target policy meets a state from which no step of its own was logged. Use coarser "
            "features, longer episodes or more of them."
        )
    if not hidden:
        groups = data.groups(linear.affordable_groups, seed)
        half_width = margin(
            data, groups, linear.basis, lambda rows: (linear.basis, linear.weights_without(rows))
        )
        return linear.basis, linear.weights, half_width, unknown
    from biconjugate.estimation.network import GROUPS, NetworkFit

    network = NetworkFit(data, encoding, hidden, seed, values)
    half_width = margin(data, data.groups(GROUPS, seed), network.basis, network.without)
    return network.basis, network.weights, half_width, unknown


def _check_possible(data: Transitions, value: float, half_width: float) -> None:
    """Off-policy, the fixed point of features that do not fit can lie arbitrarily far away."""
    low, high = min(data.rewards.min(), 0), max(data.rewards.max(), 0)
    horizon = np.inf if data.discount == 1 else 1 / (1 - data.discount)
    least, most = (bound * horizon if bound else 0.0 for bound in (low, high))
    slack = half_width + 1e-6 * max(high - low, abs(value))
    if not least - slack <= value <= most + slack:
        raise NoAnswerError(
            f"The fit gives {value:.4g}, but the logged rewards allow only {least:.4g} to "
            f"{most:.4g}. These features cannot represent the target policy's values. Add "
            "features, or try tiles or hidden."
        )


def _about_ratios(data: Transitions, numbers: np.ndarray) -> dict[str, Any]:
    ratios, top = data.ratios, max(1, len(data.ratios) // 100)
    return {
        "effective_steps": float(data.weights.sum() ** 2 / (data.weights @ data.weights)),
        "largest_ratio": float(ratios.max()),
        "largest_ratio_row": int(numbers[data.episodes.order[ratios.argmax()]]),
        "top_ratios_share": float(np.partition(ratios, -top)[-top:].sum() / ratios.sum()),
        "zero_ratios_share": float(np.mean(ratios == 0)),
        "coverage": float(ratios.mean()),
        "coverage_error": float(ratios.std() / np.sqrt(len(ratios))),
    }
