"""Which runs are compared with which: each algorithm's best setting, task by task."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any, Literal

import numpy as np
import polars as pl

from biconjugate import stats
from biconjugate.experiments.results import Results
from biconjugate.foundation.errors import InputError

Seeds = Literal["fresh", "reused", "untuned"]

_TASK = ("environment", "steps", "measure", "higher_is_better")
_LOST = pl.col("status") != "ok"
_FRESH = pl.col("stage") == "evaluation"


@dataclass(frozen=True)
class Entry:
    """The runs that stand for one label: those of its best setting."""

    label: str
    algorithm: str
    setting: dict[str, Any]  # Every setting in use.
    swept: list[str]  # The settings that differ among those tried.
    tried: int
    stepsize_edge: str | None  # "smallest" or "largest", if the chosen stepsize was.
    seeds: Seeds  # "reused" when these runs also chose the setting, which flatters it.
    runs: pl.DataFrame
    scores: np.ndarray  # Of the comparison's metric, with NaN for lost runs.
    higher_is_better: bool

    @cached_property
    def lost(self) -> int:
        return int(np.isnan(self.scores).sum())

    @property
    def lost_share(self) -> float:
        return self.lost / len(self.scores)

    def count(self, status: str) -> int:
        return int((self.runs["status"] == status).sum())

    @cached_property
    def mean(self) -> stats.Interval:
        return stats.mean_interval(self.scores, higher_is_better=self.higher_is_better)

    @cached_property
    def tolerance(self) -> stats.Interval:
        return stats.tolerance_interval(self.scores, higher_is_better=self.higher_is_better)

    @cached_property
    def worst_tenth(self) -> float:
        """The score that nine in ten of these runs reached."""
        share = 0.1 if self.higher_is_better else 0.9
        interval = stats.quantile_interval(
            self.scores, share, higher_is_better=self.higher_is_better
        )
        return float(interval.estimate)


@dataclass(frozen=True)
class Comparison:
    """Everything that ran on one environment for one number of steps."""

    results: Results
    environment: str
    title: str
    steps: int
    measure: str
    higher_is_better: bool
    metric: str  # The column of `results.runs` that is compared.
    entries: list[Entry]  # Best first.
    search: pl.DataFrame  # The runs among which settings were chosen.
    settings: pl.DataFrame  # A row for each setting in `search`, best first.

    @property
    def metric_name(self) -> str:
        span = "last quarter" if self.metric == "final" else "whole run"
        return f"{self.measure} over the {span}"


def compare(results: Results) -> list[Comparison]:
    """Split results into tasks. Runs of different lengths or measures are never compared."""
    if results.runs.is_empty():
        raise InputError("There are no finished runs to analyse yet.")
    runs = results.runs.with_columns(
        pl.when(~_LOST & pl.col(metric).is_finite()).then(pl.col(metric)).alias(metric)
        for metric in ("auc", "final")
    ).sort(*_TASK, "label", "config_id", "seed")
    tasks = runs.partition_by(*_TASK, as_dict=True)
    environments = Counter(task[0] for task in tasks)
    return [
        _compare_task(results, task_runs, is_alone=environments[task[0]] == 1)
        for task, task_runs in tasks.items()
    ]


def _compare_task(results: Results, runs: pl.DataFrame, is_alone: bool) -> Comparison:
    environment, steps, measure, higher_is_better = runs.select(_TASK).row(0)
    # The thesis judges control by where learning ends, and prediction by the whole curve.
    metric = "final" if higher_is_better else "auc"
    names = list(results.setting_names)
    search = runs.filter(~_FRESH | _FRESH.all().over("label"))
    settings = _rank(search, metric, higher_is_better, names)
    shown = runs.join(
        _best(runs, settings),
        left_on=["label", "config_id", _FRESH],
        right_on=["label", "config_id", "fresh"],
        how="semi",
        maintain_order="left",
    )
    entries = list(_entries(shown, settings, metric, names))
    entries.sort(key=_badness)
    title = environment if is_alone else f"{environment} ({steps:,} steps, {measure})"
    return Comparison(
        results,
        environment,
        title,
        steps,
        measure,
        higher_is_better,
        metric,
        entries,
        search,
        settings,
    )


def _rank(
    runs: pl.DataFrame, metric: str, higher_is_better: bool, names: list[str]
) -> pl.DataFrame:
    """Summarise each setting. A smaller share of lost runs wins, and then the better mean."""
    score = pl.col(metric)
    worst = -np.inf if higher_is_better else np.inf
    return (
        runs.group_by("label", "config_id")
        .agg(
            pl.col("algorithm", *names).first(),
            runs=pl.len(),
            diverged=(pl.col("status") == "diverged").sum(),
            failed=(pl.col("status") == "failed").sum(),
            lost_share=score.null_count() / pl.len(),
            mean=score.mean(),
            deviation=score.std(),
        )
        .sort("lost_share", "mean", "config_id", descending=[False, higher_is_better, False])
        .with_columns(mean=pl.when(pl.col("lost_share") == 0).then("mean").otherwise(worst))
    )


def _best(runs: pl.DataFrame, settings: pl.DataFrame) -> pl.DataFrame:
    """Return each label's setting: the one run on fresh seeds, or else the first in rank."""
    keys = ["label", "config_id"]
    ranked = settings.select(*keys, "runs").with_row_index("rank")
    fresh = runs.filter(_FRESH).select(keys).unique().join(ranked, on=keys, how="left")
    # In an unfinished sweep, a setting must not win on a few lucky seeds.
    well_run = ranked.filter(2 * pl.col("runs") >= pl.col("runs").max().over("label"))
    candidates = [
        fresh.sort("rank", "config_id", nulls_last=True).select(*keys, fresh=True),
        well_run.select(*keys, fresh=False),
    ]
    return pl.concat(candidates).unique("label", keep="first")


def _entries(
    shown: pl.DataFrame, settings: pl.DataFrame, metric: str, names: list[str]
) -> Iterator[Entry]:
    """Cut `shown`, which is sorted by label, into entries."""
    stepsize = pl.col("stepsize") if "stepsize" in names else pl.lit(None)
    searches = settings.group_by("label").agg(
        pl.len(),
        stepsize.min().alias("_smallest"),
        stepsize.max().alias("_largest"),
        *(pl.col(name).n_unique() > 1 for name in names),
    )
    by_label = searches.rows_by_key("label", unique=True)
    starts = shown["label"].is_first_distinct().arg_true()
    runs, scores = shown.select("run_id", "config_id", "status"), shown[metric].to_numpy()
    stops = [*starts[1:], len(shown)]
    for first, start, stop in zip(shown[starts].iter_rows(named=True), starts, stops, strict=True):
        tried, smallest, largest, *varied = by_label[first["label"]]
        edges = {smallest: "smallest", largest: "largest"} if smallest != largest else {}
        seeds: Seeds = "reused" if tried > 1 else "untuned"
        yield Entry(
            label=first["label"],
            algorithm=first["algorithm"],
            setting={name: first[name] for name in names if first[name] is not None},
            swept=list(compress(names, varied)),
            tried=tried,
            stepsize_edge=edges.get(first.get("stepsize")),
            seeds="fresh" if first["stage"] == "evaluation" else seeds,
            runs=runs[start:stop],
            scores=scores[start:stop],
            higher_is_better=first["higher_is_better"],
        )


def _badness(entry: Entry) -> tuple[float, float]:
    finished = entry.scores[~np.isnan(entry.scores)]
    mean = float((finished / max(len(finished), 1)).sum())
    return entry.lost_share, -mean if entry.higher_is_better else mean
