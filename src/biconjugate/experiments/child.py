"""A worker process, for trials whose environment is Python code and so holds the GIL.

`multiprocessing` would import the user's script again, and its pools neither say which task killed
a worker nor end with a killed parent. A child here is one pipe each way, and lives while they do.
"""

import os
import pickle
import queue
import subprocess
import sys
import threading
import traceback
from contextlib import suppress
from typing import IO, Any

import cloudpickle

from biconjugate.experiments.batches import Advance, Batch, Crash, Timed
from biconjugate.foundation.errors import BiconjugateError, InputError

# Ctrl-C reaches every process in a terminal, and is the parent's to handle.
_START = (
    "import signal, sys; signal.signal(signal.SIGINT, signal.SIG_IGN); sys.path[:] = sys.argv[1:];"
    "from biconjugate.experiments.child import serve; serve()"
)
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def pack(batch: Batch) -> bytes:
    try:
        return cloudpickle.dumps(batch)
    except (TypeError, pickle.PicklingError) as error:
        raise InputError(
            f"{batch.trial.environment} cannot be sent to a worker process ({error}). Pass a "
            "function that makes the environment instead."
        ) from None


class Child:
    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-c", _START, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=_ONE_THREAD | os.environ,
        )

    def run(self, batch: Batch, advance: Advance) -> Timed | Crash:
        requests, replies = self._process.stdin, self._process.stdout
        assert requests and replies
        try:
            _send(requests, pack(batch))
            while isinstance(reply := pickle.load(replies), int):
                advance(reply)
        except EOFError, BrokenPipeError, pickle.UnpicklingError:
            return Crash(f"The worker process died with exit code {self._process.wait()}.")
        if isinstance(reply, Exception):
            raise reply
        return reply

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        self.kill()
        with suppress(BrokenPipeError), self._process:  # Leaving closes the pipes and waits.
            pass


def serve() -> None:
    """Run the batches that arrive on standard input."""
    # The pipes move aside, so that an environment may print.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    batches: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def listen() -> None:
        try:
            while True:
                batches.put(pickle.load(requests))
        finally:
            os._exit(0)  # The parent has gone, perhaps in the middle of a run.

    threading.Thread(target=listen, daemon=True).start()
    while True:
        reply: Timed | Exception
        try:
            reply = pickle.loads(batches.get()).run(lambda steps: _send(replies, int(steps)))
        except BiconjugateError as error:
            reply = error
        except OSError as error:
            reply = BiconjugateError(f"In a worker process: {error}")
        except Exception:
            reply = RuntimeError(f"In a worker process:\n{traceback.format_exc()}")
        _send(replies, reply)


def _send(pipe: IO[bytes], message: Any) -> None:
    pickle.dump(message, pipe)
    pipe.flush()
