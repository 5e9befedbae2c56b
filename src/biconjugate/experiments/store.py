"""The results folder: immutable Parquet files, each named after a digest of its bytes.

Nothing is edited or locked, so any number of commands can share a folder, on any file system.
`runs` files hold results; `study` files say what was planned, and under which labels.
"""

import hashlib
import io
import logging
import re
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from biconjugate import __version__
from biconjugate.foundation.errors import BiconjugateError, InputError
from biconjugate.foundation.files import PathLike, atomic_path

FORMAT_VERSION = 1
CURVE_PREFIX = "curve."
RUN_KEY = ["config_id", "seed"]

CONFIG_SCHEMA: dict[str, Any] = {
    "config_id": pl.String,
    "algorithm": pl.String,
    "environment": pl.String,
    "steps": pl.Int64,
    "settings": pl.String,  # JSON
    "code_digest": pl.String,
    "measure": pl.String,
    "higher_is_better": pl.Boolean,
}
OUTCOME_SCHEMA: dict[str, Any] = {
    "seed": pl.Int64,
    "status": pl.String,
    "auc": pl.Float64,
    "final": pl.Float64,
    "error": pl.String,
}
STUDY_SCHEMA: dict[str, Any] = {
    "config_id": pl.String,  # Null for an evaluation whose settings are yet to be chosen.
    "label": pl.String,
    "environment": pl.String,
    "steps": pl.Int64,
    "stage": pl.String,
    "seeds": pl.List(pl.Int64),
}

_NAME = re.compile(r"(?:runs|study)-([0-9a-f]{16})")


@dataclass(frozen=True)
class RecordedStudy:
    written_at: int  # Nanoseconds since 1970.
    plan: pl.DataFrame


class Store:
    """What a folder held at the last `refresh`, and what has been added through this object."""

    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder).absolute()
        if self.folder.is_file():
            raise InputError(f"{folder} is a file, but results need a folder.")
        self.studies: list[RecordedStudy] = []  # Oldest first.
        self._seen: set[Path] = set()
        self._configs = [pl.DataFrame(schema=CONFIG_SCHEMA)]
        place = {"file": pl.String, "row": pl.UInt32}
        self._outcomes = [pl.DataFrame(schema={"config_id": pl.String} | OUTCOME_SCHEMA | place)]
        self.refresh()

    def refresh(self) -> None:
        """Read the files that have appeared since, such as those of other commands."""
        for path in sorted(set(self.folder.glob("[!.]*.parquet")) - self._seen):
            self._seen.add(path)
            if _NAME.search(path.name) and not self._read(path):
                logging.getLogger("biconjugate").warning(
                    f"{path} is damaged and was skipped. Repeating the sweep replaces what it "
                    "held, and you can delete it."
                )

    def configs(self) -> pl.DataFrame:
        """Return a row for each configuration that has a run."""
        return pl.concat(self._configs).unique("config_id")

    def outcomes(self) -> pl.DataFrame:
        """Return a row for each run. One stored twice counts as failed only if both did."""
        stored = pl.concat(self._outcomes).sort(pl.col("status") == "failed", "file")
        return stored.unique(RUN_KEY, keep="first")

    def add_runs(self, runs: pl.DataFrame) -> None:
        self._index(self._write("runs", runs, {}), runs)

    def record_study(self, plan: pl.DataFrame) -> None:
        """Make `plan` the folder's newest study."""
        if self.studies and self.studies[-1].plan.equals(plan):
            return
        # The machines of a cluster disagree about the time.
        written_at = max([time.time_ns(), *(study.written_at + 1 for study in self.studies)])
        self._write("study", plan, {"written_at": str(written_at)})
        self.studies.append(RecordedStudy(written_at, plan))

    def prefer_study(self, plan: pl.DataFrame) -> None:
        """Let `plan` count as the newest study in this object, without writing it."""
        self.studies.sort(key=lambda study: study.plan.equals(plan))

    def _read(self, path: Path) -> bool:
        """Take in a file, and return whether it was whole."""
        content = path.read_bytes()
        if _digest(content) not in path.name:
            return False
        metadata = pl.read_parquet_metadata(content)
        if metadata.get("format_version") != str(FORMAT_VERSION):
            raise InputError(
                f"{path} has results format {metadata.get('format_version')}, and this release "
                f"reads format {FORMAT_VERSION}. Upgrade biconjugate."
            )
        if metadata["format"] == "biconjugate study":
            self.studies.append(
                RecordedStudy(int(metadata["written_at"]), pl.read_parquet(content))
            )
            self.studies.sort(key=lambda study: study.written_at)
        else:
            self._index(path, pl.read_parquet(content, columns=[*CONFIG_SCHEMA, *OUTCOME_SCHEMA]))
        return True

    def _index(self, path: Path, runs: pl.DataFrame) -> None:
        self._configs.append(runs.select(*CONFIG_SCHEMA).unique("config_id"))
        row = pl.int_range(pl.len(), dtype=pl.UInt32)
        self._outcomes.append(
            runs.select("config_id", *OUTCOME_SCHEMA, file=pl.lit(str(path)), row=row)
        )

    def _write(self, kind: str, table: pl.DataFrame, metadata: dict[str, str]) -> Path:
        header = {
            "format": f"biconjugate {kind}",
            "format_version": str(FORMAT_VERSION),
            "package_version": __version__,
        }
        buffer = io.BytesIO()
        table.write_parquet(
            buffer, compression_level=1, statistics=False, metadata=header | metadata
        )
        content = buffer.getvalue()
        path = self.folder / f"{kind}-{_digest(content)}.parquet"
        try:
            with atomic_path(path) as temporary:
                temporary.write_bytes(content)
        except OSError as error:
            raise BiconjugateError(
                f"Could not write to {self.folder}: {error.strerror}. What was saved is intact; "
                "put that right and repeat the command."
            ) from error
        self._seen.add(path)
        return path


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
