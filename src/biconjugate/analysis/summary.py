"""The tables behind the report."""

from typing import Any

import polars as pl

from biconjugate import stats
from biconjugate.analysis.comparison import Comparison, Entry, compare
from biconjugate.analysis.wording import chosen_setting
from biconjugate.experiments.results import Results
from biconjugate.stats.means import student_quantile


def summarise(results: Results) -> pl.DataFrame:
    """Return a row for each environment and label, at its best setting, best first."""
    return summary_table(compare(results))


def summary_table(comparisons: list[Comparison]) -> pl.DataFrame:
    rows = [_row(comparison, entry) for comparison in comparisons for entry in comparison.entries]
    return pl.DataFrame(rows, infer_schema_length=None)


def settings_table(comparison: Comparison) -> pl.DataFrame:
    """Return a row for each setting that was tried, on the seeds of the search, best first."""
    settings = comparison.settings
    quantile = pl.Series(student_quantile(settings["runs"].to_numpy() - 1.0, 0.95))
    reach = pl.when(pl.col("lost_share") == 0).then(
        quantile * pl.col("deviation") / pl.col("runs").sqrt()
    )
    return settings.select(
        pl.lit(comparison.environment).alias("environment"),
        pl.lit(comparison.steps).alias("steps"),
        pl.lit(comparison.metric).alias("score"),
        pl.exclude("lost_share", "deviation"),
        mean_low=pl.col("mean") - reach,
        mean_high=pl.col("mean") + reach,
    )


def _row(comparison: Comparison, entry: Entry) -> dict[str, Any]:
    return {
        "environment": comparison.environment,
        "steps": comparison.steps,
        "label": entry.label,
        "algorithm": entry.algorithm,
        "measure": comparison.measure,
        "score": comparison.metric,
        "runs": len(entry.scores),
        "diverged": entry.count("diverged"),
        "failed": entry.count("failed"),
        "lost_rate_high": stats.failure_rate(entry.scores).high,
        "mean": entry.mean.estimate,
        "mean_low": entry.mean.low,
        "mean_high": entry.mean.high,
        "median": entry.tolerance.estimate,
        "iqm": stats.iqm(entry.scores, higher_is_better=entry.higher_is_better),
        "worst_tenth": entry.worst_tenth,
        "tolerance_low": entry.tolerance.low,
        "tolerance_high": entry.tolerance.high,
        "tolerance_confidence": entry.tolerance.confidence,
        "preset": entry.setting.get("preset"),
        "seeds": entry.seeds,
        "settings_tried": entry.tried,
        "chosen": chosen_setting(entry),
        "config_id": entry.runs["config_id"][0],
    }
