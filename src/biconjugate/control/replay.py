"""The replay ring. Each observation is stored once: a transition ends at the next slot.

A cut-off episode's last observation takes a slot that is never drawn, so that we can bootstrap from
it. After a termination nothing is needed, and the next episode starts in that slot.
"""

from typing import Any, NamedTuple

import numpy as np

from biconjugate.control.perception import Bounds, Records, write_record
from biconjugate.environments.port import ACTION, EXPLORATORY, REWARD, TERMINATED, Port
from biconjugate.foundation.compilation import inline
from biconjugate.foundation.streams import below
from biconjugate.networks.arrays import zeros

HEAD, FILLED, TRANSITIONS = range(3)  # Entries of `cursor`. HEAD holds the current observation.
USABLE, TERMINAL, DRAWN, NOT_GREEDY = 1, 2, 4, 8  # Bits of `flags`.


class Replay(NamedTuple):
    records: Records
    actions: np.ndarray
    rewards: np.ndarray
    flags: np.ndarray
    cursor: np.ndarray

    @classmethod
    def around(cls, records: Records) -> Replay:
        slots = len(records.numbers)
        per_slot = (np.zeros(slots, kind) for kind in (np.uint16, np.float32, np.uint8))
        return cls(records, *per_slot, np.zeros(3, np.int64))  # type: ignore[call-arg]

    @property
    def head(self) -> np.ndarray:
        """A live view of the current slot, as the one-row index that readers of records take."""
        return self.cursor[HEAD : HEAD + 1].view(np.uint64)

    def forget(self) -> None:
        self.flags[: self.cursor[FILLED]] = 0
        if self.records.any_forbidden[0]:
            self.records.forbidden[: self.cursor[FILLED]] = self.records.any_forbidden[0] = 0
        self.cursor.fill(0)

    def state(self) -> dict[str, np.ndarray]:
        """Return the cursor and the slots in use; set the cursor first when loading."""
        *recorded, any_forbidden = self.records
        names = (*self.records._fields[:-1], *self._fields[1:-1])
        arrays = zip(names, (*recorded, *self[1:-1]), strict=True)
        used = {f"replay.{name}": array[: self.cursor[FILLED]] for name, array in arrays}
        return used | {"replay.any_forbidden": any_forbidden, "replay.cursor": self.cursor}


class Batch(NamedTuple):
    slots: np.ndarray  # The first observations' slots, then the last ones'.
    actions: np.ndarray
    rewards: np.ndarray
    discounts: np.ndarray
    weights: np.ndarray  # Each transition's share of the update.

    @classmethod
    def allocate(cls, size: int) -> Batch:
        slots, actions = np.zeros(2 * size, np.uint64), np.zeros(size, np.uint32)
        batch = cls(slots, actions, zeros(size), zeros(size), zeros(size))
        batch.weights[:] = 1 / size
        return batch


@inline
def previous_slot(replay: Replay) -> int:
    return (replay.cursor[HEAD] if replay.cursor[HEAD] else len(replay.flags)) - 1


@inline
def _following(replay: Replay, slot: int) -> int:
    return slot + 1 if slot + 1 < len(replay.flags) else 0


@inline
def _advance(replay: Replay) -> None:
    head = replay.cursor[HEAD] = _following(replay, replay.cursor[HEAD])
    if head < replay.cursor[FILLED]:
        replay.cursor[TRANSITIONS] -= replay.flags[head] & USABLE
    else:
        replay.cursor[FILLED] = head + 1
    replay.flags[head] = 0


@inline
def start_episode(replay: Replay, port: Port, bounds: Bounds) -> None:
    if replay.cursor[FILLED] == 0:
        replay.cursor[FILLED] = 1
    elif replay.flags[previous_slot(replay)] & (USABLE | TERMINAL) == USABLE:
        _advance(replay)
    write_record(replay.records, replay.cursor[HEAD], port, bounds)


@inline
def add_transition(replay: Replay, port: Port, bounds: Bounds) -> None:
    head = replay.cursor[HEAD]
    replay.actions[head], replay.rewards[head] = port.choice[ACTION], port.feedback[REWARD]
    replay.flags[head] = USABLE | TERMINAL if port.feedback[TERMINATED] else USABLE
    replay.flags[head] |= NOT_GREEDY if port.choice[EXPLORATORY] else 0
    replay.cursor[TRANSITIONS] += 1
    _advance(replay)
    write_record(replay.records, replay.cursor[HEAD], port, bounds)


@inline
def draw_uniformly(batch: Batch, replay: Replay, stream: np.ndarray) -> None:
    """Draw without replacement, as the thesis does, whenever there are enough transitions."""
    size, filled = len(batch.actions), replay.cursor[FILLED]
    mark = DRAWN if replay.cursor[TRANSITIONS] >= size else 0
    for sample in range(size):
        slot = np.uint64(below(stream, filled))
        while replay.flags[slot] & (USABLE | DRAWN) != USABLE:
            slot = np.uint64(below(stream, filled))
        replay.flags[slot] |= mark
        batch.slots[sample] = slot
    for sample in range(size):
        replay.flags[batch.slots[sample]] &= USABLE | TERMINAL | NOT_GREEDY


@inline
def draw_latest(batch: Batch, replay: Replay) -> None:
    batch.slots[0] = previous_slot(replay)


@inline
def read_transitions(
    batch: Batch, replay: Replay, discount: float, n_step: int, cut: int, reward_factor: np.ndarray
) -> None:
    """Fill in the batch from its first slots.

    A sum of rewards stops where its episode does, and before a later step with the flag `cut`.
    """
    size, factor = len(batch.actions), reward_factor[0]
    for sample in range(size):
        slot: Any = np.int64(batch.slots[sample])
        batch.actions[sample] = replay.actions[batch.slots[sample]]
        rewards, reach = 0.0, 1.0
        for summed in range(n_step):
            flags = replay.flags[np.uint64(slot)]
            if not flags & USABLE or reach == 0 or (summed and flags & cut):
                break
            rewards += reach * replay.rewards[np.uint64(slot)]
            reach = 0.0 if flags & TERMINAL else reach * discount
            slot = _following(replay, slot)
        batch.rewards[sample], batch.discounts[sample] = rewards * factor, reach
        batch.slots[size + sample] = slot


@inline
def review_actions(batch: Batch, replay: Replay, values: np.ndarray) -> None:
    """Note whether each drawn action is greedy by today's [action, sample] `values`.

    Sums of rewards thereby follow a recent policy, with no forward pass for the steps inside them.
    """
    for sample in range(len(batch.actions)):
        taken, is_beaten = values[batch.actions[sample], sample], False
        for action in range(len(values)):
            is_beaten |= values[action, sample] > taken
        slot = batch.slots[sample]
        replay.flags[slot] = replay.flags[slot] & (USABLE | TERMINAL) | NOT_GREEDY * is_beaten
