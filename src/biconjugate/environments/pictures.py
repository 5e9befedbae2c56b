"""Pictures of the compiled tasks, for recordings."""

from functools import cache
from typing import Any

import numpy as np


def draw_as_gymnasium(identifier: str, state: np.ndarray) -> np.ndarray:
    """Borrow the drawing of a Gymnasium environment whose state is laid out like ours."""
    painter = _painter(identifier)
    painter.state = state.copy()
    return painter.render()


@cache
def _painter(identifier: str) -> Any:
    import gymnasium

    return gymnasium.make(identifier, render_mode="rgb_array").unwrapped


def draw_cliff(rows: int, columns: int, state: np.ndarray) -> np.ndarray:
    """One pixel a cell: the cliff is dark, the goal green and the agent blue."""
    picture = np.full((rows, columns, 3), 235, np.uint8)
    picture[0, 1:-1], picture[0, -1] = (60, 60, 60), (0, 158, 115)
    picture[int(state[1]), int(state[0])] = (0, 114, 178)
    return picture[::-1]
