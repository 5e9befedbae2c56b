"""Finding the ReLU units that are off for a whole batch.

In a trained value network that is often more than half of them. Their terms in a product are exact
zeros, so leaving them out changes no result.
"""

from typing import NamedTuple

import numpy as np

from biconjugate.foundation.compilation import inline
from biconjugate.foundation.program import Program
from biconjugate.networks.arrays import LANES
from biconjugate.networks.simd import load, nonzero_lanes, zero_block


class Live(NamedTuple):
    order: np.ndarray  # Every column of a matrix: first those that are not all zero.
    size: np.ndarray  # How many those are.


def add_liveness(program: Program, matrix: np.ndarray) -> Live:
    live = Live(np.zeros(matrix.shape[1], np.uint32), np.zeros(1, np.int64))
    program.add(_find_live, live, matrix)
    return live


@inline
def _find_live(live: Live, matrix: np.ndarray) -> None:
    height, width = matrix.shape
    front, back = 0, width
    for column in range(0, width, LANES):
        a = b = c = d = zero_block(1, 1)
        for row in range(0, height - 3, 4):
            a = a | load(matrix, row, column, 1, 1)
            b = b | load(matrix, row + 1, column, 1, 1)
            c = c | load(matrix, row + 2, column, 1, 1)
            d = d | load(matrix, row + 3, column, 1, 1)
        for row in range(height - height % 4, height):
            a = a | load(matrix, row, column, 1, 1)
        lanes = nonzero_lanes((a | b) | (c | d))
        for lane in range(LANES):  # Without branches, which would be mispredicted.
            is_live = (lanes >> lane) & 1
            live.order[np.uint64(front)] = live.order[np.uint64(back - 1)] = column + lane
            front, back = front + is_live, back - 1 + is_live
    live.size[0] = front
