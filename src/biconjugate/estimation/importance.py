"""Weighted per-decision importance sampling, which needs no features to be right."""

from typing import NamedTuple

import numpy as np

from biconjugate.estimation.transitions import Transitions


class Sampled(NamedTuple):
    value: float
    standard_error: float
    effective_episodes: float
    borrowed: float  # The discounted chance of a cutoff, where the model's value takes over.


def importance_sampling(data: Transitions, values: np.ndarray, tails: np.ndarray) -> Sampled:
    """Return Σₜ γᵗ Σₑ Wₑₜ rₑₜ / Σₑ Wₑₜ, where W is the product of an episode's ratios so far.

    A finished episode keeps its last W, and earns nothing. No reward after a cutoff was logged, so
    the model stands in: `values` for rows that are not fitted, and `tails` after the last row.
    """
    episodes = data.episodes
    step, lasts = episodes.position, np.flatnonzero(episodes.ended | episodes.cut_off)
    rewards = data.shares * data.rewards + (1 - data.shares) * values
    rewards[episodes.cut_off] += tails
    decay = data.discount ** np.arange(step.max() + 1.0)

    # Products of many ratios overflow, so they are kept as logarithms.
    products = _log_products(data)
    totals = _log_sums(products, step, lasts)
    with np.errstate(invalid="ignore"):
        shares = np.nan_to_num(np.exp(products - totals[step]))
        squares = np.nan_to_num(np.exp(_log_sums(2 * products, step, lasts) - 2 * totals), nan=1)
    means = np.bincount(step, shares * rewards)

    # Each episode's pull on the estimate: through its rows, then through later denominators.
    pulls = np.bincount(episodes.episode, decay[step] * shares * (rewards - means[step]))
    for sign in (1, -1):
        with np.errstate(divide="ignore", invalid="ignore"):
            terms = np.log(np.maximum(sign * decay * means, 0)) - totals
        terms[np.isnan(terms)] = -np.inf
        later = np.append(np.logaddexp.accumulate(terms[::-1])[::-1], -np.inf)
        pulls -= sign * np.exp(products[lasts] + later[step[lasts] + 1])
    count = episodes.count
    error = np.sqrt(pulls @ pulls * count / (count - 1)) if count > 1 else np.inf

    # A step counts as much as it is discounted and reached. Where no weight is left, it is reached.
    relevance = decay * np.where(np.isinf(totals), 1, np.bincount(step, shares))
    stand_ins = 1 - data.shares + episodes.cut_off * data.discounts
    return Sampled(
        float(decay @ means),
        float(error),
        float(relevance.sum() / (relevance @ squares)),
        float((decay[step] * shares) @ stand_ins),
    )


def _log_products(data: Transitions) -> np.ndarray:
    is_zero = data.ratios == 0
    first = data.firsts[data.episodes.episode]

    def within_episodes(terms: np.ndarray) -> np.ndarray:
        running = np.cumsum(terms)
        return running - (running - terms)[first]

    products = within_episodes(np.log(np.where(is_zero, 1, data.ratios)))
    products[within_episodes(is_zero) > 0] = -np.inf
    return products


def _log_sums(logs: np.ndarray, step: np.ndarray, lasts: np.ndarray) -> np.ndarray:
    """Return the logarithm of each step's sum over episodes, finished ones included."""
    running, finished = np.full((2, step.max() + 2), -np.inf)
    np.logaddexp.at(running, step, logs)
    np.logaddexp.at(finished, step[lasts] + 1, logs[lasts])
    return np.logaddexp(running, np.logaddexp.accumulate(finished))[:-1]
