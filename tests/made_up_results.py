"""Results folders with chosen scores, for testing the analysis without training anything."""

import json

import numpy as np
import polars as pl

from biconjugate.experiments.results import load_results
from biconjugate.experiments.store import CONFIG_SCHEMA, OUTCOME_SCHEMA, STUDY_SCHEMA, Store

POINTS = 50


def runs(
    label,
    scores,
    *,
    algorithm=None,
    environment="hill",
    steps=1000,
    stage="sweep",
    first_seed=0,
    higher_is_better=True,
    error=None,
    diagnostics=False,
    **settings,
):
    """One setting's runs. A NaN score diverges halfway, or fails there if `error` is given."""
    scores = np.array(scores, dtype=float)
    lost = np.isnan(scores)
    start = -1000 if higher_is_better else 1
    progress = 1 - np.exp(-np.linspace(0, 8, POINTS))
    curves = start + (np.where(lost, start / 2, scores)[:, None] - start) * progress
    curves[lost, POINTS // 2 :] = np.nan
    recorded = {"performance": curves}
    if diagnostics:
        recorded |= {"max_value": 50 - curves / 10, "max_return": np.full_like(curves, 100)}
    algorithm, text = algorithm or label, json.dumps(settings)
    config = {
        "config_id": f"{algorithm}{environment}{steps}{text}",
        "algorithm": algorithm,
        "environment": environment,
        "steps": steps,
        "settings": text,
        "code_digest": "",
        "measure": "return" if higher_is_better else "RMSPBE",
        "higher_is_better": higher_is_better,
    }
    outcomes = {
        "seed": first_seed + np.arange(len(scores)),
        "status": np.where(lost, "failed" if error else "diverged", "ok"),
        "auc": scores,
        "final": scores,
        "error": [error if is_lost else None for is_lost in lost],
    }
    grid = np.linspace(steps / POINTS, steps, POINTS).astype(int).tolist()
    table = pl.DataFrame([config], schema=CONFIG_SCHEMA).join(
        pl.DataFrame(outcomes, schema=OUTCOME_SCHEMA), how="cross"
    )
    with np.errstate(over="ignore"):
        table = table.with_columns(
            pl.Series("curve_steps", [grid] + [None] * (len(scores) - 1), pl.List(pl.Int64)),
            *(
                pl.Series(f"curve.{name}", values.astype(np.float32)).arr.to_list()
                for name, values in recorded.items()
            ),
        )
    plan = (config["config_id"], label, environment, steps, stage, outcomes["seed"].tolist())
    return table, plan


def stored(folder, *settings):
    tables, plans = zip(*settings, strict=True)
    store = Store(folder)
    store.record_study(pl.DataFrame(list(plans), schema=STUDY_SCHEMA, orient="row"))
    store.add_runs(pl.concat(tables, how="diagonal"))
    return load_results(folder)
