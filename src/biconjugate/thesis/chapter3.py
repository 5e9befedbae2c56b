"""The quality of the solutions of projected and unprojected Bellman errors."""

from itertools import pairwise, product

import numpy as np
from matplotlib import colormaps

from biconjugate import exact
from biconjugate.analysis.plots.style import add_legend, dress
from biconjugate.stats import Interval
from biconjugate.stats.means import student_quantile
from biconjugate.thesis.claims import Claim, Measure, each, exactly
from biconjugate.thesis.figures import Canvas, figure, grid
from biconjugate.thesis.jobs import Blocks, pick

# How much of the error outside the span of the features h may see.
REACHES = {"PBE": 0.0, "λ = 0.001": 0.001, "λ = 0.01": 0.01, "λ = 0.1": 0.1, "BE": 1.0}

REPRESENTATIONS = ("aggregation", "dependent", "tile coding", "network")
YARDSTICKS = ("behaviour", "target")
SOLUTIONS = list(product(("projected", "bellman"), ("behaviour", "target", "emphatic")))
_BATCH = 1_000  # Draws solved at once: few enough to stay in the processor's cache.


def _kolter_errors(share: float) -> list[float]:
    problem = exact.problems.kolter(share)
    (a, b), (c, d) = (problem.objective(dual=dual).as_distance() for dual in ("features", "all"))
    value_error = problem.objective(error="value")
    return [
        value_error(
            ((1 - reach) * b @ a + reach * d @ c) / np.sum((1 - reach) * a.T @ a + reach * c.T @ c)
        )
        for reach in REACHES.values()
    ]


@figure("3.1", "Kolter's counterexample", stand_in=True)
def kolter(canvas: Canvas) -> list[Claim]:
    """The thesis does not say how its class for h grows, and with two states any larger linear
    class is already everything. We let h see a share λ of the error outside the span of the
    features, which gives the objective (1 − λ)·PBE + λ·BE."""
    # The projected solution has its pole where A, which is linear in p, is zero.
    ends = [exact.stability(exact.problems.kolter(p), "td").matrix.item() for p in (0.25, 0.75)]
    pole = 0.25 + 0.5 * ends[0] / (ends[0] - ends[1])
    near = np.outer([-1, 1], np.geomspace(1e-6, 0.2, 60)).ravel()
    shares = np.sort(np.r_[np.linspace(0.01, 0.99, 99), pole + near])
    errors = dict(zip(REACHES, np.transpose([_kolter_errors(p) for p in shares]), strict=True))

    ax = grid(canvas, 1, 1, 3.6)[0, 0]
    shades = colormaps["viridis"](np.linspace(0, 0.85, len(errors)))
    styles = {name: {"color": shade} for name, shade in zip(errors, shades, strict=True)}
    for name, values in errors.items():
        ax.semilogy(shares, values, **styles[name])
    dress(ax, "kolter", "the behaviour's share of steps in the first state", "square value error")
    add_legend(ax, styles)
    worst = {name: values.max() for name, values in errors.items()}
    return [
        Claim(
            "The PBE's solution can be arbitrarily poor, where the BE's has low error.",
            "Worst square error in values near 1, over behaviours as near as 1e-6 to the pole",
            [
                Measure("PBE", exactly(worst["PBE"]), above=1000),
                Measure("BE", exactly(worst["BE"]), below=0.1),
            ],
        ),
        Claim(
            "The worst error falls as the class for h grows.",
            "Worst error ÷ that of the next smaller class",
            each(((b, exactly(worst[b] / worst[a])) for a, b in pairwise(worst)), below=1),
        ),
    ]


def solve_walks(seed: int, draws: int) -> dict[str, np.ndarray]:
    """Return sums over draws, indexed by [representation, yardstick, solution]."""
    random, walk, maps = np.random.default_rng(seed), exact.problems.walk(19), exact.features
    excess = np.empty((len(REPRESENTATIONS), len(YARDSTICKS), len(SOLUTIONS), draws))
    for first in range(0, draws, _BATCH):
        count = min(_BATCH, draws - first)
        batch = exact.PolicyBatch(walk, *random.dirichlet([1, 1], (2, count, 19)))
        representations = [
            maps.aggregation(19),
            maps.dependent(19),
            maps.tile_coding(19, seed=random, draws=count),
            maps.relu_network(19, 9, seed=random, draws=count),
        ]
        for row, features in zip(excess, representations, strict=True):
            values = batch.solutions(features)
            for cell, yardstick in zip(row, YARDSTICKS, strict=True):
                least = batch.value_errors(values["value", yardstick], yardstick)
                errors = [batch.value_errors(values[name], yardstick) for name in SOLUTIONS]
                cell[:, first : first + count] = (errors - least).clip(0)
    normalised = excess / excess.max(axis=2, keepdims=True).clip(1e-300)
    return {
        "draws": np.array([draws]),
        "excess": excess.sum(axis=-1),
        "normalised": normalised.sum(axis=-1),
        "products": normalised @ normalised.mT,
    }


def random_walks(scale: str) -> Blocks:
    return Blocks("weightings", solve_walks, pick(scale, 10**4, 10**6, 10**6), size=10_000)


@figure("3.2", "Solutions under three weightings", random_walks)
def weightings(canvas: Canvas, sums: dict[str, np.ndarray]) -> list[Claim]:
    """The thesis does not say whether it normalises errors before or after averaging them, so both
    are drawn. The claims use the first. The second has no standard error: the behaviour's PBE has
    poles, so a few draws make most of its mean. We draw policies independently in each state.
    With aggregation and tile coding the behaviour's BE is worse than its PBE, on either reading."""
    draws = int(sums["draws"][0])
    means, raw = sums["normalised"] / draws, sums["excess"]
    readings = {
        "normalised in each draw": means,
        "averaged first": raw / raw.max(-1, keepdims=True),
    }
    names = [f"{'PBE' if kind == 'projected' else 'BE'}, {weights}" for kind, weights in SOLUTIONS]
    axes = grid(canvas, 2, 2, 3.0)
    canvas.set_figwidth(10)
    for (row, (reading, table)), column in product(enumerate(readings.items()), range(2)):
        ax, cells = axes[row, column], table[:, column].T
        ax.imshow(cells, "Blues", vmin=0, vmax=1, aspect="auto")
        for (y, x), value in np.ndenumerate(cells):
            shade = "white" if value > 0.6 else "black"
            ax.text(x, y, f"{value:.2g}", ha="center", va="center", fontsize=8, color=shade)
        ax.set_xticks(range(len(REPRESENTATIONS)), REPRESENTATIONS)
        ax.set_yticks(range(len(names)), names)
        dress(ax, f"The {YARDSTICKS[column]}'s error, {reading}", "")

    def lead(place: tuple[int, int], first: int, second: int) -> Interval:
        contrast = np.eye(len(SOLUTIONS))[first] - np.eye(len(SOLUTIONS))[second]
        estimate = contrast @ means[place]
        variance = max(contrast @ sums["products"][place] @ contrast / draws - estimate**2, 0)
        reach = student_quantile(draws - 1, 0.95) * np.sqrt(variance / (draws - 1))
        return Interval(estimate, estimate - reach, estimate + reach, 0.95)

    behaviour, highest, lowest, projected = [], [], [], []
    for place in np.ndindex(means.shape[:2]):
        name = f"{REPRESENTATIONS[place[0]]}, error under the {YARDSTICKS[place[1]]}"
        order = np.argsort(means[place]).tolist()
        # Indices follow SOLUTIONS. Under the target, the thesis lets its own weighting win.
        rivals = [index for index in order if index != 2 and (index, place[1]) != (1, 1)]
        best_pbe, best_be = (next(i for i in order if i // 3 == kind) for kind in (0, 1))
        worst = [[index for index in order if (index % 3 == 0) == own][-1] for own in (True, False)]
        behaviour.append((name, lead(place, *worst)))
        highest.append((name, lead(place, 0, [index for index in order if index != 0][-1])))
        lowest.append((name, lead(place, 2, rivals[0])))
        projected.append((name, lead(place, best_pbe, best_be)))
    return [
        Claim(
            "The highest error comes with the behaviour's weighting.",
            "The highest normalised error under that weighting − the highest under the others",
            each(behaviour, above=0),
        ),
        Claim(
            "That solution is the PBE's, as the caption has it.",
            "Its normalised error − the highest of the others",
            each(highest, above=0),
        ),
        Claim(
            "The emphatic PBE has the lowest, though the target's PBE may win on its own error.",
            "Its normalised error − the lowest of the others",
            each(lowest, below=0),
        ),
        Claim(
            "The BE has no advantage over the PBE.",
            "The best PBE's normalised error − the best BE's",
            each(projected, below=0),
        ),
    ]
