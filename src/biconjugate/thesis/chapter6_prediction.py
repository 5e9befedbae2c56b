"""The Huber and absolute Bellman errors in linear prediction."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from matplotlib.colors import to_rgba

from biconjugate import exact
from biconjugate.analysis.comparison import Comparison
from biconjugate.analysis.plots.style import add_legend, dress
from biconjugate.stats import Interval
from biconjugate.thesis.chapter4 import tuned
from biconjugate.thesis.claims import Claim, Measure, each, exactly, mean, ratio
from biconjugate.thesis.figures import (
    Canvas,
    bars,
    best_label,
    draw_sensitivity,
    figure,
    grid,
    panels,
    scores,
    searched,
)
from biconjugate.thesis.jobs import Study, Tasks, powers_of_two

COLOURS = {"square": "#0072b2", "huber": "#d55e00", "absolute": "#009e73"}
ALIASED, CHAINS = ["hard-alias-1", "hard-alias-2"], ["small-chain", "big-chain"]
PROBLEMS = [*ALIASED, "outlier", *CHAINS]
DRAWS = 100  # Of random features, for the problems that have them.
_CLEARLY_LESS = 0.99  # A ratio of 1, up to a solver's rounding, is no advantage.

Dual = Callable[[exact.Problem, int], Any]


def _relative_errors(
    name: str, loss: str, dual: Dual = lambda *_: "all", yardstick: str = "square"
) -> np.ndarray:
    """Return, for each draw, a Bellman solution's value error over the least possible one."""
    found = []
    for seed in range(DRAWS):
        problem = exact.load(name) if name in ALIASED else exact.load(name, seed=seed)
        value_error = problem.objective(error="value", loss=yardstick)
        weights = problem.objective(loss=loss, dual=dual(problem, seed)).minimiser()
        found.append(value_error(weights) / value_error(value_error.minimiser()))
    return np.array(found)


def _geometric_mean(ratios: np.ndarray) -> Interval:
    logs = mean(np.log(ratios))
    return Interval(np.exp(logs.estimate), np.exp(logs.low), np.exp(logs.high), logs.confidence)


def _draw_objectives(
    canvas: Canvas,
    title: str,
    objectives: dict[str, exact.Objective],
    weights: np.ndarray,
    rescale: bool = False,
) -> None:
    ax, shades = grid(canvas, 1, 1, 3.6)[0, 0], [*COLOURS.values(), "black"]
    for objective, shade in zip(objectives.values(), shades, strict=False):
        heights = np.array([objective([weight]) for weight in weights])
        if rescale:
            heights = (heights - heights.min()) / np.ptp(heights)
        ax.plot(weights, heights, color=shade)
        ax.axvline(objective.minimiser()[0], color=shade, linestyle=":", linewidth=1)
    dress(ax, title, "weight", "objective" + ", rescaled to run from 0 to 1" * rescale)
    add_legend(ax, {n: {"color": shade} for n, shade in zip(objectives, shades, strict=False)})


@figure("6.1", "Robust objectives on two aliased states", stand_in=True)
def two_states(canvas: Canvas) -> list[Claim]:
    """The first state pays 10 and leads to the second, which pays nothing and persists with
    probability 0.99. Dotted lines mark the minima."""
    problem = exact.load("figure-6.1")
    objectives = {f"{loss} BE": problem.objective(loss=loss) for loss in COLOURS}
    value_error = problem.objective(error="value")
    shown = objectives | {"value error": value_error}
    _draw_objectives(canvas, problem.name, shown, np.linspace(-2, 5, 141), rescale=True)
    errors = {name: value_error(objective.minimiser()) for name, objective in objectives.items()}
    order = [("absolute BE", "huber BE"), ("huber BE", "square BE")]
    return [
        Claim(
            "The absolute BE's solution has the least value error, and the square BE's the most.",
            "Ratio of the solutions' square value errors",
            each(((f"{a} ÷ {b}", exactly(errors[a] / errors[b])) for a, b in order), below=1),
        )
    ]


@figure("6.2", "The surfaces of the projected objectives", stand_in=True)
def surfaces(canvas: Canvas) -> list[Claim]:
    """The thesis does not name the problem. We use HardAlias-2, which has one weight."""
    objective = partial(exact.load("hard-alias-2").objective, dual="features")
    pbe, huber, tdrc = objective(), objective(loss="huber"), objective(beta=1.0)
    centre, shown = pbe.minimiser(), {"PBE": pbe, "Huber PBE": huber, "TDRC": tdrc}
    _draw_objectives(canvas, "hard-alias-2", shown, centre + np.linspace(-25, 25, 101))

    def power(surface: exact.Objective) -> Interval:
        return exactly(np.log2(surface(centre + 2000) / surface(centre + 1000)))

    return [
        Claim(
            "Far from the solution, the Huber PBE flattens and TDRC's loss stays square.",
            "The power of the distance with which it grows, 1,000 from the solution",
            [Measure("Huber PBE", power(huber), 0.9, 1.1), Measure("TDRC", power(tdrc), 1.9, 2.1)],
        ),
        Claim(
            "Near the solution, TDRC's surface is less sharp than the PBE's.",
            "Its height ÷ the PBE's, at a distance of 1",
            [Measure("TDRC", exactly(tdrc(centre + 1) / pbe(centre + 1)), below=_CLEARLY_LESS)],
        ),
    ]


@figure("6.3", "The solutions of the three Bellman errors", stand_in=True)
def solutions(canvas: Canvas) -> list[Claim]:
    """Where features are random, bars are geometric means over 100 draws. Our HardAlias-2 was
    chosen to fit the thesis's outline, so its factor of twenty is no independent evidence. On
    HardAlias-1 and the chains no Bellman error at the solution exceeds τ = 1, so the Huber and
    square solutions are the same. On Outlier the differences are below 1%."""
    errors = {}
    for ax, yardstick in zip(grid(canvas, 1, 2, 3.4)[0], ("absolute", "square"), strict=True):
        errors = {
            loss: {name: _relative_errors(name, loss, yardstick=yardstick) for name in PROBLEMS}
            for loss in COLOURS
        }
        series = {loss: list(map(_geometric_mean, row.values())) for loss, row in errors.items()}
        bars(ax, PROBLEMS, series, list(COLOURS.values()), f"{yardstick} value error ÷ the least")
        ax.set_yscale("log")
    canvas.set_figwidth(10)

    def versus(names: list[str], *pairs: tuple[str, str]) -> list[tuple[str, Interval]]:
        return [
            (f"{name}, {a} ÷ {b}", _geometric_mean(errors[a][name] / errors[b][name]))
            for name in names
            for a, b in pairs
        ]

    quantity, better = "Ratio of square value errors", partial(each, below=_CLEARLY_LESS)
    return [
        Claim(
            "The robust losses do better under hard aliasing.",
            quantity,
            better(versus(ALIASED, ("huber", "square"), ("absolute", "square"))),
        ),
        Claim(
            "On HardAlias-2, the absolute loss does more than twenty times better.",
            quantity,
            each(versus(ALIASED[1:], ("square", "absolute")), above=20),
        ),
        Claim(
            "The Huber loss does best on Outlier.",
            quantity,
            each(versus(["outlier"], ("huber", "square"), ("huber", "absolute")), below=1),
        ),
        Claim(
            "The square loss does best on the two chains.",
            quantity,
            better(versus(CHAINS, ("square", "huber"), ("square", "absolute"))),
        ),
    ]


def _five_more(problem: exact.Problem, seed: int) -> np.ndarray:
    more = exact.features.relu_network(len(problem.features), 5, seed=DRAWS + seed)
    return np.hstack([problem.features, more])


@figure("6.4", "The solutions of the projected errors", stand_in=True)
def projected_solutions(canvas: Canvas) -> list[Claim]:
    """The problems are those of figure 6.3. The five further features for h come from another
    random network, drawn 100 times."""
    duals: dict[str, Dual] = {
        "unprojected": lambda *_: "all",
        "five more features": _five_more,
        "projected": lambda *_: "features",
    }
    keys = [(loss, kind) for loss in ("square", "huber") for kind in duals]
    errors = {
        (loss, kind): {name: _relative_errors(name, loss, duals[kind]) for name in PROBLEMS}
        for loss, kind in keys
    }
    series = {", ".join(key): list(map(_geometric_mean, errors[key].values())) for key in keys}
    shades = [to_rgba(COLOURS[loss], a) for loss in ("square", "huber") for a in (1, 0.6, 0.3)]
    ax = grid(canvas, 1, 1, 3.8)[0, 0]
    canvas.set_figwidth(8)
    bars(ax, PROBLEMS, series, shades, "square value error ÷ the least")
    ax.set_yscale("log")

    def over(key: tuple[str, str]) -> list[tuple[str, Interval]]:
        projected = errors["square", "projected"]
        return [(name, _geometric_mean(projected[name] / errors[key][name])) for name in PROBLEMS]

    return [
        Claim(
            "In most cases the projected solution is the better one.",
            "Square value error: the PBE's ÷ the BE's",
            each(over(("square", "unprojected")), below=_CLEARLY_LESS),
            mostly=True,
        ),
        Claim(
            "The PBE and the Huber PBE have the same solution.",
            "Square value error: the PBE's ÷ the Huber PBE's",
            each(over(("huber", "projected")), above=0.999, below=1.001),
        ),
    ]


def robust_learners(scale: str) -> Study:
    return tuned(
        scale,
        "robust",
        100,
        environments=[*ALIASED, "outlier", "small-chain", "baird"],
        algorithms=[form + loss for form in ("gtd2", "tdc") for loss in ("", "-huber", "-abs")],
        steps=10_000,
        metric="msve",
        stepsize=powers_of_two(-12, -1),
    )


@figure("6.5", "Robust linear learners at each stepsize", robust_learners, stand_in=True)
def learners(canvas: Canvas, tasks: Tasks) -> list[Claim]:
    """The thesis gives no length or grid. We use 10,000 steps, η = 1 and constant stepsizes from
    2⁻¹² to 2⁻¹. Each loss is judged by the better of its two learners. On HardAlias-1, Outlier and
    SmallChain the best Huber and square learners tie, as they must while h is within τ. A tie
    counts as best, but not as less sensitive. On Baird's problem only GTD2-Huber does well:
    TDC-Huber's error grows at every stepsize, since a bounded h cannot cancel TD's divergence."""
    keys: dict[str, Any] = {}
    for ax, task in panels(canvas, tasks):
        keys |= draw_sensitivity(ax, task)
    canvas.legend(keys.values(), keys, loc=(0.75, 0.15), fontsize=9, frameon=False)

    def versus(first: list[str], second: list[str]) -> list[tuple[str, Interval]]:
        return [
            (name, ratio(*(scores(task, best_label(task, group)) for group in (first, second))))
            for name, task in tasks.items()
        ]

    square, huber, absolute = ([f"gtd2{loss}", f"tdc{loss}"] for loss in ("", "-huber", "-abs"))

    def usable(task: Comparison) -> Interval:
        tables = [searched(task, best_label(task, group)) for group in (huber, square)]
        enough = 2 * min(np.nanmin(table.mean(axis=0)) for table in tables)
        return mean((tables[0] < enough).sum(axis=1) - (tables[1] < enough).sum(axis=1))

    return [
        Claim(
            "The Huber learners do best on many problems.",
            "Their square value error ÷ the best other learner's",
            each(versus(huber, square + absolute), below=1.05),
            mostly=True,
        ),
        Claim(
            "They are often less sensitive to the stepsize.",
            "Stepsizes with under twice the least error: the Huber learner's − the square one's",
            each(((name, usable(task)) for name, task in tasks.items()), above=0),
            mostly=True,
        ),
        Claim(
            "The absolute learners typically do worse than the square ones.",
            "Their square value error ÷ the square learners'",
            each(versus(absolute, square), above=1),
            mostly=True,
        ),
    ]
