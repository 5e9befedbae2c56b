"""Matplotlib plots of results. Each draws on `ax`, or a new figure, and can `save` to PDF."""

from biconjugate.analysis.plots.curves import individual_runs, learning_curves
from biconjugate.analysis.plots.distributions import distributions, stepsize_grid, violins
from biconjugate.analysis.plots.sensitivity import sensitivity
from biconjugate.analysis.plots.style import colour

__all__ = [
    "colour",
    "distributions",
    "individual_runs",
    "learning_curves",
    "sensitivity",
    "stepsize_grid",
    "violins",
]
