"""Two-stage selection: choose settings on some seeds, to evaluate them on others."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import polars as pl

from biconjugate.experiments.plan import Config, Entry, Variant
from biconjugate.experiments.study_file import Selection
from biconjugate.foundation.errors import InputError


def selection_entries(variants: Sequence[Variant], selection: Selection) -> list[Entry]:
    """Return the runs that choose. A variant with one configuration needs none."""
    for group in _electorates(variants, selection):
        for variant in group:
            if variant.configs.keys() != group[0].configs.keys():
                raise InputError(
                    f"In [selection]: across_environments needs one grid for {variant.label}, but "
                    f"it differs between {group[0].environment} and {variant.environment}."
                )
    return [
        Entry(variant, config, "selection", selection.seeds)
        for variant in variants
        if len(variant.configs) > 1
        for config in variant.configs.values()
    ]


def choose(
    variants: Sequence[Variant], selection: Selection, outcomes: pl.DataFrame
) -> list[Config]:
    """Return each variant's winner. Ties go to the grid point that was listed first."""
    scores = pl.when(pl.col("status") == "ok").then(pl.col("auc", "final")).otherwise(np.nan)
    chosen_on = outcomes.filter(pl.col("seed").is_in(selection.seeds.tolist())).sort("seed")
    stored = chosen_on.group_by("config_id").agg(scores).rows_by_key("config_id", named=True)

    def merits(config: Config) -> np.ndarray:
        is_return = config.trial.higher_is_better
        values = np.array(stored[config.id][0][selection.by or ("final" if is_return else "auc")])
        return values if is_return else -values

    winners: dict[int, Config] = {}
    for group in _electorates(variants, selection):
        points = list(group[0].configs)
        best = 0
        if len(points) > 1:
            ballots = np.hstack([[merits(v.configs[point]) for point in points] for v in group]).T
            best = _vote(ballots) if selection.across_environments else _best_mean(ballots)
        winners |= {id(variant): variant.configs[points[best]] for variant in group}
    return [winners[id(variant)] for variant in variants]


def _electorates(variants: Sequence[Variant], selection: Selection) -> list[list[Variant]]:
    """Group the variants that must agree on one grid point."""
    groups = defaultdict(list)
    for index, variant in enumerate(variants):
        groups[variant.label if selection.across_environments else index].append(variant)
    return list(groups.values())


def _vote(ballots: np.ndarray) -> int:
    from biconjugate.stats import black_vote

    return int(black_vote(ballots))


def _best_mean(ballots: np.ndarray) -> int:
    """Return the candidate with the best mean, among those that lost the fewest runs."""
    lost = np.isnan(ballots).sum(axis=0)
    return int(np.lexsort((-np.nansum(ballots, axis=0), lost))[0])
