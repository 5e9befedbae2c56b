"""Holding back Ctrl-C and SIGTERM until finished runs are saved."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_PATIENCE = 1.0  # Seconds after which a second signal acts at once.


@contextmanager
def deferred_interrupts() -> Iterator[Callable[[], bool]]:
    """Yield a test for whether to stop. The signal takes its usual effect when the block ends.

    Catching `KeyboardInterrupt` will not do: Polars raises it twice for one Ctrl-C, and the second
    would land in the saving.
    """
    received: list[tuple[int, float]] = []

    def note(number: int, frame: Any) -> None:
        received.append((number, time.monotonic()))
        if received[-1][1] > received[0][1] + _PATIENCE:
            raise KeyboardInterrupt

    usual = {}
    if threading.current_thread() is threading.main_thread():
        for number in signal.SIGINT, signal.SIGTERM:
            if signal.getsignal(number) not in (signal.SIG_IGN, None):
                usual[number] = signal.signal(number, note)
    try:
        yield lambda: bool(received)
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)
    if received:
        signal.raise_signal(received[0][0])
        raise KeyboardInterrupt  # Even if the usual handler returns, the work was cut short.
