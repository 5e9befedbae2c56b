"""Labels and stages, which belong to the studies that asked for a run and not to the run.

Wherever studies disagree the newest one holds, so the answer is the same however a folder's files
were brought together.
"""

from collections.abc import Sequence

import polars as pl

from biconjugate.experiments.store import CONFIG_SCHEMA, STUDY_SCHEMA, RecordedStudy

_VARIANT = ["label", "environment", "steps"]
_LABELLED = ["config_id", "label"]


def current_plans(studies: Sequence[RecordedStudy]) -> pl.DataFrame:
    """Return the rows of all plans that no newer study has overruled."""
    plans = [pl.DataFrame(schema=STUDY_SCHEMA), *(study.plan for study in studies)]
    rows = pl.concat(plan.with_columns(study=pl.lit(age)) for age, plan in enumerate(plans))
    study, staged = pl.col("study"), pl.col("stage") != "sweep"
    # A variant has one winner: that of its newest selection.
    overruled = staged & (study < study.filter(staged).max().over(_VARIANT))
    unchosen = pl.col("config_id").is_null()
    return (
        rows.with_columns(overruled=overruled)
        .filter(
            pl.when(unchosen)
            .then(study == study.max().over(_VARIANT))
            .otherwise(study == study.max().over("config_id"))
        )
        .with_columns(stage=pl.when("overruled").then(pl.lit("sweep")).otherwise("stage"))
    )


def label_runs(
    outcomes: pl.DataFrame, configs: pl.DataFrame, studies: Sequence[RecordedStudy]
) -> pl.DataFrame:
    """Join runs to their configurations, with `label` and `stage`, in a fixed order.

    A run that one study lists under two labels gets a row for each.
    """
    plans = current_plans(studies)
    labels = plans.group_by(_LABELLED).agg(pl.col("study").max())
    configs = configs.join(labels, on="config_id", how="left").with_columns(
        pl.col("label").fill_null(pl.col("algorithm")), pl.col("study").fill_null(0)
    )
    settings = [name for name in configs.columns if name not in {*CONFIG_SCHEMA, *labels.columns}]
    order = ["environment", "shown", "steps", *settings, "config_id"]
    ranked = _set_apart_earlier_code(configs).sort(order).with_row_index("rank").drop("settings")
    return (
        outcomes.join(ranked.select(*_LABELLED, "rank"), on="config_id")
        .join(_stages(plans, studies), on=[*_LABELLED, "seed"], how="left")
        .sort("rank", "seed")
        .drop(_LABELLED)
        .join(ranked, on="rank", maintain_order="left")
        .with_columns(pl.col("stage").fill_null("sweep"), label="shown")
    )


def _stages(plans: pl.DataFrame, studies: Sequence[RecordedStudy]) -> pl.DataFrame:
    """Return the stage of each run that is part of a current two-stage study."""
    choosing = plans.filter(stage="selection").select(*_LABELLED, "stage", "seeds")
    # Seeds that earlier studies asked of a winner count too, as when two folders are merged.
    asked = pl.concat([plans.select(*STUDY_SCHEMA), *(study.plan for study in studies)])
    asked = asked.filter(pl.col("stage") != "selection").select("config_id", "seeds")
    winning = plans.filter(stage="evaluation").select(*_LABELLED, "stage")
    runs = pl.concat([choosing, winning.join(asked, on="config_id")]).explode("seeds")
    return runs.rename({"seeds": "seed"}).unique([*_LABELLED, "seed"], keep="first")


def _set_apart_earlier_code(configs: pl.DataFrame) -> pl.DataFrame:
    """Rename the runs of a user's code as it was before an edit, so that no summary mixes them."""
    rule = pl.col("rule") if "rule" in configs.columns else pl.lit(None)
    study, code = pl.col("study"), ["algorithm", "environment", "_rule"]
    earlier = study.max().over(*code, "code_digest") < study.max().over(code)
    suffix = pl.format(" (earlier code {})", pl.col("code_digest").str.head(6))

    def renamed(column: str, when: pl.Expr) -> pl.Expr:
        return pl.when(earlier & when).then(pl.col(column) + suffix).otherwise(column)

    return (
        configs.with_columns(_rule=rule)
        .with_columns(
            environment=renamed("environment", pl.col("_rule").is_null()),
            shown=renamed("label", pl.col("_rule").is_not_null()),
        )
        .drop("_rule")
    )
