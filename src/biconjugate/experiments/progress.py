"""Progress with the time left: a bar on a terminal or in a notebook, and plain lines in a log."""

import time
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

_FIRST_LINE, _LONGEST_SILENCE = 5.0, 300.0


def describe_seconds(seconds: float) -> str:
    for unit, size in ("days", 86_400), ("h", 3_600), ("min", 60):
        if seconds >= 1.5 * size:
            return f"{seconds / size:,.1f} {unit}"
    return f"{max(seconds, 1):.0f} s"


class SweepProgress:
    """Counts across both stages. Time is judged by steps, since runs differ in length."""

    def __init__(self, shown: bool) -> None:
        self._console = Console(stderr=True, quiet=not shown, markup=False, highlight=False)
        is_live = shown and (self._console.is_interactive or self._console.is_jupyter)
        self._bar = Progress(
            BarColumn(bar_width=24),
            TextColumn("{task.description}"),
            console=self._console,
            disable=not is_live,
            transient=True,
            auto_refresh=False,
            redirect_stdout=False,
        )
        self._task = self._bar.add_task("", total=1.0)
        self._activity = ""
        self._started: float | None = None
        self._next_line, self._next_bar = _FIRST_LINE, 0.0
        self.runs = self._steps = self._all_runs = self._all_steps = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def expect(self, activity: str, runs: int, steps: int) -> None:
        """Start a stage, after which `runs` and `steps` are all that is left to do."""
        self._activity = activity
        self._all_runs, self._all_steps = self.runs + runs, self._steps + steps

    def finish(self, runs: int, steps: int) -> None:
        self.runs += runs
        self._steps += steps

    def show(self, steps_under_way: int) -> None:
        if self._started is None:
            self._started = time.monotonic()
            self._bar.start()
        elapsed = time.monotonic() - self._started
        if elapsed < (self._next_line if self._bar.disable else self._next_bar):
            return
        share = min((self._steps + steps_under_way) / self._all_steps, 1.0)
        text = f"{self._activity}: {share:.0%}, {self.runs:,} of {self._all_runs:,} runs"
        if share:
            text += f", about {describe_seconds(elapsed * (1 - share) / share)} left"
        if self._bar.disable:
            self._console.print(text, soft_wrap=True)
            self._next_line = elapsed + min(max(elapsed / 2, _FIRST_LINE), _LONGEST_SILENCE)
        else:
            self._bar.update(self._task, completed=share, description=text, refresh=True)
            self._next_bar = elapsed + 0.2
