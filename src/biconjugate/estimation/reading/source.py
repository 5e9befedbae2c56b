"""What every kind of log offers: named columns, a block of rows at a time."""

import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np
import polars as pl

from biconjugate.foundation.errors import InputError

Block = tuple[np.ndarray, dict[str, pl.Series]]  # Row numbers, and the cells of each column.

_MOST_LISTED = 30


def plain(name: str) -> str:
    """Return a column's name without the case and spacing that people vary."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold())


class Source(ABC):
    names: list[str]
    counting = " (counting from 0)"
    default_features: Sequence[str] = ()
    separator = ","  # Between cells. It hints at the decimal mark.

    @abstractmethod
    def blocks(self, names: Sequence[str]) -> Iterator[Block]:
        """Yield the columns `names` of every row, in order."""

    def observations(self) -> Iterable[Any] | None:
        """Return each row's observation as the environment gave it, if the log keeps that."""
        return None

    def find(self, *spellings: str) -> str | None:
        """Return the one column that has any of these names."""
        keys = set(map(plain, spellings))
        found = [name for name in self.names if plain(name) in keys]
        if len(found) > 1 and found.count(spellings[0]) != 1:
            raise InputError(f"The columns {found[0]!r} and {found[1]!r} clash. Rename one.")
        return spellings[0] if spellings[0] in found else next(iter(found), None)

    def require(self, *spellings: str, advice: str = "") -> str:
        if (found := self.find(*spellings)) is not None:
            return found
        named = [name for name in self.names if name]
        nearest = get_close_matches(spellings[0], named, n=1)
        suggestion = f" Did you mean {nearest[0]!r}?" if nearest else ""
        listed = ", ".join(map(repr, named[:_MOST_LISTED])) + ", ..." * (len(named) > _MOST_LISTED)
        raise InputError(
            f"There is no column {spellings[0]!r}.{suggestion} The columns are {listed}.{advice}"
        )

    def fault(self, row: int, column: str, complaint: str) -> InputError:
        return InputError(f"Row {row}{self.counting}, column {column!r}: {complaint}")
