"""The protocol of the control studies at each scale, and the measures that their claims share."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from biconjugate import plots, stats
from biconjugate.analysis.comparison import Comparison
from biconjugate.stats import Interval
from biconjugate.thesis.claims import Measure, deviations, difference
from biconjugate.thesis.figures import Canvas, grid, panels, scores, searched
from biconjugate.thesis.jobs import Study, Tasks, pick, powers_of_two

CLASSIC = ["acrobot", "cartpole", "mountain-car"]
LANDER, CLIFF = "LunarLander-v3", "cliff-world"

# The thesis says "comparable" or "among the best" without a number. These returns are ours.
MARGINS = {"acrobot": 10, "cartpole": 25, "mountain-car": 25, LANDER: 25, CLIFF: 5}


def protocol(scale: str, algorithms: dict[str, Any], by: str) -> dict[str, Any]:
    """Return a two-stage study that lacks only its environments."""
    stepsizes = powers_of_two(-11, -9, 2) if scale == "quick" else powers_of_two(-12, -7)
    return {
        "preset": "thesis",
        "steps": pick(scale, 10_000, 100_000, 100_000),
        "seeds": pick(scale, 5, 100, 100),
        "selection": {"seeds": pick(scale, 2, 10, 100), "by": by},
        "algorithms": {label: own | {"stepsize": stepsizes} for label, own in algorithms.items()},
    }


def lander_seeds(scale: str) -> int:
    return pick(scale, 2, 30, 100)


def control(
    scale: str,
    algorithms: dict[str, Any],
    environments: list[str],
    by: str,
    on_lander: dict[str, Any] | None = None,
) -> Study:
    """Tune in each environment. LunarLander costs ten times as much, so it has fewer seeds, and
    may have the smaller grids `on_lander`."""
    study = protocol(scale, algorithms, by)
    parts = [study | {"environments": [name for name in environments if name != LANDER]}]
    if LANDER in environments:
        lander = protocol(scale, on_lander or algorithms, by)
        parts.append(lander | {"environments": [LANDER], "seeds": lander_seeds(scale)})
    return Study("control", parts, shortened=scale == "quick")


def refreshes(scale: str) -> list[int]:
    return pick(scale, [50], [1, 50, 500], [1, 50, 500])


def draw_each(canvas: Canvas, tasks: Tasks, plot: Callable[..., Any], **options: Any) -> None:
    for ax, task in panels(canvas, tasks, height=3.2):
        plot(task, ax=ax, **options)


def draw_by_stepsize(canvas: Canvas, tasks: Tasks) -> None:
    plots.stepsize_grid(list(tasks.values()), axes=list(grid(canvas, 1, len(tasks), 4.6)[0]))


def mean_or_worst(values: np.ndarray) -> float:
    return float(np.nan_to_num(values.mean(), nan=-np.inf))


def lead(
    task: Comparison,
    label: str,
    rivals: Sequence[str] = (),
    score: Callable[[Comparison, str], np.ndarray] = scores,
) -> Interval:
    """Return a label's mean less that of the best of `rivals`, by default all the others."""
    rivals = rivals or [entry.label for entry in task.entries if entry.label != label]
    return difference(score(task, label), max((score(task, r) for r in rivals), key=mean_or_worst))


def among_the_best(tasks: Tasks, label: str, **options: Any) -> list[Measure]:
    return [
        Measure(name, lead(task, label, **options), above=-MARGINS[name])
        for name, task in tasks.items()
    ]


def comparable(tasks: Tasks, pairs: Iterable[tuple[str, str]]) -> list[Measure]:
    return [
        Measure(f"{name}, {a} − {b}", lead(task, a, [b]), -MARGINS[name], MARGINS[name])
        for a, b in pairs
        for name, task in tasks.items()
    ]


def beats(tasks: Tasks, label: str, rival: str, suffix: str = "") -> list[Measure]:
    """Compare by rank, which still decides when some runs diverge."""
    return [
        Measure(
            name + suffix,
            stats.probability_of_improvement(scores(task, label), scores(task, rival)),
            above=0.5,
        )
        for name, task in tasks.items()
    ]


def narrower(
    tasks: Tasks, label: str, rival: str, score: Callable[..., np.ndarray] = scores
) -> list[Measure]:
    """Compare spreads over seeds, averaged over the settings if `score` has several."""

    def spread(task: Comparison, name: str) -> np.ndarray:
        values = deviations(score(task, name))
        return values.reshape(len(values), -1).mean(axis=1)

    return [
        Measure(name, difference(spread(task, label), spread(task, rival)), below=0)
        for name, task in tasks.items()
    ]


def near_best(
    task: Comparison, label: str, per: str = "config_id", among: Sequence[str] = ()
) -> np.ndarray:
    """Return, for each seed, the share of a label's settings within two margins of the best mean
    `among` some labels, by default its own."""
    settings = (column for name in among or [label] for column in searched(task, name, per).T)
    bar = max(map(mean_or_worst, settings)) - 2 * MARGINS[task.environment]
    return np.mean(searched(task, label, per) >= bar, axis=1)


def within(tasks: Tasks, *names: str) -> Tasks:
    return {name: tasks[name] for name in names}
