"""The thesis's prediction problems.

Where the thesis gives only an outline, the docstring says that the numbers are our choice.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from biconjugate.environments import features as maps
from biconjugate.exact import checks
from biconjugate.exact.problem import Problem
from biconjugate.exact.processes import MDP, RewardProcess
from biconjugate.foundation.errors import unknown_name
from biconjugate.foundation.settings import whole_number

DISCOUNT = 0.99
EVEN = (0.5, 0.5)

# The state weighting in the code behind figure 4.4 (Ghiassian, Patterson and others, 2020).
_BOYAN_RESEARCH_WEIGHTING = (
    *(0.07757417, 0.07680082, 0.0768048, 0.07680444, 0.0767995, 0.07680488, 0.07680497),
    *(0.07680541, 0.0768076, 0.07680623, 0.07680757, 0.07680545, 0.07757417),
)


def walk(states: int, discount: float = DISCOUNT) -> MDP:
    """A chain that starts in the middle. Action 0 goes left and 1 right; the exits pay −1 and 1."""
    states = whole_number("states", states, 1, checks.MAX_STATES)
    transitions = np.stack([np.eye(states, k=-1), np.eye(states, k=1)], axis=1)
    rewards = np.zeros((states, 2))
    rewards[0, 0], rewards[-1, 1] = -1, 1
    return MDP(transitions, rewards, discount, start=states // 2)


def five_state_walk(features: Callable[[int], np.ndarray]) -> Problem:
    """The behaviour goes right half of the time, and the target 60% of it."""
    return Problem(walk(5, discount=1), features(5), target=(0.4, 0.6), behaviour=EVEN)


def nineteen_state_walk(
    features: ArrayLike | None = None, target: ArrayLike = (0.4, 0.6), behaviour: ArrayLike = EVEN
) -> Problem:
    """The walk of figure 3.2, which draws its policies. These default ones are our choice."""
    features = maps.dependent(19) if features is None else features
    return Problem(walk(19), features, target=target, behaviour=behaviour)


def baird() -> Problem:
    """Baird's star, on which off-policy TD diverges."""
    transitions = np.zeros((7, 2, 7))
    transitions[:, 0, :6], transitions[:, 1, 6] = 1 / 6, 1
    features = 2 * np.eye(7, 8, k=1)
    features[:, 0] = 1
    features[6, [0, 7]] = 2, 1
    return Problem(
        MDP(transitions, np.zeros((7, 2)), DISCOUNT, start=6),
        features,
        target=(0, 1),
        behaviour=(6 / 7, 1 / 7),
        initial_weights=[1] * 7 + [10],
    )


def boyan(research: bool = False) -> Problem:
    """Boyan's chain. The research version, behind figure 4.4, cannot represent its values."""
    transitions = (np.eye(13, k=1) + np.eye(13, k=2)) / 2
    transitions[11, 12] = 1
    rewards = [-3] * 11 + ([-3, -2] if research else [-2, 0])
    features = (1 - abs(np.arange(13)[:, None] / 4 - np.arange(4))).clip(0)
    weighting = _BOYAN_RESEARCH_WEIGHTING if research else "behaviour"
    return Problem(RewardProcess(transitions, rewards, 1, start=0), features, weighting=weighting)


def kolter(p: float = 0.5, epsilon: float = 0.01) -> Problem:
    """Kolter's two states, with a share `p` of the time in the first.

    The feature misses the true values by `epsilon`, yet the TD solution has a pole in `p`.
    """
    transitions = np.stack([np.eye(2)] * 2)  # An action names the next state.
    values = np.array([1, 1.05])
    rewards = values - DISCOUNT * values.mean()
    mdp = MDP(transitions, np.stack([rewards] * 2, axis=1), DISCOUNT)
    return Problem(mdp, [1, 1.05 + epsilon], target=EVEN, behaviour=(p, 1 - p))


def aliasing() -> Problem:
    """A1 leads to B and a reward, A2 to C and none. A1 and A2 look alike."""
    process = RewardProcess(
        np.eye(4, k=2), [0, 0, 1, 0], 1, start=[0.5, 0.5, 0, 0], observations=[0, 0, 1, 2]
    )
    return Problem(process, np.eye(3))


def identifiability_two_states() -> Problem:
    """The first of two processes that give the same data but different Bellman errors."""
    process = RewardProcess([(0.0, 1.0), EVEN], [[0, 0], [1, -1]], DISCOUNT, start=0)
    return Problem(process, np.eye(2))


def identifiability_three_states() -> Problem:
    """The second of the pair, with B split into two states that look alike."""
    transitions = np.array([[0, 0.5, 0.5], [1, 0, 0], [0, 0.5, 0.5]])
    process = RewardProcess(transitions, [0, 1, -1], DISCOUNT, start=0, observations=[0, 1, 1])
    return Problem(process, np.eye(2))


def figure_6_1() -> Problem:
    """A rare, well-paid state shares its feature with a common one. The numbers are our choice."""
    return Problem(RewardProcess([[0.0, 1.0], [0.0, 0.99]], [10, 0], DISCOUNT, start=0), [1, 1])


def hard_alias_1() -> Problem:
    """A walk whose first, third and last states look alike. The numbers are our choice."""
    features = np.zeros((8, 4))
    features[[0, 2, 7], 0] = 1
    features[[1, 3, 4, 5, 6], 1:] = maps.dependent(5)
    return Problem(walk(8), features, target=EVEN)


def hard_alias_2() -> Problem:
    """Tsitsiklis and Van Roy's two states, with rewards. The numbers are our choice."""
    return Problem(RewardProcess([[0.0, 1.0], [0.0, 0.9]], [1, 1], DISCOUNT, start=0), [1, 2])


def outlier(seed: int = 0) -> Problem:
    """The start may end at once with −1000, or enter a walk. The other numbers are our choice."""
    transitions, rewards = np.zeros((50, 50)), np.zeros((50, 51))
    transitions[0, 25] = 0.99
    transitions[1:, 1:] = walk(49).process(EVEN).transitions
    rewards[[0, 1, 49], 50] = -1000, -1, 1
    process = RewardProcess(transitions, rewards, DISCOUNT, start=0)
    return Problem(process, maps.relu_network(50, 5, seed=seed))


def chain(states: int, seed: int = 0) -> Problem:
    """An even walk with half as many network features as states. The numbers are our choice."""
    return Problem(walk(states), maps.relu_network(states, states // 2, seed=seed), target=EVEN)


PROBLEMS: dict[str, Callable[..., Problem]] = {
    "walk-tabular": partial(five_state_walk, maps.tabular),
    "walk-inverted": partial(five_state_walk, maps.inverted),
    "walk-dependent": partial(five_state_walk, maps.dependent),
    "boyan": boyan,
    "boyan-research": partial(boyan, research=True),
    "baird": baird,
    "walk-19": nineteen_state_walk,
    "kolter": kolter,
    "aliasing": aliasing,
    "identifiability-1": identifiability_two_states,
    "identifiability-2": identifiability_three_states,
    "figure-6.1": figure_6_1,
    "hard-alias-1": hard_alias_1,
    "hard-alias-2": hard_alias_2,
    "outlier": outlier,
    "small-chain": partial(chain, 5),
    "big-chain": partial(chain, 19),
}


def load(name: str, **options: Any) -> Problem:
    """Return a built-in problem. Options, such as Kolter's `p`, go to its function above."""
    if name not in PROBLEMS:
        raise unknown_name("prediction problem", name, PROBLEMS)
    problem = PROBLEMS[name](**options)
    shown = ", ".join(f"{key}={value!s}" for key, value in options.items() if np.isscalar(value))
    problem.name = f"{name}({shown})" if shown else name
    return problem
