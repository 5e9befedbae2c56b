"""Where batches run: what the runner asks of a pool, and the pool of this machine."""

import queue
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial

from biconjugate.experiments.batches import Batch, Cancelled, Crash, Timed
from biconjugate.experiments.child import Child, pack
from biconjugate.foundation.trials import Trial

_SECONDS_TO_STOP = 0.4


class Pool(ABC):
    def __init__(self) -> None:
        self.finished: queue.SimpleQueue[tuple[Batch, Timed | Crash | BaseException]]
        self.finished = queue.SimpleQueue()

    @abstractmethod
    def prepare(self, trials: Sequence[Trial]) -> None:
        """Do, before any run, what can be done once for trials like these."""

    @abstractmethod
    def workers(self) -> int:
        """Return how many batches can run at once just now."""

    @abstractmethod
    def submit(self, batch: Batch) -> None:
        """Start a batch, whose result will arrive in `finished`."""

    @abstractmethod
    def steps_under_way(self) -> int:
        """Return the steps taken so far in unfinished batches."""

    @abstractmethod
    def close(self) -> None:
        """Abandon unfinished batches, promptly."""


class LocalPool(Pool):
    """A thread for each worker. It runs compiled trials itself, and others in a process."""

    def __init__(self, workers: int) -> None:
        super().__init__()
        self._waiting: queue.SimpleQueue[Batch | None] = queue.SimpleQueue()
        self._closed = False
        self._steps = [0] * workers
        self._children: dict[int, Child] = {}
        # Daemons, so that a thread caught in a long compilation cannot hold up Ctrl-C.
        self._threads = [
            threading.Thread(target=self._work, args=[index], daemon=True)
            for index in range(workers)
        ]
        for thread in self._threads:
            thread.start()

    def prepare(self, trials: Sequence[Trial]) -> None:
        for trial in trials:
            if not trial.releases_gil:
                pack(Batch(trial, "", [], None))
            trial.prepare()

    def workers(self) -> int:
        return len(self._threads)

    def submit(self, batch: Batch) -> None:
        self._waiting.put(batch)

    def steps_under_way(self) -> int:
        return sum(self._steps)

    def close(self) -> None:
        self._closed = True
        for child in list(self._children.values()):
            child.kill()
        for _ in self._threads:
            self._waiting.put(None)
        deadline = time.monotonic() + _SECONDS_TO_STOP
        for thread in self._threads:
            thread.join(max(0.0, deadline - time.monotonic()))

    def _work(self, index: int) -> None:
        while (batch := self._waiting.get()) and not self._closed:
            result: Timed | Crash | BaseException
            try:
                result = self._run(index, batch)
            except BaseException as error:
                result = error
            self._steps[index] = 0
            self.finished.put((batch, result))
        if index in self._children:
            self._children.pop(index).close()

    def _run(self, index: int, batch: Batch) -> Timed | Crash:
        advance = partial(self._advance, index)
        if batch.trial.releases_gil:
            return batch.run(advance)
        if index not in self._children:
            self._children[index] = Child()
        result = self._children[index].run(batch, advance)
        if isinstance(result, Crash):
            self._children.pop(index).close()
        return result

    def _advance(self, index: int, steps: int) -> None:
        if self._closed:
            raise Cancelled
        self._steps[index] += steps
