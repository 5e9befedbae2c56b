"""A user's own rule, environment or problem, named as `path/to/file.py:name`."""

import ast
import hashlib
import sys
from dataclasses import dataclass
from functools import cache
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import Any

from biconjugate.foundation.errors import InputError, unknown_name


def is_reference(name: object) -> bool:
    return isinstance(name, str) and ".py:" in name


@dataclass(frozen=True)
class UserCode:
    """The text of a user's file and of the neighbours that it imports.

    Workers run this text, not the file: they need no shared disk, and an edit during a sweep cannot
    attach new code to old results.
    """

    path: str
    attribute: str
    sources: tuple[tuple[str, str], ...]  # (module name, text), each after those that it imports.

    @classmethod
    def read(cls, reference: str) -> UserCode:
        path, attribute = reference.rsplit(":", 1)
        if not Path(path).is_file():
            raise InputError(f"There is no file {path}, which {reference!r} names.")
        return cls(path, attribute, tuple(sources_of(Path(path)).items()))

    @property
    def name(self) -> str:
        """The reference without its folder, which differs from machine to machine."""
        return f"{Path(self.path).name}:{self.attribute}"

    @property
    def digest(self) -> str:
        return hashlib.sha256(repr(self.sources).encode()).hexdigest()[:16]

    def load(self) -> Any:
        module = _execute(self.path, self.sources)
        if not hasattr(module, self.attribute):
            public = [name for name in vars(module) if not name.startswith("_")]
            raise unknown_name(f"name in {self.path}", self.attribute, public)
        return getattr(module, self.attribute)


def sources_of(path: Path, visiting: frozenset[Path] = frozenset()) -> dict[str, str]:
    """Return the text of a file, after that of the files in its folder that it imports."""
    text = decode_source(path.read_bytes())
    try:
        nodes = list(ast.walk(ast.parse(text, str(path))))
    except SyntaxError as error:
        raise InputError(f"{path}, line {error.lineno}: {error.msg}.") from None
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.module]
    sources: dict[str, str] = {}
    for name in names:
        neighbour = path.with_name(f"{name}.py")
        if neighbour.is_file() and neighbour not in visiting | {path}:
            sources |= sources_of(neighbour, visiting | {path})
    return sources | {path.stem: text}


@cache
def _execute(path: str, sources: tuple[tuple[str, str], ...]) -> ModuleType:
    before = {name: sys.modules.get(name) for name, _ in sources}
    try:
        for name, text in sources:
            module = sys.modules[name] = ModuleType(name)
            module.__file__ = str(Path(path).with_name(f"{name}.py"))
            exec(compile(text, module.__file__, "exec"), vars(module))
    except Exception as error:
        raise InputError(f"{path} raised {type(error).__name__}: {error}") from error
    finally:
        for name, previous in before.items():
            if previous is not None:
                sys.modules[name] = previous
    return module
