"""Exact analysis of finite problems: objectives, their solutions, and the stability of learners."""

from biconjugate.environments import features
from biconjugate.exact import problems
from biconjugate.exact.objectives import Objective, solve
from biconjugate.exact.problem import Problem
from biconjugate.exact.problems import PROBLEMS, load
from biconjugate.exact.processes import MDP, RewardProcess

__all__ = [
    "MDP",
    "PROBLEMS",
    "Objective",
    "Problem",
    "RewardProcess",
    "features",
    "load",
    "problems",
    "solve",
]
