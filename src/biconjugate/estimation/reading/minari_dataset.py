"""Local Minari datasets, as tables. Nothing is downloaded."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from biconjugate.environments.observations import Encoding, Leaf, leaves_of
from biconjugate.estimation.reading.tables import Table
from biconjugate.foundation.errors import InputError, import_extra

_DATASET_ID = re.compile(r"[\w\-/]+-v\d+")


class MinariLog(Table):
    """Has the usual columns, `action`, each part of the observation, and each number in `infos`."""

    def __init__(self, log: Any) -> None:
        try:
            dataset = log if hasattr(log, "iterate_episodes") else _load(log)
            self._episodes = episodes = list(dataset.iterate_episodes())
        except InputError, FileNotFoundError:
            raise
        except (OSError, ValueError, LookupError) as error:
            raise InputError(f"The Minari dataset {log} cannot be read ({error}).") from None
        if not episodes:
            raise InputError("The Minari dataset has no episodes.")
        self._encoding = Encoding(list(leaves_of(dataset.observation_space)))
        lengths = [len(episode.rewards) for episode in episodes]
        columns: dict[str, Any] = {
            key: np.concatenate([_info(episode, key) for episode in episodes])
            for key in episodes[0].infos or {}
        }
        columns |= {
            "episode": np.repeat([episode.id for episode in episodes], lengths),
            "step": np.concatenate([np.arange(length) for length in lengths]),
            "reward": np.concatenate([episode.rewards for episode in episodes]),
            "terminated": np.concatenate([episode.terminations for episode in episodes]),
        }
        if isinstance(episodes[0].actions, np.ndarray):
            columns["action"] = np.concatenate([episode.actions for episode in episodes])
        self.default_features = []
        for leaf in self._encoding.leaves:
            name = "_".join(["observation", *map(str, leaf.path)])
            self.default_features.append(name)
            for prefix, rows in (("", slice(-1)), ("next_", slice(1, None))):
                parts = [_part(episode, leaf)[rows] for episode in episodes]
                columns[prefix + name] = _typed(np.concatenate(parts), leaf)
        super().__init__(columns)

    def observations(self) -> Iterator[Any]:
        for episode in self._episodes:
            parts = [_part(episode, leaf)[:-1] for leaf in self._encoding.leaves]
            yield from map(self._encoding.nested, zip(*parts, strict=True))


def _load(log: str | os.PathLike[str]) -> Any:
    folder = Path(log)
    if not folder.is_dir():
        if not _DATASET_ID.fullmatch(str(log)):
            raise InputError(f"There is no file {log}.")
        folder = import_extra("minari.storage", "minari").get_dataset_path(str(log))
    found = [data for data in (folder / "data", folder) if (data / "metadata.json").is_file()]
    if not found:
        raise InputError(f"{log} is neither a file nor a local Minari dataset.")
    metadata = json.loads((found[0] / "metadata.json").read_text(encoding="utf-8"))
    if not {"observation_space", "action_space"} <= metadata.keys():
        # Minari would find them by importing and calling whatever the file names.
        raise InputError(
            f"{log} does not record its spaces, so opening it would run its environment's code. "
            "If you trust it, pass minari.load_dataset(...) to bc.estimate."
        )
    return import_extra("minari", "minari").MinariDataset(found[0])


def _info(episode: Any, key: str) -> np.ndarray:
    """Return a number for each step, without the one from `reset`; NaN if there are none."""
    values, steps = np.asarray((episode.infos or {}).get(key)), len(episode.rewards)
    if values.dtype.kind in "biuf" and values.size in (steps, steps + 1):
        return values.reshape(-1)[values.size - steps :]
    return np.full(steps, np.nan)


def _part(episode: Any, leaf: Leaf) -> np.ndarray:
    part = episode.observations
    for key in leaf.path:
        part = part[key]
    return np.asarray(part)


def _typed(values: np.ndarray, leaf: Leaf) -> Any:
    if leaf.kind != "categories":
        return values
    labels = pl.Series(values.reshape(-1)).cast(pl.String).cast(pl.Categorical)
    return labels.reshape((len(values), leaf.size)) if leaf.shape else labels
