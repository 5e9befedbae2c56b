"""How this package calls Numba, and how compiled code is cached.

Numba's own cache notices edits only to the file that defines a function. Here the cached name also
holds a digest of every package file that this file imports, so stale code is never found.
"""

import atexit
import hashlib
import logging
import re
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.core import event
from numba.extending import register_jitable

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(r"^from biconjugate([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_CACHE_PREFIX = "biconjugate_"
_CONFIG_LOCK = threading.RLock()


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Let compiled code call `function` at no cost. It stays a plain function for Python."""
    return register_jitable(forceinline=True, error_model="numpy")(function)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile an entry point on first call, cache it on disk, and run it without the GIL.

    Always call a kernel with the same argument types: Numba's index of several signatures is not
    safe against processes that compile at the same time.
    """
    with cached_as(function, function.__module__, function.__name__):
        return numba.njit(cache=True, nogil=True, error_model="numpy")(function)


@contextmanager
def cached_as(function: Callable[..., Any], module: str, identity: str) -> Iterator[None]:
    """Within this block, Numba caches `function` under a name that follows `module`'s sources."""
    target = (numba.config.CPU_NAME, numba.config.CPU_FEATURES, numba.config.BOUNDSCHECK)
    key = repr((identity, _sources_digest(module), numba.__version__, target, _host()))
    digest = hashlib.sha256(key.encode()).hexdigest()[:20]
    function.__qualname__ = f"{_CACHE_PREFIX}{function.__name__}_{digest}"
    with _CONFIG_LOCK:
        chosen = numba.config.CACHE_DIR
        numba.config.CACHE_DIR = chosen or _cache_folder()
        try:
            yield
        finally:
            numba.config.CACHE_DIR = chosen


@cache
def _cache_folder() -> str:
    folder = platformdirs.user_cache_path("biconjugate")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:  # As in a container with no home. Numba refuses to work without a folder.
        folder = Path(tempfile.mkdtemp(prefix=_CACHE_PREFIX))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return str(folder)


@cache
def _host() -> str:
    from llvmlite.binding import get_host_cpu_name
    from numba.core.codegen import get_host_cpu_features

    return f"{get_host_cpu_name()} {get_host_cpu_features()}"


@cache
def _sources_digest(module: str) -> str:
    found: set[Path] = set()
    pending = [Path(str(sys.modules[module].__file__)), Path(__file__).with_name("program.py")]
    while pending:
        path = pending.pop()
        if path not in found:
            found.add(path)
            pending.extend(_read(path)[1])
    return hashlib.sha256("".join(_read(path)[0] for path in sorted(found)).encode()).hexdigest()


@cache
def _read(path: Path) -> tuple[str, list[Path]]:
    """Return a file's text and the package files that it imports."""
    text = path.read_text(encoding="utf-8")
    candidates = []
    for dotted, names in _IMPORT.findall(text):
        base = _PACKAGE.joinpath(*dotted.split("."))
        candidates.append(base.with_suffix(".py"))
        candidates.extend(base / f"{name}.py" for name in re.findall(r"\w+", names))
    return text, [candidate for candidate in candidates if candidate.is_file()]


class _Announcer(event.Listener):
    """Explains the pause when the first cached function has to be compiled."""

    announced = False

    def on_start(self, started: Any) -> None:
        if not self.announced and _CACHE_PREFIX in started.data["qualname"]:
            self.announced = True
            logging.getLogger("biconjugate").warning(
                "Compiling for this processor. This takes some seconds, and happens once."
            )

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:run_pass", _Announcer())
