"""Atomic writes, and the versioned safetensors files that hold agents and predictors."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from biconjugate import __version__
from biconjugate.foundation.errors import InputError

PathLike = str | os.PathLike[str]


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` once it is wholly on disk."""
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield temporary
        with temporary.open("r+b") as written:
            os.fsync(written.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def save_arrays(
    path: PathLike,
    kind: str,
    version: int,
    description: Mapping[str, Any],
    arrays: Mapping[str, np.ndarray],
) -> None:
    """Write named arrays and their JSON `description` as one file."""
    contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    text = json.dumps(description)
    metadata = {
        "format": f"biconjugate {kind}",
        "format_version": str(version),
        "package_version": __version__,
        "description": text,
        "checksum": _checksum(text, contiguous),
    }
    with atomic_path(path) as temporary:
        temporary.touch()
        mode = temporary.stat().st_mode  # safetensors would ignore the umask.
        try:
            save_file(contiguous, temporary, metadata)
            temporary.chmod(mode)
        except SafetensorError as error:
            raise OSError(f"Could not write {path}: {error}") from None


def load_arrays(
    path: PathLike, kind: str, version: int
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Return the description and arrays of a file that `save_arrays` wrote."""
    if not Path(path).is_file():
        raise InputError(f"There is no file {path}.")
    try:
        with safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != f"biconjugate {kind}":
                raise InputError(f"{path} is not a biconjugate {kind} file.")
            if metadata.get("format_version") != str(version):
                raise InputError(
                    f"{path} has {kind} format {metadata.get('format_version')}, and this release "
                    f"reads format {version}. Upgrade biconjugate."
                )
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise InputError(
            f"{path} is damaged or is not a biconjugate {kind} file ({error})."
        ) from None
    text = metadata.get("description", "")
    if metadata.get("checksum") != _checksum(text, arrays):
        raise InputError(f"{path} is damaged: its contents do not match their checksum.")
    return json.loads(text), arrays


def _checksum(text: str, arrays: Mapping[str, np.ndarray]) -> str:
    digest = hashlib.sha256(text.encode())
    for name in sorted(arrays):
        digest.update(f"{name}{arrays[name].dtype}{arrays[name].shape}".encode())
        digest.update(arrays[name].reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
