"""How far a folder's studies have come."""

import polars as pl

from biconjugate.experiments.labels import current_plans
from biconjugate.experiments.results import open_store
from biconjugate.experiments.store import RUN_KEY
from biconjugate.foundation.files import PathLike

_GROUP = ["environment", "label", "stage"]


def status(folder: PathLike) -> pl.DataFrame:
    """Count the runs of the folder's newest study: planned, ok, diverged, failed and missing."""
    store = open_store(folder)
    plans = current_plans(store.studies[-1:]).rename({"seeds": "seed"}).explode("seed")
    runs = plans.unique([*_GROUP, *RUN_KEY]).join(store.outcomes(), on=RUN_KEY, how="left")
    state = pl.col("status").fill_null("missing")
    counts = {name: (state == name).sum() for name in ("ok", "diverged", "failed", "missing")}
    table = runs.group_by(_GROUP).agg(planned=pl.len(), **counts)
    return table.sort(_GROUP, descending=[False, False, True])
