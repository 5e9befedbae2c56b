"""Running batches on Dask distributed. Trials and results travel over its connections."""

import logging
import pickle
import time
from collections.abc import Sequence
from concurrent.futures import CancelledError
from dataclasses import replace
from functools import partial
from typing import Any

from biconjugate import __version__
from biconjugate.experiments.batches import Batch, Cancelled, Crash, Timed
from biconjugate.experiments.child import pack
from biconjugate.experiments.pools import Pool
from biconjugate.foundation.errors import BiconjugateError, InputError, import_extra
from biconjugate.foundation.trials import Trial

_SECONDS_TO_CONNECT = 15
_SECONDS_BETWEEN_COUNTS = 2.0


class DaskPool(Pool):
    """Dask itself gives a lost worker's batches to another."""

    def __init__(self, scheduler: Any) -> None:
        """Take a scheduler's address, a cluster, or a client, which is then left open."""
        super().__init__()
        self._dask = import_extra("distributed", "dask")
        self._owns_client = not isinstance(scheduler, self._dask.Client)
        self._client = self._connect(scheduler) if self._owns_client else scheduler
        self._futures: set[Any] = set()
        self._workers, self._counted_at = -1, -_SECONDS_BETWEEN_COUNTS

    def _connect(self, scheduler: Any) -> Any:
        try:
            return self._dask.Client(scheduler, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            raise InputError(f"No Dask scheduler answers at {scheduler}: {error}") from None

    def prepare(self, trials: Sequence[Trial]) -> None:
        for trial in trials:  # Workers compile for their own processors.
            pack(Batch(trial, "", [], None))

    def workers(self) -> int:
        if time.monotonic() > self._counted_at + _SECONDS_BETWEEN_COUNTS:
            try:
                workers = sum(self._client.nthreads().values())
            except (OSError, RuntimeError, AttributeError) as error:
                raise _lost_scheduler() from error
            if workers == 0 and self._workers != 0:
                logging.getLogger("biconjugate").warning("Waiting for Dask workers.")
            self._workers, self._counted_at = workers, time.monotonic()
        return max(self._workers, 1)

    def submit(self, batch: Batch) -> None:
        if self._client.status != "running":
            raise _lost_scheduler()
        future = self._client.submit(run_batch, pack(batch), __version__, pure=False)
        self._futures.add(future)
        future.add_done_callback(partial(self._collect, batch))

    def steps_under_way(self) -> int:
        return 0

    def close(self) -> None:
        futures, self._futures = list(self._futures), set()
        if self._owns_client:
            # Dask would log tracebacks of its attempts to reach a lost scheduler.
            with self._dask.utils.silence_logging_cmgr(logging.CRITICAL):
                self._client.close()
        elif self._client.status == "running":
            self._client.cancel(futures)

    def _collect(self, batch: Batch, future: Any) -> None:
        result: Timed | Crash | BaseException
        try:
            result = future.result()
        except self._dask.KilledWorker:
            result = Crash("Every Dask worker that tried this run died.")
        except CancelledError:
            result = _lost_scheduler()
        except ImportError as error:
            result = BiconjugateError(f"A Dask worker lacks a package that this run needs: {error}")
        except Exception as error:
            result = error
        self._futures.discard(future)
        self.finished.put((batch, result))


def _lost_scheduler() -> BiconjugateError:
    return BiconjugateError(
        "The Dask scheduler has gone. Finished runs are saved; repeat the command to go on."
    )


def run_batch(packed: bytes, version: str) -> Timed | None:
    """Run on a worker."""
    from distributed import get_worker

    if version != __version__:
        raise InputError(f"A Dask worker has biconjugate {__version__}, but this is {version}.")
    worker = get_worker()
    task = worker.state.tasks[worker.get_current_task()]

    def advance(steps: int) -> None:
        if task.state == "cancelled":  # Dask cannot stop a running task; it has to notice.
            raise Cancelled

    batch = pickle.loads(packed)
    if not batch.folder.is_dir():  # Checkpoints need a disk that the next worker will see too.
        batch = replace(batch, folder=None)
    try:
        return batch.run(advance)
    except Cancelled:
        return None
