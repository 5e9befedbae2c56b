"""The Huber Bellman error in control: QRC-Huber against QRC, DQN and SBEED."""

from typing import Any

import numpy as np

from biconjugate import plots, stats
from biconjugate.analysis.comparison import Comparison
from biconjugate.thesis.claims import Claim, Measure, difference
from biconjugate.thesis.control import (
    CLASSIC,
    CLIFF,
    LANDER,
    among_the_best,
    beats,
    control,
    draw_by_stepsize,
    draw_each,
    lead,
    narrower,
    within,
)
from biconjugate.thesis.figures import (
    Canvas,
    bars,
    best_label,
    by_auc,
    figure,
    grid,
    only,
    scores,
    searched,
)
from biconjugate.thesis.jobs import Study, Tasks, pick, powers_of_two

THREE = ["qrc-huber", "qrc", "dqn"]
THRESHOLDS = {f"τ = {threshold:g}": threshold for threshold in powers_of_two(-2, 2)}
GAMES = ["Asterix", "Breakout", "Freeway", "Seaquest", "SpaceInvaders"]
PUBLISHED_PROFILES = {"qrc-huber": 0.53, "qrc": 0.47, "dqn": 0.36}
_CHANCE = "The chance that a run of the first beats a run of the second"


def _huber_loss(scale: str) -> dict[str, Any]:
    return {"threshold": pick(scale, [1.0], [1.0], list(THRESHOLDS.values()))}


def five_environments(scale: str) -> Study:
    # At full scale these give the thesis's counts: 120 settings for DQN, and 360 for SBEED.
    dqn = {"target_refresh": pick(scale, [50], [1, 50, 500], [1, 50, 200, 500])}
    sbeed = {
        "target_refresh": pick(scale, [1], [1, 50], [1, 50, 500]),
        "eta": pick(scale, [0.1], [0.1], [0.001, 0.01, 0.1, 1.0]),
        "temperature": pick(scale, [0.1], [0.01, 0.1], [1e-4, 1e-3, 1e-2, 1e-1, 1.0]),
    }
    rivals = {"dqn": dqn | _huber_loss(scale), "sbeed-mellowmax": sbeed}
    algorithms: dict[str, Any] = {"qrc-huber": {}, "qrc": {}, **rivals}
    return control(scale, algorithms, [*CLASSIC, CLIFF, LANDER], by="final")


def target_networks(scale: str) -> Study:
    algorithms = {
        f"{name} {refresh}": {"algorithm": name, "target_refresh": refresh}
        for name in THREE
        for refresh in (1, 50, 500)
    }
    return control(scale, algorithms, CLASSIC, by="final")


def thresholds(scale: str) -> Study:
    algorithms = {
        label: {"algorithm": "qrc-huber", "threshold": value} for label, value in THRESHOLDS.items()
    }
    return control(scale, algorithms, [*CLASSIC, CLIFF], by="final")


def minatar(scale: str) -> Study:
    stepsizes = pick(scale, [2.5e-4], [1.25e-4, 2.5e-4], [6.25e-5, 1.25e-4, 2.5e-4, 5e-4])
    refresh = pick(scale, [1000], [1000], [1, 100, 1000, 4000])
    study = {
        "preset": "thesis",
        "environments": [f"MinAtar/{game}-v0" for game in GAMES],
        "steps": pick(scale, 2_000, 300_000, 5_000_000),
        "seeds": pick(scale, 2, 5, 30),
        "stepsize": stepsizes,
        "algorithms": {"qrc-huber": {}, "qrc": {}, "dqn": {"target_refresh": refresh}},
    }
    if scale == "quick":  # Or the runs would end while all still act at random.
        study |= {"warmup_steps": 200, "epsilon_steps": 500}
    else:
        study["selection"] = {"seeds": pick(scale, 1, 1, 5), "across_environments": True}
    return Study("minatar", [study], shortened=scale != "full")


@figure("6.6", "QRC-Huber's returns over seeds", five_environments, stand_in=True)
def over_seeds(canvas: Canvas, tasks: Tasks) -> list[Claim]:
    """The thesis gives no equations for QRC-Huber, and no observations, network or cutoff for Cliff
    World. It counts the settings of DQN and SBEED, but does not list them. The remarks below are
    about the standard scale.

    On our Cliff World, which shows the agent its coordinates, no method is reliable: 68 DQN runs in
    100 end above −100, as do 51 of QRC's, 4 of QRC-Huber's and none of SBEED's. Two side checks did
    not restore the thesis's order. With tanh in place of clipping, as in the authors' code for
    prediction, QRC-Huber's best mean was −514 (10 seeds, 3 stepsizes). On Gymnasium's CliffWalking
    with one-hot states, it was −159, against QRC's −162 and DQN's −70 (8 seeds, 2 stepsizes).

    On LunarLander, QRC averages −22 and DQN 157, whereas the thesis has most QRC runs above 100.
    Side checks at QRC's chosen stepsize found no fault of ours. A separate QRC in plain PyTorch
    averaged −31 (4 seeds). With β = 10, a target network, a buffer of 100,000, a cutoff of 500 or
    three times the steps, ours stayed below 15 (6 to 10 seeds). Q-learning falls short of the
    thesis too, at −99, so the cause may be the environment's version or a shared detail that the
    thesis omits.

    On Mountain Car, ten lucky seeds made the search choose DQN without a target network, which
    averages −705. Its best in figure 6.8 is −541, still far below QRC-Huber's −225."""
    draw_each(canvas, tasks, plots.distributions)
    return [
        Claim(
            "QRC-Huber beats DQN in most environments.", _CHANCE, beats(tasks, *THREE[::2]), True
        ),
        Claim(
            "Its returns vary less between seeds than DQN's, in most.",
            "Mean distance from the median return: QRC-Huber's − DQN's",
            narrower(tasks, "qrc-huber", "dqn"),
            mostly=True,
        ),
        Claim(
            "QRC-Huber beats QRC on Cliff World.",
            _CHANCE,
            beats(within(tasks, CLIFF), "qrc-huber", "qrc"),
        ),
    ]


@figure("6.7", "QRC-Huber's learning curves", five_environments, stand_in=True)
def learning(canvas: Canvas, tasks: Tasks) -> list[Claim]:
    """The runs are those of figure 6.6, whose settings were chosen for the last quarter. The claim
    is tested on the whole run, so slow learning counts against it: on Acrobot, QRC-Huber starts
    more slowly than DQN and ends no worse."""
    draw_each(canvas, tasks := by_auc(tasks), plots.learning_curves)
    return [
        Claim(
            "QRC-Huber is among the best in every environment.",
            "Its return over the whole run − the best rival's",
            among_the_best(tasks, "qrc-huber"),
        )
    ]


@figure("6.8", "With and without target networks", target_networks)
def refresh_rates(canvas: Canvas, tasks: Tasks) -> list[Claim]:
    """The number in each label is the updates between copies to the target network, where 1 means
    no target network. Each has its own best stepsize. At the standard scale, a refresh of 50
    changes the gradient methods' final returns little, in either direction. DQN's verdict is
    marginal: these runs used AVX2, and the same seeds with AVX-512, which rounds differently, left
    Mountain Car open at 0.553 [0.456, 0.647]."""
    for ax, task in zip(grid(canvas, 1, len(tasks), 4.6)[0], tasks.values(), strict=True):
        plots.distributions(only(task, *(f"{a} {n}" for a in THREE for n in (1, 50, 500))), ax=ax)

    def with_target(task: Comparison, name: str) -> str:
        return best_label(task, [f"{name} 50", f"{name} 500"])

    without, needed = [], []
    for environment, task in tasks.items():
        one = within(tasks, environment)
        for name in THREE[:2]:
            without += beats(one, f"{name} 1", with_target(task, name), f", {name}")
        needed += beats(one, with_target(task, "dqn"), "dqn 1")
    return [
        Claim(
            "QRC and QRC-Huber do better without a target network.",
            "The chance that a run without one beats a run with the better refresh rate",
            without,
        ),
        Claim(
            "DQN needs one everywhere.",
            "The chance that a run with the better refresh rate beats a run without",
            needed,
        ),
    ]


@figure("6.9", "QRC-Huber's threshold", thresholds, stand_in=True)
def threshold(canvas: Canvas, tasks: Tasks) -> list[Claim]:
    """The thesis does not list its thresholds. We try ¼ to 4, each at its own best stepsize.
    The second claim compares only 1 with 4: at the standard scale, τ = ¼ is narrow on Mountain Car
    too. Its verdict is marginal: these runs used AVX2, and the same seeds with AVX-512 supported
    it, at −65 [−94, −35]. Figure 6.6 has more on Cliff World."""
    draw_each(canvas, {n: only(t, *THRESHOLDS) for n, t in tasks.items()}, plots.distributions)
    return [
        Claim(
            "τ = 1 is a good choice, except on Mountain Car.",
            "Its return over the last quarter − the best other threshold's",
            among_the_best(within(tasks, "acrobot", "cartpole", CLIFF), "τ = 1"),
        ),
        Claim(
            "On Mountain Car, thresholds below 2 spread the returns widely.",
            "Mean distance from the median return: with τ = 4, less that with τ = 1",
            narrower(within(tasks, "mountain-car"), "τ = 4", "τ = 1"),
        ),
    ]


@figure("6.10", "Whole-run returns at each stepsize", five_environments, stand_in=True)
def over_stepsizes(canvas: Canvas, tasks: Tasks) -> list[Claim]:
    """These are the runs of figure 6.6's search, on its seeds alone, with other settings at their
    best. That gives DQN the choice of a target network at each stepsize, and the gradient methods
    none. On Acrobot this matters: in the search behind figure 6.8, a refresh of 50 also keeps them
    working at large stepsizes."""
    tasks = {name: only(t, *THREE) for name, t in by_auc(within(tasks, *CLASSIC, CLIFF)).items()}
    draw_by_stepsize(canvas, tasks)

    def overall(task: Comparison, label: str) -> np.ndarray:
        return searched(task, label, "stepsize").mean(axis=1)

    quantity = "Return over the whole run, averaged over stepsizes: QRC-Huber's − "
    return [
        Claim(
            "Across stepsizes, QRC-Huber compares well with QRC and DQN in all four.",
            quantity + "the better rival's",
            among_the_best(tasks, "qrc-huber", score=overall),
        ),
        Claim(
            "On Cliff World it clearly beats QRC.",
            quantity + "QRC's",
            [Measure(CLIFF, lead(tasks[CLIFF], "qrc-huber", ["qrc"], overall), above=0)],
        ),
    ]


@figure("table-6.1", "MinAtar", minatar)
def profiles(canvas: Canvas, tasks: Tasks) -> list[Claim]:
    """Runs have the thesis's length, 5 million steps, only at full scale. The thesis does not
    list its stepsizes or refresh rates. Black ticks mark its numbers, which average 0.45, whereas
    ours count ties as half and must average 0.5.

    The standard scale has 6% of that length. It tries Young and Tian's stepsize for DQN, 0.00025,
    and half of it, and keeps their refresh of 1,000. All three algorithms chose the larger
    stepsize, so one larger still may do better. The gradient methods have the higher mean on
    Asterix (7.0 against 3.2) and Seaquest. DQN has it on Freeway and Space Invaders (31 against
    20), and Breakout is level.

    QRC and QRC-Huber differ only once |h| exceeds 1, which is rare so early: 23 of their 25 pairs
    of runs have the same curve. Ten pairs used AVX-512, and all other runs AVX2."""
    returns = {label: {n: scores(task, label) for n, task in tasks.items()} for label in THREE}
    found = stats.performance_profile(returns)
    ax, series = grid(canvas, 1, 1)[0, 0], {label: [found[label]] for label in THREE}
    places = bars(ax, ["five games"], series, list(map(plots.colour, THREE)), "performance profile")
    ax.plot(places, list(PUBLISHED_PROFILES.values()), "_", color="black", markersize=30)
    pooled = {
        label: np.concatenate(list(games.values()))
        for label, games in stats.profile_scores(returns).items()
    }

    def ahead(first: str, second: str) -> Measure:
        return Measure(f"{first} − {second}", difference(pooled[first], pooled[second]), above=0)

    quantity = "Difference in performance profile"
    return [
        Claim("Both gradient methods beat DQN.", quantity, [ahead(a, "dqn") for a in THREE[:2]]),
        Claim("QRC-Huber beats QRC.", quantity, [ahead("qrc-huber", "qrc")]),
    ]
