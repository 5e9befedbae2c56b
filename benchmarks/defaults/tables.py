"""Print the tables of docs/defaults.md, running whatever is not yet in the file of scores."""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from contenders import ABLATIONS, DQN, DQN_GRID, HUBER, QRC, ZOO, Contender, zoo_dqn
from runs import Runs
from tasks import ABLATED, HELD_OUT, TARGETS, TASKS, UNITS

import biconjugate as bc

TUNING_SEEDS = range(10_000, 10_002)  # Reported seeds count from 0.
Scores = Callable[[str, Contender, range], list[float]]


def tuned_dqn(scores: Scores, task: str) -> Contender | None:
    found = [scores(task, contender, TUNING_SEEDS) for contender in DQN_GRID]
    if any(len(each) < len(TUNING_SEEDS) for each in found):
        return None
    return DQN_GRID[np.argmax(np.mean(found, axis=1))]


def columns(table: str, scores: Scores) -> dict[str, Callable[[str], Contender | None]]:
    """Return, for each heading, a function that gives the contender on a task."""
    if table == "ablation":
        changed = {name: QRC | change for name, change in ABLATIONS.items()}
        return {name: lambda _, c=each: c for name, each in ({"qrc": QRC} | changed).items()}
    rivals = {
        "qrc-huber": lambda _: HUBER,
        "dqn": lambda _: DQN,
        "dqn-tuned": partial(tuned_dqn, scores),
        "dqn-zoo": lambda task: zoo_dqn(task) if task in ZOO else None,
    }
    return {"qrc": lambda _: QRC} | ({} if table == "units" else rivals)


def cell(scores: list[float], target: float | None) -> str:
    """The mean, half its 95% t interval, and how many seeds reached the target or were run."""
    if not scores:
        return ""
    digits = 3 if np.abs(scores).max() <= 1 else 1
    text = f"{np.mean(scores):.{digits}f}"
    if len(scores) > 1:
        interval = bc.stats.mean_interval(scores)
        text += f" ± {interval.high - interval.estimate:.{digits}f}"
    reached = "" if target is None else f"{sum(score >= target for score in scores)}/"
    return f"{text} ({reached}{len(scores)})".replace("-", "−")


def main() -> None:
    tables = {"targets": TARGETS, "held-out": HELD_OUT, "ablation": ABLATED, "units": UNITS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("--seeds", type=int, default=2, help="0 only prints the kept scores")
    parser.add_argument("--tasks", nargs="+", choices=TASKS, metavar="TASK")
    parser.add_argument("--columns", nargs="+", help="headings; by default all")
    parser.add_argument("--scores", type=Path, default=Path("results/defaults.jsonl"))
    options = parser.parse_args()

    runs = Runs(options.scores)
    scores = runs.complete if options.seeds else runs.kept
    contenders = columns(options.table, scores)
    headings = options.columns or list(contenders)
    if unknown := set(headings) - set(contenders):
        parser.error(f"unknown columns {sorted(unknown)}; choose from {list(contenders)}")
    rows = [["", *headings]]
    for task in options.tasks or tables[options.table]:
        rows.append([task])
        for heading in headings:
            contender = contenders[heading](task)
            found = scores(task, contender, range(options.seeds or 1000)) if contender else []
            rows[-1].append(cell(found, TASKS[task].target))
    head, *body = zip(*rows, strict=True) if options.table == "ablation" else rows
    for row in (head, ["---"] * len(head), *body):
        print("|", " | ".join(row), "|")


if __name__ == "__main__":
    main()
