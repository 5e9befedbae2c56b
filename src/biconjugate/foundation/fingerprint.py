"""Digests of objects made in Python, so that an edit never reuses old results."""

import hashlib
import io
import site
import sys
import sysconfig
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from biconjugate.foundation.errors import InputError
from biconjugate.foundation.user_code import sources_of

_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), str(Path(__file__).parents[1]))
_BOOKKEEPING = ("_abc_impl", "__slotnames__", "__firstlineno__", "__dict__", "__weakref__")


def digest_of(thing: Any) -> str:
    """Return a digest that follows an object's data and the user's code behind it.

    Installed libraries count by name only. The pickle is hashed and never loaded.
    """
    stream = io.BytesIO()
    try:
        _Recorder(stream).dump(thing)
    except Exception as error:
        raise InputError(
            f"{thing!r} cannot be sent to a worker ({error}). Name it as file.py:name instead."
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
        if type(part).__name__ == "CPUDispatcher":
            return (part.py_func,)
        if not isinstance(part, type | FunctionType | ModuleType):
            return None
        if id(part) in self._seen:
            return part.__name__
        self._seen.add(id(part))
        return part.__name__, _definition(part)


def _definition(part: Any) -> Any:
    home = part.__name__ if isinstance(part, ModuleType) else part.__module__
    file = getattr(sys.modules.get(home), "__file__", None)
    if home != "__main__" and (file is None or file.startswith(_INSTALLED)):
        return home
    if isinstance(part, ModuleType):
        return sources_of(Path(file)) if file and file.endswith(".py") else home
    if isinstance(part, type):
        return part.__bases__, {k: v for k, v in vars(part).items() if k not in _BOOKKEEPING}
    used = [part.__globals__.get(name) for name in _names(part.__code__)]
    cells = [cell.cell_contents for cell in part.__closure__ or ()]
    return part.__code__, part.__defaults__, part.__kwdefaults__, used, cells


def _names(code: CodeType) -> list[str]:
    inner = [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return [*code.co_names, *(name for nested in inner for name in _names(nested))]
