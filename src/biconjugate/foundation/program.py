"""Programs: lists of compiled calls that are put together in Python and run without it.

An operation is an ordinary Numba function of arrays and scalars that returns nothing. A `Program`
binds operations to their arguments once. Each operation is compiled and cached on its own, so any
network and any algorithm is a new list of the same machine code, and costs no compilation.
"""

import ctypes
import re
import threading
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import count
from types import FunctionType
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.errors import NumbaError
from numba.extending import intrinsic

from biconjugate.foundation.arguments import Form, pack, type_of, unpack
from biconjugate.foundation.compilation import cached_as, inline, kernel
from biconjugate.foundation.errors import InputError

Operation = Callable[..., None]

_WORD = ir.IntType(64)
_COMPILING = threading.RLock()
_interrupted = threading.local()


class _PythonRaised(Exception):
    """Unwinds compiled code after a call into Python has failed."""


class Program:
    """Calls to run in order. Arrays are bound by address, so change them only in place."""

    def __init__(self) -> None:
        self._calls: list[tuple[int, int]] = []
        self._kept_alive: list[Any] = []
        self._table: np.ndarray | None = None

    def add(self, operation: Operation, *arguments: Any) -> None:
        """Append a call to an `@inline` function.

        Arguments are arrays, ints, floats, None, NamedTuples of these, and other programs, which
        the operation runs with `call`. A Python float arrives as float64 and a `np.float32` as
        itself. Vectors must be contiguous; arrays of more dimensions may be any view.
        """
        words: list[int] = []
        form = pack(tuple([a.table if isinstance(a, Program) else a for a in arguments]), words)
        packed = np.array(words, dtype=np.int64)
        with _COMPILING:
            address, _ = _compile(operation, form)
        self._append(address, packed.ctypes.data, (packed, arguments))

    def add_python(self, function: Callable[[], None]) -> None:
        """Append a call back into Python. What it raises comes out of `run`."""

        # A generator resumes inside its `try`, so a Ctrl-C that arrived during compiled code is
        # caught too. On entering a function it would be raised outside, and ctypes would drop it.
        def guarded() -> Iterator[bool]:
            failed = False
            while True:
                try:
                    while True:
                        yield failed
                        function()
                        failed = False
                except GeneratorExit:
                    return
                except BaseException as error:
                    _interrupted.error, failed = error, True

        next(calls := guarded())
        callback = ctypes.CFUNCTYPE(ctypes.c_int64)(calls.__next__)
        self._kept_alive.append(callback)
        self.add(_call_python, ctypes.cast(callback, ctypes.c_void_p).value)

    def extend(self, other: Program) -> None:
        for address, arguments in other._calls:
            self._append(address, arguments, other)

    @property
    def table(self) -> np.ndarray:
        """One row per call: the address of its code and of its packed arguments."""
        if self._table is None:
            self._table = np.array(self._calls, dtype=np.int64).reshape(-1, 2)
            self._kept_alive.append(self._table)
        return self._table

    def run(self) -> None:
        """Run the calls, without the GIL."""
        try:
            _run(self.table)
        except _PythonRaised:
            raise vars(_interrupted).pop("error") from None

    def _append(self, address: int, arguments: int, owner: Any) -> None:
        self._calls.append((address, arguments))
        self._kept_alive.append(owner)
        self._table = None


@intrinsic
def _invoke(context: Any, address: Any, arguments: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        # Numba's own calling convention, so that exceptions travel up to `Program.run`.
        convention, takes = context.call_conv, (types.int64,)
        entry = convention.get_function_type(types.none, takes).as_pointer()
        function = builder.inttoptr(values[0], entry)
        status, _ = convention.call_function(builder, function, types.none, takes, values[1:])
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)

    return types.void(types.int64, types.int64), generate


@intrinsic
def _invoke_c(context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.call(
            builder.inttoptr(values[0], ir.FunctionType(_WORD, []).as_pointer()), []
        )

    return types.int64(types.int64), generate


@inline
def _call_python(address: int) -> None:
    if _invoke_c(address):
        raise _PythonRaised


@inline
def call(program: np.ndarray) -> None:
    """Run a program that an operation received as an argument."""
    for index in range(program.shape[0]):
        _invoke(program[index, 0], program[index, 1])


@kernel
def _run(program: np.ndarray) -> None:
    call(program)


def _entry(address: int) -> None:
    operation(*arguments_at(address))  # type: ignore[name-defined]  # noqa: F821


@cache
def _compile(operation: Operation, form: Form) -> tuple[int, Any]:
    """Compile `operation` as a function of its packed arguments; return its address and owner."""

    @intrinsic
    def arguments_at(context: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            start = builder.inttoptr(values[0], _WORD.as_pointer())
            words = (builder.load(builder.gep(start, [_WORD(index)])) for index in count())
            return unpack(context, builder, form, words)

        return type_of(form)(types.int64), generate

    # These arrive as globals because Numba does not cache closures over functions.
    names = {"operation": operation, "arguments_at": arguments_at, "__name__": __name__}
    entry = FunctionType(_entry.__code__, names, operation.__name__)
    jit = partial(numba.njit, "void(int64)", error_model="numpy", no_cfunc_wrapper=True)
    if not operation.__module__.startswith("biconjugate."):
        # We cannot see everything that a user's code depends on, so it is compiled afresh.
        try:
            dispatcher = jit()(entry)
        except NumbaError as error:
            raise InputError(f"Numba could not compile your function. {cause_of(error)}") from error
    else:
        identity = f"{operation.__module__} {operation.__qualname__} {form}"
        with cached_as(entry, operation.__module__, identity):
            # Operations allocate nothing, so they need no reference counts.
            dispatcher = jit(cache=True, _nrt=False)(entry)
    (compiled,) = dispatcher.overloads.values()
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name), dispatcher


def cause_of(error: Exception) -> str:
    """Pick the innermost complaint, and its place, from Numba's long report."""
    text = re.sub(r"\x1b\[\d+m", "", str(error))
    complaint = text.rpartition("Failed in nopython mode pipeline")[2].splitlines()[1:2]
    return " ".join(complaint + re.findall(r'File ".*", line \d+', text)[:1]).strip()
