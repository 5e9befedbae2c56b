"""Streaming finished runs to the store."""

import time
from itertools import chain

import numpy as np
import polars as pl

from biconjugate.experiments.batches import checkpoints_in
from biconjugate.experiments.plan import Config
from biconjugate.experiments.store import CONFIG_SCHEMA, CURVE_PREFIX, OUTCOME_SCHEMA, Store
from biconjugate.foundation.trials import Outcomes

# Saving starts soon and grows rarer, so that a long sweep does not leave too many files.
_FIRST_WAIT, _LONGEST_WAIT = 2.0, 45.0
_MOST_BYTES = 8_000_000

_Finished = tuple[Config, list[int], Outcomes]


class Writer:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._held: list[_Finished] = []
        self._bytes = 0
        self._wait = _FIRST_WAIT
        self._saved_at = time.monotonic()

    def add(self, config: Config, seeds: list[int], outcomes: Outcomes) -> None:
        self._held.append((config, seeds, outcomes))
        self._bytes += 200 * len(seeds) + sum(curve.nbytes for curve in outcomes.curves.values())

    def save_if_due(self) -> None:
        if self._bytes > _MOST_BYTES or time.monotonic() > self._saved_at + self._wait:
            self.save()

    def save(self) -> None:
        if not self._held:
            return
        runs = _table(self._held)
        self._store.add_runs(runs)
        self._held, self._bytes = [], 0
        self._saved_at, self._wait = time.monotonic(), min(2 * self._wait, _LONGEST_WAIT)
        discard_checkpoints(self._store, runs)


def discard_checkpoints(store: Store, stored: pl.DataFrame) -> None:
    """Delete the checkpoints of runs whose results are on disk."""
    paths = {path.stem: path for path in checkpoints_in(store.folder).glob("*.safetensors")}
    if paths:
        run_ids = stored.select(pl.format("{}-{}", "config_id", "seed")).to_series()
        for run_id in run_ids.filter(run_ids.is_in(list(paths))):
            paths[run_id].unlink(missing_ok=True)


def _table(finished: list[_Finished]) -> pl.DataFrame:
    """Return a row for each run. Batches whose curves have one shape are converted together."""
    shapes: dict[tuple[bytes, tuple[str, ...]], list[_Finished]] = {}
    for item in finished:
        shapes.setdefault((item[2].curve_steps.tobytes(), tuple(item[2].curves)), []).append(item)
    return pl.concat(map(_uniform_table, shapes.values()), how="diagonal")


def _uniform_table(finished: list[_Finished]) -> pl.DataFrame:
    configs, seeds, outcomes = zip(*finished, strict=True)
    rows = [
        (c.id, t.algorithm, t.environment, t.steps, c.settings, t.code_digest, t.measure, better)
        for c in configs
        for t, better in [(c.trial, c.trial.higher_is_better)]
    ]
    batch_of_run = np.repeat(np.arange(len(seeds)), [len(part) for part in seeds])
    described = pl.DataFrame(rows, schema=CONFIG_SCHEMA, orient="row")[batch_of_run]
    columns = {
        "seed": list(chain.from_iterable(seeds)),
        "status": list(chain.from_iterable(o.status for o in outcomes)),
        "auc": np.concatenate([o.auc for o in outcomes]),
        "final": np.concatenate([o.final for o in outcomes]),
        "error": list(chain.from_iterable(o.errors for o in outcomes)),
    }
    curves = [
        pl.Series(
            CURVE_PREFIX + name,
            np.concatenate([o.curves[name] for o in outcomes], dtype=np.float32),
        ).arr.to_list()
        for name in outcomes[0].curves
    ]
    # The steps are the same for every seed, so only a configuration's first row holds them.
    steps = pl.Series([outcomes[0].curve_steps.tolist() or None], dtype=pl.List(pl.Int64))
    firsts = described.select(pl.when(pl.col("config_id").is_first_distinct()).then(0)).to_series()
    table = described.hstack(pl.DataFrame(columns, schema=OUTCOME_SCHEMA))
    return table.hstack([steps.gather(firsts).alias("curve_steps"), *curves])
