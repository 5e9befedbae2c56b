"""Cells become numbers, flags or labels, or an error that names their row and column."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from biconjugate.estimation.reading.source import Source
from biconjugate.foundation.errors import InputError

Kind = Literal["numbers", "labels", "either"]
Values = np.ndarray | pl.Series  # Numbers, or text.

_LARGEST = 1e100  # Sums of squares must stay finite.
_TRUTH = {"true": 1.0, "false": 0.0}
# Spreadsheets save these words in their user's language.
_FLAGS = dict.fromkeys(["true", "t", "yes", "y", "wahr", "vrai", "verdadero", "vero", "waar"], 1.0)
_FLAGS |= dict.fromkeys(["false", "f", "no", "n", "falsch", "faux", "falso", "onwaar"], 0.0)
_MAYBE_THOUSANDS = r"^\s*[-+]?[1-9]\d{0,2}[.,]\d{3}\s*$"
# Amounts such as "1 234,5", "(3)", "5%" and "2.5 kg" must not pass for the names of categories.
_AMOUNT = r"^[-+(\p{Sc}\s]*\d([\d.,']|\s\d{3})*[-)%\p{Sc}\s]*$|^[-+]?\d+[.,]\d+\s*\p{L}+$"


class Cell(NamedTuple):
    row: int
    column: str
    text: str


class Numerals:
    """Reads numbers with either decimal mark, and checks that a file leaves no doubt about it."""

    def __init__(self, source: Source, decimal: str | None) -> None:
        if decimal not in (None, ".", ","):
            raise InputError(f"decimal = {decimal!r}: must be '.' or ','.")
        self.source, self._decimal = source, decimal
        self._doubtful: dict[str, Cell] = {}  # For each mark, a cell such as 1,234.
        self._certain: dict[str, Cell] = {}  # For each mark, a cell such as 0,5.

    def parse(self, cells: pl.Series, rows: np.ndarray, column: str) -> pl.Series:
        """Return the numbers, with null for any other cell."""
        text = self._without_grouping(cells) if self._decimal else cells
        numbers, marks = text.cast(pl.Float64, strict=False), "."
        if numbers.has_nulls():
            marks = ".,"
            numbers = _with_either_mark(text)
        if numbers.has_nulls():
            text = self._without_grouping(tidy(cells).str.replace("−", "-"))
            numbers = _with_either_mark(text)
        for mark in marks:
            if self._decimal is None and mark not in self._certain:
                self._note(mark, text, numbers.is_not_null(), rows, column)
        return numbers

    def check(self) -> None:
        seen = self._doubtful | self._certain
        advice = "Name the decimal mark with the option decimal."
        if len(seen) == 2:
            odd, usual = sorted(seen.values(), key=lambda cell: cell in self._certain.values())
            raise self.source.fault(
                odd.row,
                odd.column,
                f"{odd.text!r} and {usual.text!r} (row {usual.row}, column {usual.column!r}) use "
                f"different marks, so one may separate thousands. {advice}",
            )
        for mark, cell in seen.items():
            if mark not in self._certain and (mark == "," or self.source.separator == ";"):
                complaint = f"the mark in {cell.text!r} may separate thousands. {advice}"
                raise self.source.fault(cell.row, cell.column, complaint)

    def _note(
        self, mark: str, text: pl.Series, valid: pl.Series, rows: np.ndarray, column: str
    ) -> None:
        marked = text.str.contains(mark, literal=True) & valid
        if marked.any():
            certain = marked & ~text.str.contains(_MAYBE_THOUSANDS)
            found, kept = (certain, self._certain) if certain.any() else (marked, self._doubtful)
            index = found.arg_true()[0]
            kept.setdefault(mark, Cell(rows[index], column, text[index]))

    def _without_grouping(self, text: pl.Series) -> pl.Series:
        if self._decimal is None:
            return text
        group = "[, ']" if self._decimal == "." else "[. ']"
        grouped = text.str.contains(
            rf"^[-+]?[1-9]\d{{0,2}}({group}\d{{3}})+([{self._decimal}]\d*)?$"
        )
        text = text.str.replace_all(group, "").zip_with(grouped, text)
        return text.str.replace(group[1], "?", literal=True)  # The other mark is now an error.


class Column:
    """Gathers one column from blocks of rows. It is text only if no cell looks like a number."""

    def __init__(self, name: str, kind: Kind, numerals: Numerals) -> None:
        self.name, self._kind, self._numerals = name, kind, numerals
        self._numbers: list[np.ndarray] = []
        self._labels: list[pl.Series] = []
        self._first_number: Cell | None = None
        self._first_text: Cell | None = None

    def add(self, cells: pl.Series, rows: np.ndarray) -> None:
        if self._kind == "either" and cells.dtype in (pl.Categorical, pl.Enum):
            self._kind = "labels"
        if self._kind == "labels":
            self._add_labels(cells, rows)
        elif cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
            self._refuse(cells.is_null(), cells, rows, "the cell is empty.")
            self._add_numbers(cells.cast(pl.Float64), cells, rows)
        else:
            self._add_text(self._as_text(cells), rows)

    def finish(self) -> Values:
        if self._labels:
            return pl.concat(self._labels)
        numbers, self._numbers = self._numbers, []
        return numbers[0] if len(numbers) == 1 else np.concatenate(numbers)

    def _add_text(self, cells: pl.Series, rows: np.ndarray) -> None:
        numbers = self._numerals.parse(cells, rows, self.name)
        if numbers.has_nulls():
            cells = tidy(cells)
            self._refuse(cells == "", cells, rows, "the cell is empty.")
            numbers = numbers.fill_null(_meaning(cells, _TRUTH))
        is_text = numbers.is_null()
        if is_text.any():
            self._first_text = self._first_text or self._first(is_text, cells, rows)
            looks_numeric = ~is_text | cells.str.contains(_AMOUNT)
        else:
            looks_numeric = ~is_text
        self._first_number = self._first_number or self._first(looks_numeric, cells, rows)
        if self._first_text is None:
            self._add_numbers(numbers, cells, rows)
        elif self._first_number is None and self._kind == "either":
            self._labels.append(cells)
        else:
            complaint = f"{self._first_text.text[:60]!r} is not a plain number."
            if re.search(r"\d[.,' ]\d{3}[.,]\d", self._first_text.text):
                complaint += " Thousands separators need the option decimal."
            elif self._first_number and self._kind == "either":
                complaint += (
                    f" Row {self._first_number.row} has {self._first_number.text!r}; if the column "
                    "holds categories, list it under the option categorical."
                )
            raise self._numerals.source.fault(self._first_text.row, self.name, complaint)

    def _add_numbers(self, numbers: pl.Series, cells: pl.Series, rows: np.ndarray) -> None:
        values = numbers.to_numpy()
        if not np.abs(values).max() < _LARGEST:
            complaint = f"{{!r}} is not a number between ±{_LARGEST:g}."
            self._refuse(pl.Series(~(np.abs(values) < _LARGEST)), cells, rows, complaint)
        self._numbers.append(values)

    def _add_labels(self, cells: pl.Series, rows: np.ndarray) -> None:
        labels = tidy(self._as_text(cells.fill_nan(None) if cells.dtype.is_float() else cells))
        self._refuse(labels == "", labels, rows, "the cell is empty.")
        if cells.dtype == pl.String:
            rounded = labels.str.contains(r"^\d([.,]\d{1,5})?E\+(1[1-9]|[2-9]\d)$")
            self._refuse(rounded, labels, rows, "{!r} has lost digits in a spreadsheet.")
        self._labels.append(labels.str.replace(r"^(-?\d+)[.,]0+$", "${1}"))  # 3.0 names 3.

    def _as_text(self, cells: pl.Series) -> pl.Series:
        if cells.dtype == pl.String and not cells.has_nulls():
            return cells
        if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary, pl.Duration):
            raise InputError(f"Column {self.name!r} holds {cells.dtype}, not numbers or text.")
        if cells.dtype.is_temporal() and self._kind != "labels":
            raise InputError(f"Column {self.name!r} holds times. Turn them into numbers first.")
        return cells.cast(pl.String).fill_null("")

    def _first(self, where: pl.Series, cells: pl.Series, rows: np.ndarray) -> Cell | None:
        if not where.any():
            return None
        index = where.arg_max() or 0
        return Cell(rows[index], self.name, cells[index])

    def _refuse(self, bad: pl.Series, cells: pl.Series, rows: np.ndarray, complaint: str) -> None:
        if cell := self._first(bad, cells, rows):
            raise self._numerals.source.fault(cell.row, self.name, complaint.format(cell.text))


def flags(cells: pl.Series, rows: np.ndarray, column: str, source: Source) -> np.ndarray:
    """Return a column of true and false, or of 1 and 0."""
    if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
        numbers = cells.cast(pl.Float64)
    elif cells.dtype in (pl.String, pl.Categorical, pl.Enum, pl.Null):
        cells = cells.cast(pl.String)
        distinct = cells.unique()
        words = tidy(distinct)
        meanings = _with_either_mark(words).fill_null(_meaning(words, _FLAGS))
        numbers = cells.replace_strict(distinct, meanings, return_dtype=pl.Float64)
    else:
        raise InputError(f"Column {column!r} holds {cells.dtype}, not true and false.")
    values = numbers.to_numpy()
    for index in np.flatnonzero((values != 0) & (values != 1)):
        cell = cells[int(index)]
        found = "the cell is empty" if cell in (None, "") else f"{cell!r} is neither"
        raise source.fault(rows[index], column, f"must be true or false, but {found}.")
    return values == 1


def spread(name: str, cells: pl.Series) -> Iterator[tuple[str, pl.Series]]:
    """Yield a column, or each entry of a column of vectors as `name[0]`, `name[1]` and so on."""
    if cells.dtype == pl.List:
        if (widths := cells.list.len().drop_nulls().unique()).len() != 1:
            raise InputError(f"The rows of column {name!r} differ in length.")
        cells = cells.list.to_array(widths[0])
    if isinstance(cells.dtype, pl.Array):
        for index in range(cells.dtype.size):
            yield from spread(f"{name}[{index}]", cells.arr.get(index))
    else:
        yield name, cells


def tidy(text: pl.Series) -> pl.Series:
    return text.str.normalize("NFKC").str.strip_chars()


def _with_either_mark(text: pl.Series) -> pl.Series:
    return text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)


def _meaning(words: pl.Series, meanings: dict[str, float]) -> pl.Series:
    return words.str.to_lowercase().replace_strict(meanings, default=None, return_dtype=pl.Float64)
