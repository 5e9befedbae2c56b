"""`ValueModel`: a fitted value function that takes rows as a log has them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import scipy

from biconjugate.estimation.encoding import Coded, Encoding
from biconjugate.estimation.reading.cells import Kind, Numerals
from biconjugate.estimation.reading.log import Gatherer
from biconjugate.estimation.reading.tables import open_source
from biconjugate.foundation.errors import InputError
from biconjugate.foundation.files import PathLike, load_arrays, save_arrays

if TYPE_CHECKING:
    from biconjugate.prediction.predictor import Predictor

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Basis:
    """What values are linear in: the encoded features, and then any network's output."""

    encoding: Encoding
    network: Predictor | None = None

    @property
    def size(self) -> int:
        return self.encoding.size + (self.network is not None)

    def vectors(self, coded: Coded, rows: np.ndarray) -> Any:
        vectors = self.encoding.vectors(coded, rows)
        if self.network is None:
            return vectors
        parts = [vectors, self.network.predict(vectors)[:, None]]
        return scipy.sparse.hstack(parts, "csr") if self.encoding.is_sparse else np.hstack(parts)

    def values(self, coded: Coded, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        values, step = np.empty((len(rows), *weights.shape[1:])), self.encoding.block_rows
        for start in range(0, len(rows), step):
            values[start : start + step] = self.vectors(coded, rows[start : start + step]) @ weights
        return values


class ValueModel:
    """The target policy's value as a function of the features."""

    def __init__(
        self, features: list[str], discount: float, basis: Basis, weights: np.ndarray
    ) -> None:
        self.features, self.discount = features, discount
        self._basis, self._weights = basis, weights

    def __repr__(self) -> str:
        return f"<ValueModel of {', '.join(self.features)} with discount {self.discount:g}>"

    def predict(self, rows: Any, *, decimal: str | None = None) -> np.ndarray:
        """Return the value of each row of a file or table that has the features' columns."""
        return self.numbered_values(rows, decimal)[1]

    def numbered_values(self, rows: Any, decimal: str | None) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's number, as messages give it, and its value."""
        numbers, coded = self._read(rows, decimal)
        return numbers, self._basis.values(coded, np.arange(len(numbers)), self._weights)

    def encode(self, rows: Any, *, decimal: str | None = None) -> Any:
        """Return the rows as the feature vectors that `predictor()` takes."""
        numbers, coded = self._read(rows, decimal)
        return self._basis.vectors(coded, np.arange(len(numbers)))

    def predictor(self, algorithm: str = "tdrc", **settings: Any) -> Predictor:
        """Return a linear predictor that starts from these values, to go on learning online."""
        from biconjugate.prediction.predictor import Predictor

        start: dict[str, Any] = {"discount": self.discount, "initial_weights": self._weights}
        return Predictor(algorithm, self._basis.size, **start, **settings)

    def save(self, path: PathLike) -> None:
        """Write one safetensors file. It holds no code."""
        network, arrays = self._basis.network.__getstate__() if self._basis.network else (None, {})
        description = {
            "features": self.features,
            "discount": self.discount,
            "encoding": self._basis.encoding.describe(),
            "network": network,
        }
        arrays = {**arrays, "weights": self._weights}
        save_arrays(path, "value model", FORMAT_VERSION, description, arrays)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        saved, arrays = load_arrays(path, "value model", FORMAT_VERSION)
        network = None
        if saved["network"]:
            from biconjugate.prediction.predictor import Predictor

            network = Predictor.__new__(Predictor)
            network.__setstate__((saved["network"], arrays))
        basis = Basis(Encoding(**saved["encoding"]), network)
        return cls(saved["features"], saved["discount"], basis, arrays["weights"])

    def _read(self, rows: Any, decimal: str | None) -> tuple[np.ndarray, Coded]:
        source, encoding = open_source(rows, self.features), self._basis.encoding
        numerals, names = Numerals(source, decimal), list(map(source.require, self.features))
        text = {*encoding.categories, *(name.rpartition("[")[0] for name in encoding.categories)}
        kinds: dict[str, Kind] = {n: "labels" if n in text else "numbers" for n in self.features}
        gatherer, numbered = Gatherer(kinds, numerals), []
        for numbers, block in source.blocks(names):
            if len(numbers):
                numbered.append(numbers)
                gatherer.add(dict(zip(self.features, map(block.get, names), strict=True)), numbers)  # type: ignore[arg-type]
        if not numbered:
            raise InputError("There are no rows to value.")
        numerals.check()
        numbers, states = np.concatenate(numbered), gatherer.finish()
        for name in states.keys() ^ {*encoding.numbers, *encoding.categories}:
            raise InputError(f"The rows and the model differ in whether they have {name!r}.")
        coded = encoding.code(states)
        for name, indices in zip(encoding.categories, coded.categories, strict=True):
            for index in np.flatnonzero(indices < 0):
                complaint = f"{states[name][int(index)]!r} was not in the log that the model fits."
                raise source.fault(numbers[index], name, complaint)
        return numbers, coded
