"""Parameters as named parts of one flat array, and their initial values."""

import math
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from biconjugate.foundation.compilation import inline
from biconjugate.foundation.program import Program
from biconjugate.foundation.streams import below, normal, uniform
from biconjugate.networks.arrays import padded, row_stride, zeros

Initialisation = Literal["xavier", "sparse"]

_SPARSITY = 0.9


@dataclass(frozen=True)
class Slot:
    """Where one matrix lies. Its padding starts at zero, gets no gradient, and stays zero."""

    offset: int
    shape: tuple[int, int]
    padded_shape: tuple[int, int]
    stride: int

    @property
    def stop(self) -> int:
        return self.offset + self.padded_shape[0] * self.stride

    def of(self, flat: np.ndarray) -> np.ndarray:
        return flat[0, self.offset : self.stop].reshape(-1, self.stride)[:, : self.padded_shape[1]]

    def unpadded(self, flat: np.ndarray) -> np.ndarray:
        return self.of(flat)[: self.shape[0], : self.shape[1]]


@dataclass
class Layout:
    """The slots of a flat array. Weights, updates, moments and traces share one layout."""

    slots: dict[str, Slot] = field(default_factory=dict)
    size: int = 0

    def add(self, name: str, rows: int, columns: int, *, pad_rows: bool = False) -> Slot:
        padded_shape = (padded(rows) if pad_rows else rows, padded(columns))
        # Only large matrices gain more from staggered rows than the optimizer loses on the gaps.
        is_large = min(rows, columns) > 128 or rows >= 1024
        stride = row_stride(columns) if is_large else padded(columns)
        slot = self.slots[name] = Slot(self.size, (rows, columns), padded_shape, stride)
        self.size = slot.stop
        return slot

    def allocate(self) -> np.ndarray:
        """Return a flat array, shaped as one row so that vector kernels can read it."""
        return zeros(1, self.size)

    def named(self, prefix: str, flat: np.ndarray) -> dict[str, np.ndarray]:
        """Return views without padding, which are the same on every processor."""
        return {f"{prefix}.{name}": slot.unpadded(flat) for name, slot in self.slots.items()}


def add_initialisation(
    program: Program,
    scheme: Initialisation,
    weights: np.ndarray,
    bias: np.ndarray,
    stream: np.ndarray,
    taps: int = 1,
) -> None:
    """Draw `weights` [inputs, outputs] and `bias`. A convolution's filter has several `taps`."""
    inputs, outputs = weights.shape
    if scheme == "xavier":
        limit, dropped, deviation = math.sqrt(6 / (inputs + taps * outputs)), 0, 0.1
    else:
        limit, deviation = math.sqrt(1 / inputs), 0.0
        dropped = min(math.ceil(_SPARSITY * inputs), inputs - 1)
    program.add(_draw, weights, bias, limit, dropped, deviation, stream)


@inline
def _draw(
    weights: np.ndarray,
    bias: np.ndarray,
    limit: float,
    dropped: int,
    deviation: float,
    stream: np.ndarray,
) -> None:
    inputs, outputs = weights.shape
    for unit in range(outputs):
        to_drop = dropped
        for source in range(inputs):
            if to_drop > 0 and below(stream, inputs - source) < to_drop:
                weights[source, unit] = 0
                to_drop -= 1
            else:
                weights[source, unit] = limit * (2 * uniform(stream) - 1)
        bias[0, unit] = deviation * normal(stream)
