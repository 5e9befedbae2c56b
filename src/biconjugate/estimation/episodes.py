"""Rows put in order within episodes, and the weight that each has in the fit."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from biconjugate.estimation.reading.log import Log


@dataclass(frozen=True)
class Episodes:
    """Arrays go episode by episode and step by step, whatever the order of the log."""

    order: np.ndarray  # The log's index of each row.
    episode: np.ndarray  # Counted from 0.
    position: np.ndarray  # Within the episode, from 0.
    ended: np.ndarray
    cut_off: np.ndarray  # The last row of an episode that did not terminate.

    @classmethod
    def of(cls, log: Log) -> Episodes:
        labels: pl.Series = log.columns["episode"]
        # By length first, so that whole numbers come in their own order.
        key = pl.struct(length=pl.col("label").str.len_bytes(), label=pl.col("label"))
        names = labels.unique().to_frame("label").sort(key).to_series()
        episode = labels.cast(pl.Enum(names)).to_physical().to_numpy().astype(np.int64)
        steps = log.columns.get("step")
        order = np.lexsort((episode,) if steps is None else (steps, episode))
        episode = episode[order]
        goes_on = np.append(episode[1:] == episode[:-1], False)
        starts = np.append(0, np.flatnonzero(~goes_on)[:-1] + 1)
        if steps is not None:
            _check_steps(log, order, goes_on)
        for part, stops in (("terminated", log.terminated), ("truncated", log.truncated)):
            for index in np.flatnonzero(stops[order] & goes_on):
                stop, after = order[index : index + 2]
                raise log.fault(
                    after,
                    "episode",
                    f"episode {labels[int(after)]!r} goes on after its end in row "
                    f"{log.rows[stop]}, where {getattr(log.layout, part)!r} is true.",
                )
        ended = log.terminated[order]
        position = np.arange(len(order)) - starts[episode]
        return cls(order, episode, position, ended, ~goes_on & ~ended)

    @property
    def count(self) -> int:
        return int(self.episode[-1]) + 1

    def weights_without_final_states(self) -> np.ndarray:
        """Return weights under which the rows that have a known outcome are a fair sample.

        A cut-off row has no next state, so it cannot be fitted. An ending needs none, so leaving
        out only the former would make endings look too likely. At each step, endings are therefore
        thinned by the same share as the other rows were. At a common time limit none remains.
        """
        going_on = np.bincount(self.position, weights=~self.ended)
        lost = np.bincount(self.position, weights=self.cut_off) / np.maximum(going_on, 1)
        return np.where(self.ended, 1 - lost[self.position], ~self.cut_off)


def _check_steps(log: Log, order: np.ndarray, goes_on: np.ndarray) -> None:
    steps = log.columns["step"][order]
    before = np.flatnonzero(goes_on)
    gaps = steps[before + 1] - steps[before]
    for index in before[gaps == 0]:
        complaint = (
            f"step {steps[index]:.15g} of this episode is also in row {log.rows[order[index]]}."
        )
        raise log.fault(order[index + 1], "step", complaint)
    # Times may be any distance apart. A count of steps must not skip, and it is told from a clock
    # that interleaved episodes share by starting alike in different episodes.
    firsts = steps[np.append(True, ~goes_on[:-1])]
    starts_alike = 2 * np.sum(firsts == firsts.min()) > len(firsts)
    if starts_alike and 2 * np.sum(gaps == 1) >= len(gaps):
        for index in before[gaps > 1]:
            raise log.fault(
                order[index + 1],
                "step",
                f"step {steps[index + 1]:.15g} follows step {steps[index]:.15g}, so a row of this "
                "episode is missing.",
            )
