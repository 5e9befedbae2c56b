"""Train and evaluate one seed, keeping the score so that tables share runs and can resume."""

import json
import math
import time
from pathlib import Path

from contenders import Contender
from tasks import TASKS

import biconjugate as bc


class Runs:
    """Scores in a file with one JSON line per run. Delete it after changing the library."""

    def __init__(self, path: Path) -> None:
        self._path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        rows = map(json.loads, path.read_text().splitlines())
        self._known = {_key(row["task"], row["contender"], row["seed"]): row for row in rows}

    def kept(self, task: str, contender: Contender, seeds: range) -> list[float]:
        keys = (_key(task, contender, seed) for seed in seeds)
        return [self._known[key]["score"] for key in keys if key in self._known]

    def complete(self, task: str, contender: Contender, seeds: range) -> list[float]:
        for seed in seeds:
            if (key := _key(task, contender, seed)) not in self._known:
                started = time.process_time()
                row = {"task": task, "contender": contender, "seed": seed}
                row["score"] = _score(task, contender, seed)
                row["seconds"] = round(time.process_time() - started, 2)
                self._known[key] = row
                with self._path.open("a") as file:
                    print(json.dumps(row), file=file)
        return self.kept(task, contender, seeds)


def _key(*run: object) -> str:
    return json.dumps(run, sort_keys=True)


def _score(name: str, contender: Contender, seed: int) -> float:
    task = TASKS[name]
    agent = bc.Agent(env=task.env, seed=seed, **contender)
    try:
        returns = agent.learn(task.steps).evaluate(task.episodes, max_steps=task.max_steps)
    except bc.DivergenceError:
        return -math.inf
    return float(returns.mean()) / task.reward_unit
