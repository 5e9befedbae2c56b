"""Estimating a study's time from short trial runs, whose results are thrown away."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from biconjugate.experiments.batches import Batch, Cancelled
from biconjugate.experiments.plan import Work
from biconjugate.foundation.trials import Trial

_MOST_PROBES = 16
_PROBE_SECONDS = 0.3


def core_seconds(work: Sequence[Work]) -> float:
    """Return the time on one core. Past a number of kinds of trial, a sample stands for all."""
    steps: Counter[str] = Counter()
    trials: dict[str, Trial] = {}
    for part in work:
        steps[part.config.cost_class] += part.steps
        trials.setdefault(part.config.cost_class, part.config.trial)
    sample = np.random.default_rng(0).permutation(list(trials))[:_MOST_PROBES]
    rates = {kind: _seconds_per_step(trials[kind]) for kind in sample}
    usual = sum(rates.values()) / max(len(rates), 1)
    return sum(count * rates.get(kind, usual) for kind, count in steps.items())


def _seconds_per_step(trial: Trial) -> float:
    trial.prepare()
    reports = [(time.perf_counter(), 0)]  # When, and how many steps had been taken by then.

    def advance(steps: int) -> None:
        reports.append((time.perf_counter(), reports[-1][1] + steps))
        if len(reports) > 2 and reports[-1][0] > reports[1][0] + _PROBE_SECONDS:
            raise Cancelled

    with suppress(Cancelled):
        for power in range(13):
            before = reports[-1][1]
            Batch(trial, "", list(range(2**power)), None).run(advance)
            advance(max(0, before + 2**power * trial.steps - reports[-1][1]))
    # The time until the first report includes starting up, which a sweep pays once.
    (start, first), (end, last) = reports[1], reports[-1]
    return (end - start) / max(last - first, 1)
