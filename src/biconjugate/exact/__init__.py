"""Exact analysis of finite problems: objectives, their solutions, and the stability of learners."""

from biconjugate.environments import features
from biconjugate.exact import problems
from biconjugate.exact.batches import PolicyBatch
from biconjugate.exact.dynamics import Guarantee, Stability, stability, tdrc_guarantee
from biconjugate.exact.nonlinear import NonlinearObjective
from biconjugate.exact.objectives import Objective, solve
from biconjugate.exact.problem import Problem
from biconjugate.exact.problems import PROBLEMS, load
from biconjugate.exact.processes import MDP, RewardProcess

__all__ = [
    "MDP",
    "PROBLEMS",
    "Guarantee",
    "NonlinearObjective",
    "Objective",
    "PolicyBatch",
    "Problem",
    "RewardProcess",
    "Stability",
    "features",
    "load",
    "problems",
    "solve",
    "stability",
    "tdrc_guarantee",
]
