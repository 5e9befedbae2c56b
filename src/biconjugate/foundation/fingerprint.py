"""Digests of objects made in Python, so that an edit never reuses old results."""

import dis
import hashlib
import io
import site
import sys
import sysconfig
from annotationlib import ForwardRef
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from biconjugate.foundation.errors import InputError
from biconjugate.foundation.user_code import sources_of

GLOBALS, ATTRIBUTES = ("LOAD_GLOBAL", "LOAD_NAME"), ("LOAD_ATTR",)

_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), str(Path(__file__).parents[1]))
_BOOKKEEPING = {"_abc_impl", "__slotnames__", "__firstlineno__", "__dict__", "__weakref__"}
# Annotations are lazy: these hold the class's raw namespace, or appear when first read.
_BOOKKEEPING |= {"__classdictcell__", "__annotate_func__", "__annotations_cache__"}


def digest_of(thing: Any) -> str:
    """Return a digest that follows an object's data and the user's code behind it.

    Installed libraries count by name only. The pickle is hashed and never loaded.
    """
    stream = io.BytesIO()
    try:
        _Recorder(stream).dump(thing)
    except Exception as error:
        raise InputError(
            f"{thing!r} holds something that cannot be copied ({error}). Give a function that "
            "makes it, or name it as file.py:name."
        ) from error
    return hashlib.sha256(stream.getvalue()).hexdigest()[:16]


class _Recorder(cloudpickle.Pickler):
    """Writes code as its definition, without the file names and tokens of one process."""

    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self._seen: set[int] = set()

    def persistent_id(self, part: Any) -> Any:
        if isinstance(part, CodeType):
            return part.co_code, part.co_consts, part.co_names
        if type(part) in (set, frozenset):  # Their order differs from process to process.
            return tuple(sorted(part, key=repr))
        if type(part).__name__ in ("CPUDispatcher", "_lru_cache_wrapper"):
            return (part.__wrapped__,)
        if isinstance(part, ForwardRef):  # It holds its whole namespace.
            return part.__forward_arg__
        if not isinstance(part, type | FunctionType | ModuleType):
            return None
        if id(part) in self._seen:
            return part.__name__
        self._seen.add(id(part))
        return part.__name__, _definition(part)


def is_users(part: Any) -> bool:
    """Whether a module, class or function is the user's own, and not an installed library's."""
    home = part.__name__ if isinstance(part, ModuleType) else part.__module__
    if home not in sys.modules:  # Made by `exec`, or by a loader that keeps no record.
        return True
    file = getattr(sys.modules[home], "__file__", None)
    return home == "__main__" or not (file is None or file.startswith(_INSTALLED))


def names_in(code: CodeType, *operations: str) -> list[str]:
    """Return the names that some kinds of instruction use, here and in inner functions."""
    names = [step.argval for step in dis.get_instructions(code) if step.opname in operations]
    inner = [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return [*names, *(name for nested in inner for name in names_in(nested, *operations))]


def _definition(part: Any) -> Any:
    if isinstance(part, ModuleType):
        return None  # What is used of it is recorded with the function that uses it.
    # A name does not identify a closure or a lambda, even in a library.
    if not is_users(part) and "<" not in part.__qualname__:
        return part.__module__
    if isinstance(part, type):
        return part.__bases__, {k: v for k, v in vars(part).items() if k not in _BOOKKEEPING}
    used = [part.__globals__.get(name) for name in names_in(part.__code__, *GLOBALS)]
    used += [cell.cell_contents for cell in part.__closure__ or ()]
    # Memory is read and not the disk, since a file may have been edited after it was imported.
    modules: list[ModuleType] = []
    for value in used:
        if isinstance(value, ModuleType) and is_users(value) and value not in modules:
            modules.append(value)
            used += [vars(value).get(name) for name in names_in(part.__code__, *ATTRIBUTES)]
    return part.__code__, part.__defaults__, part.__kwdefaults__, used, _late_imports(part)


def _late_imports(function: FunctionType) -> list[dict[str, str]]:
    """Return the text of the neighbouring files that a function imports when it runs."""
    code = function.__code__
    paths = [Path(code.co_filename).parent / f"{name}.py" for name in names_in(code, "IMPORT_NAME")]
    return [sources_of(path) for path in paths if path.is_file()]
