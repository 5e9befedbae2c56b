"""CSV files, with rows numbered as a spreadsheet shows them."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from io import StringIO
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import polars as pl

from biconjugate.estimation.reading.source import Block, Source, plain
from biconjugate.foundation.errors import InputError

_SEPARATORS = ",;\t|"
_TITLE_LINES = 100  # The header is looked for this far down.
_BLOCK_CHARACTERS = 2**23


class CsvFile(Source):
    """The header and the separator are those that show the most of the `expected` names."""

    counting = ""

    def __init__(self, path: Path, expected: Iterable[str]) -> None:
        self._path, keys = path, set(map(plain, expected))
        with self._open() as file:
            lines = list(islice(file, _TITLE_LINES))
            headers = [
                (len(keys.intersection(map(plain, cells))), sum(map(bool, cells)), -row, separator)
                for separator in _SEPARATORS
                for row, cells in enumerate(_records(lines, separator), start=1)
            ]
        if not "".join(lines).strip():
            raise InputError(f"{path} is empty.")
        *_, row, self.separator = max(headers, key=lambda header: header[:3])
        reader = _records(lines, self.separator)
        *above, header = islice(reader, -row)
        self.names = [name.strip() for name in header]
        self._header_row, self._header_lines = -row, reader.line_num
        for number, cells in enumerate(above, start=1):
            numbers = sum(cell.strip().lstrip("-")[:1].isdigit() for cell in cells)
            if numbers > 1 and sum(map(bool, cells)) >= sum(map(bool, header)):
                raise InputError(f"Row {number} holds data, but the header is row {-row}.")

    def blocks(self, names: Sequence[str]) -> Iterator[Block]:
        done, width = self._header_row, 0
        named = max(index for index, name in enumerate(self.names, start=1) if name)
        with self._open() as file:
            list(islice(file, self._header_lines))
            while text := file.read(_BLOCK_CHARACTERS) + file.readline():
                split = self._split_quoted(text, file, done) if '"' in text else self._split(text)
                cells, counts, filled = split
                rows = done + 1 + np.flatnonzero(filled)
                done += len(counts)
                starts, counts = (np.cumsum(counts) - counts)[filled], counts[filled]
                if not len(rows):
                    continue
                # A row with a cell too many or too few has its values under the wrong names.
                width = width or max(named, int(np.bincount(counts).argmax()))
                ragged = counts != width
                for beyond in range(len(self.names), width if not ragged.any() else 0):
                    ragged |= (cells.gather(starts + beyond).str.strip_chars() != "").to_numpy()
                for index in np.flatnonzero(ragged):
                    expected = width if counts[index] != width else len(self.names)
                    raise InputError(
                        f"Row {rows[index]} should have {expected} cells, but has "
                        f"{counts[index]}. A cell that holds {self.separator!r} needs quotes."
                    )
                firsts = pl.Series(starts, dtype=pl.UInt32)
                yield rows, {name: cells.gather(firsts + self.names.index(name)) for name in names}

    def _split(self, text: str) -> tuple[pl.Series, np.ndarray, np.ndarray]:
        """Return all cells end to end, how many each row has, and whether it has any content."""
        lines = pl.Series([text.removesuffix("\n")]).str.split("\n").explode()
        filled = lines.str.contains(rf"[^\s{self.separator}]")
        rows = lines.str.split(self.separator)
        return rows.explode(), rows.list.len().to_numpy().astype(np.int64), filled.to_numpy()

    def _split_quoted(
        self, text: str, rest: TextIO, done: int
    ) -> tuple[pl.Series, np.ndarray, np.ndarray]:
        lines = StringIO(text).readlines()
        reader = _records(chain(lines, rest), self.separator, strict=True)
        cells: list[str] = []
        counts: list[int] = []
        filled = []
        try:
            while reader.line_num < len(lines):  # A quoted line break may lead on into `rest`.
                row = next(reader)
                cells += row
                counts.append(len(row))
                filled.append(any(map(str.strip, row)))
        except csv.Error as error:
            row_number = done + len(counts) + 1
            raise InputError(f"Row {row_number} has a misplaced quote ({error}).") from None
        return pl.Series(cells, dtype=pl.String), np.array(counts), np.array(filled)

    @contextmanager
    def _open(self) -> Iterator[TextIO]:
        try:
            with self._path.open(encoding="utf-8-sig") as file:
                yield file
        except UnicodeDecodeError:
            raise InputError(f'{self._path} is not UTF-8 text. Save it as "CSV UTF-8".') from None
        except csv.Error as error:
            raise InputError(f"{self._path} is not a CSV file ({error}).") from None


def _records(lines: Iterable[str], separator: str, strict: bool = False) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
