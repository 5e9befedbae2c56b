"""A figure's outcome, and the small table that keeps it."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from biconjugate.foundation.errors import InputError
from biconjugate.foundation.files import atomic_path
from biconjugate.stats import Interval
from biconjugate.thesis.claims import INCONCLUSIVE, Claim, Measure

FORMAT_VERSION = 1
_TEXTS = ("scale", "size", "claim", "quantity", "measure", "reading", "verdict")
_NUMBERS = ("estimate", "low", "high", "confidence", "above", "below")
_SCHEMA = {
    **dict.fromkeys(_TEXTS, pl.String),
    **dict.fromkeys(_NUMBERS, pl.Float64),
    **dict.fromkeys(("mostly", "shortened"), pl.Boolean),
    "format_version": pl.Int64,
}


@dataclass(frozen=True)
class Finding:
    scale: str
    size: str  # What was really run.
    shortened: bool
    claims: list[Claim]

    def verdict(self, claim: Claim) -> str:
        """Short runs can show a clear difference, but not the one that the thesis speaks of."""
        return INCONCLUSIVE if self.shortened else claim.verdict

    def save(self, path: Path) -> None:
        rows = [
            vars(self)
            | vars(claim)
            | vars(measure)
            | vars(measure.value)
            | {"claim": claim.statement, "measure": measure.name, "reading": measure.reading}
            | {"verdict": self.verdict(claim), "format_version": FORMAT_VERSION}
            for claim in self.claims
            for measure in claim.measures
        ]
        table = pl.DataFrame({name: [row[name] for row in rows] for name in _SCHEMA}, _SCHEMA)
        with atomic_path(path) as temporary:
            table.write_csv(temporary)

    @classmethod
    def load(cls, path: Path) -> Finding:
        try:
            table = pl.read_csv(path.read_bytes(), schema_overrides=_SCHEMA).select(*_SCHEMA)
        except pl.exceptions.PolarsError:
            table = pl.DataFrame(schema=_SCHEMA)
        if (
            set(table["format_version"]) != {FORMAT_VERSION}
            or table.null_count().sum_horizontal()[0]
        ):
            raise InputError(
                f"{path} is not a table of findings in format {FORMAT_VERSION}. Delete it, and "
                "reproduce its figure again."
            )
        claims = []
        for part in table.partition_by("claim"):
            measures = [
                Measure(name, Interval(*numbers[:4]), *numbers[4:])
                for name, *numbers in part.select("measure", *_NUMBERS).iter_rows()
            ]
            first = part.row(0, named=True)
            claims.append(Claim(first["claim"], first["quantity"], measures, first["mostly"]))
        return cls(first["scale"], first["size"], first["shortened"], claims)
