"""Linear off-policy prediction: the two modes of TDC, and TDRC."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm

from biconjugate import plots
from biconjugate.analysis.comparison import Comparison
from biconjugate.analysis.plots.style import add_legend, dress
from biconjugate.stats import Interval
from biconjugate.thesis.claims import Claim, Measure, each, mean, ratio, scaled
from biconjugate.thesis.figures import (
    Canvas,
    bars,
    best_label,
    curves,
    draw_sensitivity,
    figure,
    grid,
    panels,
    scores,
    searched,
)
from biconjugate.thesis.jobs import Study, Tasks, powers_of_two

WALKS = ["walk-tabular", "walk-inverted", "walk-dependent"]
HARD = ["baird", "boyan"]
ETAS = {f"η = {eta:g}": eta for eta in powers_of_two(-6, 6)}
BETAS = {f"β = {0.1 * factor:g}": 0.1 * factor for factor in powers_of_two(0, 6)}
REWARD_SCALES = [10.0**power for power in range(-2, 4)]
WIDE_BETAS = powers_of_two(-5, 4)

# Heights relative to TDRC, measured to about 0.01 from the image in the code release of
# Ghiassian, Patterson and others (2020). Other bars repeat TD's, or leave the plot.
PUBLISHED_BARS = {
    "walk-tabular": {"gtd2": 1.626, "tdc": 1.3, "vtrace": 1.225, "htd": 0.963, "td": 0.952},
    "walk-inverted": {"gtd2": 1.359, "tdc": 1.128, "vtrace": 1.262, "htd": 1.027, "td": 1.091},
    "walk-dependent": {"gtd2": 1.557, "tdc": 1.284, "vtrace": 1.45, "htd": 0.946, "td": 0.898},
    "boyan-research": {"gtd2": 1.209, "tdc": 2.874, "td": 1.118},
    "baird": {"gtd2": 1.471, "tdc": 0.807},
}


def tuned(scale: str, store: str, seeds: int, fresh: int = 0, **study: Any) -> Study:
    """Choose settings on the thesis's number of seeds, and measure on as many, or on `fresh`."""
    share = 5 if scale == "quick" else 1
    counts = {"seeds": (fresh or seeds) // share, "selection": {"seeds": seeds // share}}
    return Study(store, [study | counts])


def eta_sweep(scale: str) -> Study:
    tdc = {"algorithm": "tdc", "stepsize": powers_of_two(-12, -1)}
    algorithms = {label: tdc | {"eta": eta} for label, eta in ETAS.items()}
    return tuned(scale, "eta", 200, environments=HARD + WALKS, steps=25_000, algorithms=algorithms)


def eta_diagnostics(scale: str) -> Study:
    return replace(eta_sweep(scale), then={"diagnostics": True})


def with_adagrad(scale: str, algorithms: dict[str, Any]) -> Study:
    lengths = dict.fromkeys(WALKS, 3_000) | {"boyan-research": 10_000, "baird": 5_000}
    return tuned(
        scale,
        "adagrad",
        200,
        fresh=2000,  # On Baird's problem, 200 seeds cannot resolve 5%.
        environments={name: {"steps": steps} for name, steps in lengths.items()},
        optimizer="adagrad",
        stepsize=powers_of_two(-7, 0),
        algorithms=algorithms,
    )


def all_methods(scale: str) -> Study:
    etas = {"gtd2": {"eta": powers_of_two(-6, 6)}, "tdc": {"eta": powers_of_two(0, 6)}}
    return with_adagrad(scale, etas | {"vtrace": {}, "htd": {}, "td": {}, "tdrc": {"beta": 0.8}})


def beta_sweep(scale: str) -> Study:
    tdrc = {label: {"algorithm": "tdrc", "beta": beta} for label, beta in BETAS.items()}
    return with_adagrad(scale, {"td": {}, "tdc": {}} | tdrc)


def reward_sweep(scale: str) -> Study:
    algorithms: dict[str, Any] = {}
    for factor in REWARD_SCALES:
        algorithms[f"td ×{factor:g}"] = {"algorithm": "td", "reward_scale": factor}
        for beta in WIDE_BETAS:
            settings = {"algorithm": "tdrc", "reward_scale": factor, "beta": beta}
            algorithms[f"β = {beta:g} ×{factor:g}"] = settings
    grids: dict[str, Any] = {"stepsize": powers_of_two(-5, 0), "algorithms": algorithms}
    return tuned(scale, "rewards", 500, environments=WALKS, steps=3_000, **grids)


def _small_over_large(score: Callable[[str], np.ndarray]) -> Interval:
    """Compare the average over each η below 1 with that over each η above 1."""
    small = [score(label) for label, eta in ETAS.items() if eta < 1]
    large = [score(label) for label, eta in ETAS.items() if eta > 1]
    return ratio(np.mean(small, axis=0), np.mean(large, axis=0))


def _quarter(task: Comparison, label: str, which: int, name: str = "performance") -> np.ndarray:
    """Return each run's mean over one quarter of its steps."""
    return np.array_split(curves(task, label, name)[1], 4, axis=1)[which].mean(axis=1)


def _over_etas(
    tasks: Tasks, names: list[str], score: Callable[[Comparison, str], np.ndarray], **needs: float
) -> list[Measure]:
    return [
        Measure(name, _small_over_large(partial(score, tasks[name])), **needs) for name in names
    ]


def _line(ax: Any, x: list[float], samples: list[np.ndarray], colour: str) -> None:
    centre, low, high = np.array([(m.estimate, m.low, m.high) for m in map(mean, samples)]).T
    ax.plot(x, centre, "o-", markersize=3, color=colour)
    ax.fill_between(x, low, high, color=colour, alpha=0.25, linewidth=0)
    ax.set_xscale("log", base=2)


def _curves_by_eta(canvas: Canvas, tasks: Tasks, name: str, quantity: str) -> None:
    shades = ScalarMappable(LogNorm(min(ETAS.values()), max(ETAS.values())), colormaps["coolwarm"])
    for ax, task in panels(canvas, tasks):
        for label, eta in reversed(ETAS.items()):  # The noisiest lie at the back.
            steps, values = curves(task, label, name)
            ax.plot(steps, values.mean(axis=0), color=shades.to_rgba(np.array(eta)), linewidth=1)
        if name == "performance":
            ax.set_yscale("log")
            ax.tick_params(which="minor", labelsize=8)
        ax.locator_params(axis="x", nbins=3)
        dress(ax, task.title, "steps", quantity)
    canvas.colorbar(shades, ax=canvas.axes, label="η", shrink=0.6)


@figure("4.1", "TDC's sensitivity to its second stepsize", eta_sweep)
def sensitivity_to_eta(canvas: Canvas, tasks: Tasks) -> list[Claim]:
    """The thesis gives no grid or optimizer here. We use constant stepsizes from 2⁻¹² to 2⁻¹,
    chosen for each η from 2⁻⁶ to 2⁶, and the Boyan chain whose values are representable. That
    chain shows the thesis's dip at tiny η and a second one near η = 1, but large η then does much
    worse, so the verdict there depends on where the grid ends."""
    for ax, task in panels(canvas, tasks):
        _line(ax, list(ETAS.values()), [scores(task, label) for label in ETAS], plots.colour("tdc"))
        dress(ax, task.title, "η", task.metric_name)
    quantity = "RMSPBE with η < 1 ÷ RMSPBE with η > 1"
    return [
        Claim(
            "On Baird's and Boyan's problems, TDC does better with a large η.",
            quantity,
            _over_etas(tasks, HARD, scores, above=1),
        ),
        Claim(
            "On the random walks, it does better with a small η.",
            quantity,
            _over_etas(tasks, WALKS, scores, below=1),
        ),
    ]


@figure("4.2", "TDC's learning curves for each η", eta_sweep)
def curves_by_eta(canvas: Canvas, tasks: Tasks) -> list[Claim]:
    """The runs are those of figure 4.1. On Boyan's chain the largest η learn slowly, and have not
    converged when the runs end."""
    _curves_by_eta(canvas, tasks, "performance", "mean RMSPBE")
    return [
        Claim(
            "On Baird's and Boyan's problems, a large η ends with less error.",
            "Last quarter's RMSPBE with η < 1 ÷ that with η > 1",
            _over_etas(tasks, HARD, partial(_quarter, which=3), above=1),
        ),
        Claim(
            "On the random walks, a small η converges sooner.",
            "First quarter's RMSPBE with η < 1 ÷ that with η > 1",
            _over_etas(tasks, WALKS, partial(_quarter, which=0), below=1),
        ),
    ]


@figure("4.3", "TDC's estimate of the TD error", eta_diagnostics)
def estimates(canvas: Canvas, tasks: Tasks) -> list[Claim]:
    """The settings are those of figure 4.1. With constant stepsizes a single run's h stays noisy,
    so only its mean over runs can tend to zero. On Baird's problem the values do not converge with
    a small η, and h follows their large errors."""
    _curves_by_eta(canvas, tasks, "h", "mean h in the current state")

    def size(task: Comparison, label: str) -> np.ndarray:
        return curves(task, label, "h_norm")[1].mean(axis=1)

    def remainder(task: Comparison) -> Interval:
        labels = [label for label, eta in ETAS.items() if eta >= 1]
        early = np.mean([_quarter(task, label, 0, "h_norm") for label in labels])
        return mean(np.mean([_quarter(task, label, 3, "h") for label in labels], axis=0) / early)

    return [
        Claim(
            "In all cases, h stays nearer zero with a small η than with a large one.",
            "Root mean square of h over states: with η < 1 ÷ with η > 1",
            _over_etas(tasks, list(tasks), size, below=1),
        ),
        Claim(
            "Where the values converge, h tends towards zero.",
            "With η ≥ 1, the mean of h in the last quarter ÷ its root mean square in the first",
            each(((name, remainder(task)) for name, task in tasks.items()), above=-0.1, below=0.1),
        ),
    ]


@figure("4.4", "TDRC against five other methods", all_methods)
def methods(canvas: Canvas, tasks: Tasks) -> list[Claim]:
    """These are the settings that the published figure really used: β = 0.8, Adagrad with
    stepsizes up to 1, η ≥ 1 for TDC, and a Boyan chain whose values are not representable. Black
    ticks mark the published bars. We measure on ten times the thesis's 200 seeds, which could not
    resolve 5% on Baird's problem. There TDC and GTD2 are less sensitive to the stepsize than TDRC,
    with their η tuned at each stepsize."""
    labels = ["gtd2", "tdc", "vtrace", "htd", "td", "tdrc"]
    heights = {
        label: {name: ratio(scores(t, label), scores(t, "tdrc")) for name, t in tasks.items()}
        for label in labels
    }
    canvas.set_size_inches(12.5, 6)
    top, bottom = canvas.subfigures(2, squeeze=False)[:, 0]
    ax, series = top.subplots(), {label: list(row.values()) for label, row in heights.items()}
    places = bars(ax, list(tasks), series, list(map(plots.colour, labels)), "RMSPBE ÷ TDRC's")
    published = [[PUBLISHED_BARS[name].get(label, np.nan) for name in tasks] for label in labels]
    ax.plot(places, published, "_", color="black", markersize=14)
    ax.set_ylim(0, 3)
    for ax, task in zip(bottom.subplots(1, len(tasks)), tasks.values(), strict=True):
        draw_sensitivity(ax, task)

    def across_stepsizes(task: Comparison) -> Interval:
        errors = {label: searched(task, label, "stepsize").mean(axis=1) for label in labels}
        return ratio(errors.pop("tdrc"), min(errors.values(), key=np.mean))

    sound, baird = {name: t for name, t in tasks.items() if name != "baird"}, tasks["baird"]
    matches = (
        (f"{name}, {label}", scaled(heights[label][name], 1 / height))
        for name, row in PUBLISHED_BARS.items()
        for label, height in row.items()
    )
    start = curves(baird, "td")[1][:, 0]
    return [
        Claim(
            "The bars have the published heights, to within 5%.",
            "Our height ÷ the published one",
            each(matches, above=0.95, below=1.05),
        ),
        Claim(
            "Where TD converges, TDRC ends within 10% of its error.",
            "TDRC's RMSPBE ÷ TD's, over the last quarter",
            [
                Measure(name, ratio(_quarter(t, "tdrc", 3), _quarter(t, "td", 3)), below=1.1)
                for name, t in sound.items()
            ],
        ),
        Claim(
            "On Baird's problem TDRC converges, and TD does not.",
            "RMSPBE over the last quarter ÷ that at the start",
            [
                Measure("tdrc", ratio(_quarter(baird, "tdrc", 3), start), below=0.1),
                Measure("td", ratio(_quarter(baird, "td", 3), start), above=0.1),
            ],
        ),
        Claim(
            "TDRC is as insensitive to its stepsize as any of the others.",
            "RMSPBE averaged over all stepsizes ÷ the best rival's",
            each(((name, across_stepsizes(task)) for name, task in tasks.items()), below=1.1),
        ),
    ]


@figure("4.5", "TDRC's sensitivity to β", beta_sweep)
def sensitivity_to_beta(canvas: Canvas, tasks: Tasks) -> list[Claim]:
    """The protocol is that of figure 4.4. TDC has η = 1, which makes it TDRC with β = 0."""
    styles = {name: {"color": plots.colour(name), "linestyle": ":"} for name in ("td", "tdc")}
    for ax, task in panels(canvas, tasks):
        _line(ax, list(BETAS.values()), [scores(task, b) for b in BETAS], plots.colour("tdrc"))
        for name, style in styles.items():
            ax.axhline(scores(task, name).mean(), color=style["color"], linestyle=":")
        dress(ax, task.title, "β", task.metric_name)
        ax.set_yscale("log" if task.environment == "baird" else "linear")
        add_legend(ax, styles | {"tdrc": {"color": plots.colour("tdrc")}})

    def best(name: str, labels: Any) -> np.ndarray:
        return scores(tasks[name], best_label(tasks[name], labels))

    aliased = ["walk-inverted", "boyan-research", "baird"]
    return [
        Claim(
            "Even β = 0.1 tends to beat TDC.",
            "RMSPBE with β = 0.1 ÷ TDC's",
            each(((n, ratio(best(n, ["β = 0.1"]), best(n, ["tdc"]))) for n in tasks), below=1),
            mostly=True,
        ),
        Claim(
            "With inverted features, and on Boyan's and Baird's problems, TDRC beats TD and TDC.",
            "RMSPBE at the best β ÷ that of the better of the two",
            each(((n, ratio(best(n, BETAS), best(n, styles))) for n in aliased), below=1),
        ),
        Claim(
            "Tuning β gains little over a value near 1.",
            "RMSPBE with β = 0.8 ÷ that at the best β",
            each(((n, ratio(best(n, ["β = 0.8"]), best(n, BETAS))) for n in tasks), below=1.1),
        ),
    ]


@figure("4.6", "β and the scale of the rewards", reward_sweep)
def scale_of_rewards(canvas: Canvas, tasks: Tasks) -> list[Claim]:
    """With constant stepsizes and zero initial weights, which the thesis specifies, the scale
    cannot matter: every update is linear in the rewards, so all errors grow by the same factor.
    The published figure must have come from another protocol, such as an adaptive optimizer."""

    def gap(task: Comparison, beta: float, factor: float) -> np.ndarray:
        td = scores(task, f"td ×{factor:g}")
        return (scores(task, f"β = {beta:g} ×{factor:g}") - td) / td.std(ddof=1)

    for ax, task in zip(grid(canvas, 1, len(tasks), 3.4)[0], tasks.values(), strict=True):
        gaps = [[gap(task, beta, factor).mean() for factor in REWARD_SCALES] for beta in WIDE_BETAS]
        image = ax.imshow(gaps, "RdBu_r", vmin=-3, vmax=3, origin="lower", aspect="auto")
        ax.set_xticks(range(len(REWARD_SCALES)), [f"{factor:g}" for factor in REWARD_SCALES])
        ax.set_yticks(range(len(WIDE_BETAS)), [f"{beta:.2g}" for beta in WIDE_BETAS])
        dress(ax, task.title, "scale of the rewards", "β")
    canvas.colorbar(image, ax=canvas.axes, label="TDRC − TD, in TD's deviations")
    least, (low, *_, high) = WIDE_BETAS[0], REWARD_SCALES
    return [
        Claim(
            "With β = 1, TDRC does nearly as well as TD unless the rewards are extreme.",
            "TDRC's RMSPBE − TD's, in standard deviations of TD's, with rewards of 10",
            each(((name, mean(gap(task, 1, 10))) for name, task in tasks.items()), below=1),
        ),
        Claim(
            "Larger rewards need a larger β.",
            "That gap at the smallest β, with rewards of 1,000, less the gap with rewards of 0.01",
            [
                Measure(name, mean(gap(task, least, high) - gap(task, least, low)), above=0.1)
                for name, task in tasks.items()
            ],
        ),
    ]
