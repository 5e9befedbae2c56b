"""What each plot does first and last: find its data and axis, fit the scale, and save."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from biconjugate.analysis.comparison import Comparison, compare
from biconjugate.experiments.results import Results
from biconjugate.foundation.errors import InputError, unknown_name
from biconjugate.foundation.files import PathLike, atomic_path

Source = Results | Comparison

SIZE = (5.6, 3.7)
# Text stays text: searchable, and free of the Type 3 fonts that publishers refuse.
FONTS: dict = {"pdf.fonttype": 42, "svg.fonttype": "none", "svg.hashsalt": "biconjugate"}


def find_task(source: Source, environment: str | None) -> Comparison:
    if isinstance(source, Comparison):
        return source
    tasks = {task.title: task for task in compare(source)}
    if environment is None:
        if len(tasks) > 1:
            raise InputError(f"Name the environment to plot: {', '.join(tasks)}.")
        return next(iter(tasks.values()))
    if environment not in tasks:
        raise unknown_name("environment", environment, tasks)
    return tasks[environment]


def axis_or_new(ax: Axes | None) -> Axes:
    return ax or Figure(SIZE, layout="constrained").add_subplot()


def finish(ax: Axes, save: PathLike | None) -> Axes:
    if save is not None:
        figure = ax.get_figure(root=True)
        assert figure is not None
        save_figure(figure, save)
    return ax


def save_figure(figure: Figure, path: PathLike) -> None:
    kind = Path(path).suffix[1:].lower() or "pdf"
    if kind not in (kinds := figure.canvas.get_supported_filetypes()):
        raise unknown_name("file type", kind, kinds)
    with rc_context(FONTS), atomic_path(path) as temporary:
        figure.savefig(temporary, format=kind)


class Scale:
    """A range for scores that may be infinite or huge, in which the sound runs stay readable."""

    def __init__(self, groups: Sequence[np.ndarray], is_error: bool) -> None:
        finite = [group[np.isfinite(group)] for group in groups]
        finite = [group for group in finite if group.size] or [np.array([0.0, 1.0])]
        self.floor, self.ceiling = -1e100, 1e100
        if is_error:
            typical = min(float(np.median(np.abs(group, dtype=float))) for group in finite)
            self.ceiling = min(1000 * max(typical, 1), self.ceiling)
            self.floor = -self.ceiling
        shown = self.within(np.concatenate(finite).astype(float))
        low, high = (shown.min(), shown.max()) if shown.size else (0.0, 1.0)
        self.is_log = bool(is_error and low > 0 and high > 30 * low)
        low, high = self.flatten(np.array([low, high]))
        margin = 0.05 * (high - low if high - low > 1e-9 * abs(high) else abs(high) or 1)
        self.flat_limits = (low - margin, high + margin)
        self.limits = tuple(self.restore(np.array(self.flat_limits)))

    def within(self, values: np.ndarray) -> np.ndarray:
        return values[(self.floor <= values) & (values <= self.ceiling)]

    def flatten(self, values: np.ndarray) -> np.ndarray:
        return np.log10(values) if self.is_log else values

    def restore(self, values: np.ndarray) -> np.ndarray:
        return 10.0**values if self.is_log else values

    def clip(self, values: np.ndarray) -> np.ndarray:
        """Move what is off the scale to just beyond its edge."""
        low, high = self.flat_limits
        beyond = self.restore(np.array([low - (high - low) / 50, high + (high - low) / 50]))
        return np.clip(values, *beyond)

    def apply(self, axis: Axis, ticks: int = 6) -> None:
        name = axis.axis_name  # type: ignore[attr-defined]
        if self.is_log:
            axis.axes.set(**{f"{name}scale": "log"})
            few_decades = self.limits[1] < 300 * self.limits[0] and ticks > 4
            axis.set_major_locator(LogLocator(subs=(1, 3) if few_decades else (1,), numticks=ticks))
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
            axis.set_minor_locator(NullLocator())
        else:
            axis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 2.5, 5, 10]))
        axis.axes.set(**{f"{name}lim": self.limits})
