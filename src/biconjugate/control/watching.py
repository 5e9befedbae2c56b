"""Ways to watch an agent learn: a progress bar and TensorBoard logs."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from biconjugate.control.run import Run
from biconjugate.foundation.errors import import_extra
from biconjugate.foundation.files import PathLike

Watcher = Callable[[], None]

_RECENT_EPISODES = 20
_LINE_SECONDS = 10.0  # Between lines, where there is no terminal to draw a bar in.


@contextmanager
def progress_bar(run: Run, end: int) -> Iterator[Watcher]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    console, start = Console(stderr=True, highlight=False), run.steps
    is_live = console.is_interactive or console.is_jupyter
    columns = (BarColumn(bar_width=20), TextColumn("{task.description}"), TimeRemainingColumn())
    bar = Progress(*columns, console=console, auto_refresh=False, transient=True)
    task, shown_at = bar.add_task("", total=end - start), time.monotonic()

    def describe() -> str:
        recent = run.episodes[-_RECENT_EPISODES:, 1]
        earned = f", recent return {recent.mean():,.4g}" if len(recent) else ""
        return f"{run.steps:,} of {end:,} steps{earned}"

    def show() -> None:
        nonlocal shown_at
        if time.monotonic() - shown_at > (0.1 if is_live else _LINE_SECONDS):
            shown_at = time.monotonic()
            bar.update(task, completed=run.steps - start, description=describe(), refresh=True)
            if not is_live:
                console.print(describe())

    if is_live:
        bar.start()
    try:
        yield show
    finally:
        if is_live:
            bar.stop()
        console.print(describe())


@contextmanager
def tensorboard_log(run: Run, folder: PathLike) -> Iterator[Watcher]:
    """Each call logs the mean of the episodes that have ended since the one before."""
    import_extra("tensorboard", "tensorboard")
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.summary.writer.event_file_writer import EventFileWriter

    # An absolute path, because TensorBoard would take "s3://…" for a request to upload.
    writer = EventFileWriter(str(Path(folder).absolute()), flush_secs=5)
    seen, step, moment = len(run.episodes), run.steps, time.perf_counter()

    def log() -> None:
        nonlocal seen, step, moment
        if run.steps == step:
            return
        episodes, diagnostics = run.episodes, run.learner.diagnostics
        scalars = {"steps_per_second": (run.steps - step) / (time.perf_counter() - moment)}
        if len(episodes) > seen:
            played = episodes[-1, 0] - (episodes[seen - 1, 0] if seen else 0)
            scalars["episode/return"] = episodes[seen:, 1].mean()
            scalars["episode/length"] = played / (len(episodes) - seen)
        if diagnostics is not None:
            scalars |= {f"diagnostics/{name}": x for name, x in diagnostics.take().items()}
        event = Event(wall_time=time.time(), step=run.steps)
        for tag, value in scalars.items():
            event.summary.value.add(tag=tag, simple_value=value)
        writer.add_event(event)
        seen, step, moment = len(episodes), run.steps, time.perf_counter()

    try:
        yield log
    finally:
        log()
        writer.close()
