"""Control with neural networks: QRC, its rivals, and its reliability."""

from functools import partial
from typing import Any

import numpy as np

from biconjugate import plots
from biconjugate.analysis.comparison import Comparison
from biconjugate.stats import Interval
from biconjugate.thesis.claims import Claim, Measure, difference, each, mean, median, scaled
from biconjugate.thesis.control import (
    CLASSIC,
    LANDER,
    MARGINS,
    among_the_best,
    beats,
    comparable,
    control,
    draw_by_stepsize,
    draw_each,
    lander_seeds,
    lead,
    narrower,
    near_best,
    protocol,
    refreshes,
    within,
)
from biconjugate.thesis.figures import Canvas, by_auc, curves, figure, grid, scores, searched
from biconjugate.thesis.jobs import Study, Tasks, pick, powers_of_two

FOUR = [*CLASSIC, LANDER]
RIVALS = ["q-learning", "qc-ll", "sbeed"]
NEAR_OPTIMAL = {"acrobot": -150, "cartpole": 400, "mountain-car": -200}
_TEMPERATURES = [1e-4, 1e-3, 1e-2, 1e-1, 1.0]


def _mellowmax(scale: str, *names: str, **more: Any) -> dict[str, Any]:
    """Search temperatures only at full scale. On the classic tasks, 0.1 moves QRC's best final
    return by less than a margin."""
    temperatures = pick(scale, [0.0], [0.0], [0.0, *_TEMPERATURES])
    return {name: {"temperature": temperatures, **more} for name in names}


def _benchmark(scale: str) -> dict[str, Any]:
    sbeed = {
        "temperature": pick(scale, [0.1], [0.1, 1.0], _TEMPERATURES),
        "eta": pick(scale, [0.01], [0.01], [0.001, 0.01, 0.1, 1.0]),
        "policy_ratio": pick(scale, [1.0], [1.0], powers_of_two(-4, 1)),
    }
    return _mellowmax(scale, "qrc", "q-learning", "qc-ll") | {"sbeed": sbeed}


def tuned_apart(scale: str) -> Study:
    return control(scale, _benchmark(scale), FOUR, by="auc")


def tuned_by_vote(scale: str) -> Study:
    study = protocol(scale, _benchmark(scale), by="auc")
    study["selection"]["across_environments"] = True
    vote = study | {"environments": FOUR, "seeds": lander_seeds(scale)}
    more_seeds = {"environments": CLASSIC, "seeds": study["seeds"]}
    return Study("control", [vote], then=more_seeds, shortened=scale == "quick")


def inner_workings(scale: str) -> Study:
    algorithms = {name: {"diagnostics": True} for name in ("qrc", "qc", "q-learning")}
    return control(scale, algorithms, ["mountain-car"], by="auc")


def saddlepoints(scale: str) -> Study:
    def algorithms(betas: list[float]) -> dict[str, Any]:
        betas = pick(scale, [0.0], betas, [0.0, 0.5, 1.0, 1.5])
        return _mellowmax(scale, "qrc") | _mellowmax(scale, "gq", "gq-grad", beta=betas)

    return control(scale, algorithms([0.0, 1.0]), FOUR, by="auc", on_lander=algorithms([0.0]))


def classes_for_h(scale: str) -> Study:
    return control(scale, _mellowmax(scale, "qrc", "qrc-sep", "qrc-grad"), FOUR, by="auc")


def long_runs(scale: str) -> Study:
    qrc = {"temperature": pick(scale, [0.0], [0.0, 0.1], [0.0, *_TEMPERATURES])}
    dqn = {"target_refresh": refreshes(scale)}
    search = protocol(scale, {"qrc": qrc, "dqn": dqn}, by="final")
    search |= {"environments": CLASSIC, "steps": pick(scale, 20_000, 200_000, 200_000), "seeds": 1}
    longer = {"steps": pick(scale, 10**5, 1_500_000, 1_500_000), "seeds": pick(scale, 5, 50, 200)}
    return Study("control", [search], then=longer, shortened=scale == "quick")


@figure("5.1", "QRC against three rivals", tuned_by_vote, tuned_apart)
def learning(canvas: Canvas, voted: Tasks, apart: Tasks) -> list[Claim]:
    """Top: one setting for all environments, by Black's vote. Bottom: the best in each. The remarks
    below are about the standard scale, where QRC, QC-LL and Q-learning use the hard max and search
    only stepsizes. SBEED also searches temperatures of 0.1 and 1. Its η is 0.01, which beat 0.1 and
    1 in trial searches on the classic tasks.

    On Acrobot QRC starts slowly, and ends level with the best. That depends on the regulariser,
    whose scale differs between the authors' releases. In a side check on 10 seeds, QRC's return
    over the whole run was −167 with β = 2 and −146 with β = 10, against −198 here and QC-LL's −153.

    SBEED leads on Cartpole, as the thesis also finds. Its lead on LunarLander is the reverse of the
    thesis's result: see figure 5.3."""
    voted, apart = by_auc(voted), by_auc(apart)
    for row, tasks in zip(grid(canvas, 2, len(apart), 3.2), (voted, apart), strict=True):
        for ax, name in zip(row, apart, strict=True):
            plots.learning_curves(tasks[name], ax=ax)

    def worst_deficit(rival: str) -> Interval:
        gaps = (scaled(lead(t, "qrc", [rival]), 1 / MARGINS[name]) for name, t in voted.items())
        return max(gaps, key=lambda gap: gap.estimate)

    quantity = "QRC's return over the whole run − the best rival's"
    return [
        Claim(
            "With one setting for all environments, QRC is among the best in each.",
            quantity,
            among_the_best(voted, "qrc"),
        ),
        Claim(
            "With one setting, each rival does notably worse somewhere.",
            "QRC's largest lead over it, in margins",
            each(((rival, worst_deficit(rival)) for rival in RIVALS), above=1),
        ),
        Claim(
            "Tuned for each environment, QRC is among the best in each.",
            quantity,
            among_the_best(apart, "qrc"),
        ),
    ]


@figure("5.2", "Returns over all settings", tuned_apart)
def over_settings(canvas: Canvas, tasks: Tasks) -> list[Claim]:
    """These are the runs of figure 5.1's search. A run is good if it comes within two margins of
    the best setting of any algorithm, so that failing at every setting does not count as
    insensitive.

    At the standard scale, the verdict rests on a reduced grid that flatters SBEED: it leaves out
    η = 1, at which SBEED fails on Cartpole. Without SBEED the claim is inconclusive, since QRC is
    ahead on Cartpole and LunarLander, level on Mountain Car and behind on Acrobot."""
    tasks = by_auc(tasks)
    draw_each(canvas, tasks, plots.violins)
    good = partial(near_best, among=["qrc", *RIVALS])
    return [
        Claim(
            "QRC is typically less sensitive to its settings than any rival.",
            "Share of good runs over all settings: QRC's − the best rival's",
            each(((n, lead(t, "qrc", score=good)) for n, t in tasks.items()), above=0),
            mostly=True,
        )
    ]


@figure("5.3", "Returns over seeds on LunarLander", tuned_apart)
def lunar_lander(canvas: Canvas, tasks: Tasks) -> list[Claim]:
    """The settings are those of figure 5.1, bottom. The thesis counts a return of 100 as solving
    the task. It used an earlier version of the environment than Gymnasium's v3, and gives no
    cutoff. We keep Gymnasium's 1,000 steps.

    At the standard scale no method solves the task in most runs, so the second claim holds for a
    weaker reason than in the thesis. SBEED, the worst there, is the best here. Figure 6.6 lists the
    side checks of QRC, which found no fault of ours."""
    draw_each(canvas, within(tasks, LANDER), plots.distributions)

    def medians(*labels: str) -> list[tuple[str, Interval]]:
        return [(label, median(scores(tasks[LANDER], label))) for label in labels]

    quantity = "Median return over the last quarter"
    solved, unsolved = medians("qrc", "q-learning"), medians("qc-ll", "sbeed")
    return [
        Claim("Most QRC and Q-learning agents solve the task.", quantity, each(solved, above=100)),
        Claim("Most QC-LL and SBEED agents do not.", quantity, each(unsolved, below=100)),
    ]


@figure("5.4", "Returns over seeds at each stepsize", tuned_apart)
def over_stepsizes(canvas: Canvas, tasks: Tasks) -> list[Claim]:
    """These are the runs of figure 5.1's search, with other settings at their best. At the standard
    scale, QRC varies less than Q-learning everywhere but on Acrobot. There it is far more erratic
    at stepsizes of 2⁻⁹ and 2⁻⁸, which the thesis allows for: it calls QRC stable below some
    stepsize, whereas we average over all six."""
    draw_by_stepsize(canvas, tasks)
    good = partial(near_best, per="stepsize")
    return [
        Claim(
            "Across stepsizes, QRC's returns vary less between seeds than Q-learning's.",
            "Mean distance from the median return: QRC's − Q-learning's",
            narrower(tasks, "qrc", "q-learning", partial(searched, per="stepsize")),
        ),
        Claim(
            "In most environments, Q-learning suffers more from a stepsize that is not its best.",
            "Share of stepsizes within two margins of the best: QRC's − Q-learning's",
            each(((n, lead(t, "qrc", ["q-learning"], good)) for n, t in tasks.items()), above=0),
            mostly=True,
        ),
    ]


@figure("5.5", "Soft divergence on Mountain Car", inner_workings)
def soft_divergence(canvas: Canvas, tasks: Tasks) -> list[Claim]:
    """We take "far exceed" to mean by half. At the standard scale every Q-learning run passes the
    largest possible return, but only 15 in 100 go that far, and those make the spikes in the mean.
    The thesis does not say whether it scales observations, and we do not. In a side check with
    standardised ones, on 12 seeds, Q-learning's return came close to QRC's; QC's did not."""
    (task,) = (tasks := by_auc(tasks)).values()
    (first, second), (third, fourth) = grid(canvas, 2, 2, 3.3)
    canvas.set_figwidth(9)
    plots.learning_curves(task, ax=first)
    plots.sensitivity(task, ax=second)
    plots.learning_curves(task, name="secondary_norm", ax=third)
    plots.learning_curves(task, name="max_value", against="max_return", ax=fourth)

    def peak(label: str) -> Interval:
        excess = curves(task, label, "max_value")[1] / curves(task, label, "max_return")[1]
        return median(excess.max(axis=1), higher_is_better=False)

    qc, qrc = (curves(task, label, "secondary_norm")[1][:, -1] for label in ("qc", "qrc"))
    return [
        Claim(
            "QRC, QC and Q-learning reach about the same return.",
            "Difference in return over the whole run",
            comparable(tasks, [("qrc", "qc"), ("qrc", "q-learning")]),
        ),
        Claim(
            "Q-learning's values far exceed any possible return, and QRC's barely do.",
            "A run's largest |value| ÷ the largest possible |return|, median over runs",
            [
                Measure("q-learning", peak("q-learning"), above=1.5),
                Measure("qrc", peak("qrc"), below=1.5),
            ],
        ),
        Claim(
            "QC's secondary weights grow far larger than QRC's.",
            "Norm of θ at the end: QC's ÷ QRC's, median over seeds",
            [Measure("mountain-car", median(qc / qrc, higher_is_better=False), above=2)],
        ),
    ]


@figure("5.6", "Gradient corrections against saddlepoint methods", saddlepoints)
def against_saddlepoints(canvas: Canvas, tasks: Tasks) -> list[Claim]:
    """The thesis describes GQ and GQ-Grad only in words, so their formulas are ours. At the
    standard scale they search β = 0 and 1, except on LunarLander, which keeps the 0 that won on
    Acrobot and Cartpole. Both fail on Mountain Car, with means near −905, so their order there
    says little.

    Both often chose the smallest stepsize. In a side check on 8 seeds, half of it left them
    behind QRC on Acrobot and Cartpole. GQ-Grad's gap on Cartpole is partly due to choosing by the
    whole run: another stepsize ended at 425 in the search, against 331 here and QRC's 471."""
    draw_by_stepsize(canvas, tasks)
    chance = "The chance that a run of the first beats a run of the second"
    easy, hard = within(tasks, "acrobot", "cartpole"), within(tasks, "mountain-car", LANDER)
    return [
        Claim("QRC beats GQ everywhere.", chance, beats(tasks, "qrc", "gq")),
        Claim("GQ-Grad beats GQ everywhere.", chance, beats(tasks, "gq-grad", "gq")),
        Claim(
            "QRC beats GQ-Grad on Mountain Car and LunarLander.",
            chance,
            beats(hard, "qrc", "gq-grad"),
        ),
        Claim(
            "They are comparable on Acrobot and Cartpole.",
            "Difference in return over the last quarter",
            comparable(easy, [("qrc", "gq-grad")]),
        ),
    ]


@figure("5.7", "Three ways to represent h", classes_for_h)
def representing_h(canvas: Canvas, tasks: Tasks) -> list[Claim]:
    """The thesis describes QRC-Sep and QRC-Grad only in words, so their formulas are ours. At the
    standard scale, it is QRC-Sep that differs. Its regulariser covers every layer of h's network
    and shrinks the weights to almost nothing, which leaves Q-learning: on Mountain Car it averages
    −434, and Q-learning −452 at the same stepsize. In a side check on 15 seeds, β = 0.01 only
    delayed the collapse. The thesis does not say which weights it regularises."""
    draw_by_stepsize(canvas, tasks)
    return [
        Claim(
            "At their best settings, the three differ very little.",
            "Difference in return over the last quarter",
            comparable(tasks, [("qrc", "qrc-sep"), ("qrc", "qrc-grad")]),
        )
    ]


def _second_half(task: Comparison, label: str) -> np.ndarray:
    return np.array_split(curves(task, label)[1], 2, axis=1)[-1]


@figure("5.8", "The average agent over long runs", long_runs)
def average_agent(canvas: Canvas, tasks: Tasks) -> list[Claim]:
    """Settings are chosen on shorter runs, of 200,000 steps as in the thesis (20,000 at the quick
    scale). DQN also tunes its target network."""
    draw_each(canvas, tasks := by_auc(tasks), plots.learning_curves)
    return [
        Claim(
            "On average, DQN does poorly on Cartpole and Mountain Car.",
            "QRC's return over the whole run − DQN's",
            [Measure(name, lead(tasks[name], "qrc"), above=MARGINS[name]) for name in CLASSIC[1:]],
        )
    ]


@figure("5.9", "Single agents over long runs", long_runs)
def single_agents(canvas: Canvas, tasks: Tasks) -> list[Claim]:
    """The runs are those of figure 5.8. Up to 20 are drawn, evenly spaced from worst to best."""
    for row, label in zip(grid(canvas, 2, len(tasks)), ("dqn", "qrc"), strict=True):
        for ax, task in zip(row, tasks.values(), strict=True):
            plots.individual_runs(task, label=label, ax=ax)

    def swings(name: str) -> Interval:
        return difference(*(_second_half(tasks[name], a).std(axis=1) for a in ("dqn", "qrc")))

    return [
        Claim(
            "On Cartpole and Mountain Car, single DQN agents swing more than QRC agents.",
            "Standard deviation of a run's return over its second half: DQN's − QRC's",
            each(((name, swings(name)) for name in CLASSIC[1:]), above=0),
        )
    ]


@figure("5.10", "Tolerance intervals over long runs", long_runs)
def tolerance(canvas: Canvas, tasks: Tasks) -> list[Claim]:
    """The runs are those of figure 5.8. We take near-optimal to mean a return of at least −150 on
    Acrobot, 400 on Cartpole and −200 on Mountain Car. The returns include exploration, and QRC's
    verdict rests on these thresholds. At the standard scale its stepsize was the smallest searched,
    so a smaller one might do better."""
    draw_each(canvas, tasks, plots.learning_curves, band="tolerance")

    def shares(label: str, names: list[str]) -> list[tuple[str, Interval]]:
        good = {name: _second_half(tasks[name], label) >= NEAR_OPTIMAL[name] for name in names}
        return [(name, mean(points.mean(axis=1))) for name, points in good.items()]

    quantity = "Share of the second half in which a run is near-optimal"
    return [
        Claim(
            "QRC is near-optimal at least 90% of the time, in all three.",
            quantity,
            each(shares("qrc", CLASSIC), above=0.9),
        ),
        Claim(
            "DQN is that reliable on Acrobot only.",
            quantity,
            each(shares("dqn", CLASSIC[:1]), above=0.9)
            + each(shares("dqn", CLASSIC[1:]), below=0.9),
        ),
    ]
