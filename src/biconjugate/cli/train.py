import tempfile
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from biconjugate.cli.options import Assignments, Preset, parse_settings, step_count
from biconjugate.cli.output import command_for
from biconjugate.foundation.errors import DivergenceError, InputError

if TYPE_CHECKING:
    from biconjugate.control.agent import Agent

SAVE_SECONDS = 120.0


def train(
    environment: Annotated[
        str, typer.Argument(metavar="ENV", help="A built-in name, a Gymnasium id or file.py:name.")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="The agent file.")],
    algorithm: Annotated[str, typer.Option(metavar="NAME", help="See: biconjugate list")] = "qrc",
    steps: Annotated[
        int,
        typer.Option(
            metavar="N", parser=step_count, help="In all, counting those already in FILE."
        ),
    ] = 100_000,
    seed: Annotated[int, typer.Option(metavar="N", min=0)] = 0,
    preset: Preset = None,
    assignments: Assignments = None,
    tensorboard: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write TensorBoard logs here.")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Start afresh, and replace FILE.")
    ] = False,
) -> None:
    """Train one agent, or go on training the one in FILE."""
    from biconjugate.control.agent import Agent

    settings = {"preset": preset} | parse_settings(assignments)
    for name in {"algorithm", "env", "seed", "network", "device"} & set(settings):
        raise InputError(f"--set {name}: this is not a setting. See biconjugate train --help.")
    if out.is_dir():
        raise InputError(f"--out {out} is a folder. Name a file, such as agent.safetensors.")
    agent = Agent(algorithm, environment, seed=seed, **settings)
    if out.exists() and not overwrite:
        agent = _resumed(agent, out, environment, settings.get("rule"))
    if agent.steps >= steps:
        print(
            f"Nothing to do. {out} has learned for {agent.steps:,} steps; --steps sets the total."
        )
        return
    out.parent.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=out.parent).close()  # Better to fail now than after the training.
    _learn_and_save(agent, steps, out, tensorboard)
    print(f"To try it: {command_for('evaluate', out)}")


def _resumed(wanted: Agent, path: Path, environment: str, rule: str | None) -> Agent:
    from biconjugate.control.saving import SavedAgent

    try:
        before = SavedAgent(path).identity
        for name, value in {**_identity(wanted), **wanted.settings}.items():
            if before.get(name) != value:
                found = f"{name} = {before.get(name)!r}, not {value!r}"
                raise InputError(f"{path} holds an agent with {found}.")
        saved = wanted.load(path, environment, rule=rule)
    except InputError as error:
        raise InputError(f"{error} Choose another --out, or add --overwrite.") from None
    print(f"Going on from step {saved.steps:,} of {path}.")
    return saved


def _identity(agent: Agent) -> dict[str, object]:
    return {"algorithm": agent.algorithm, "environment": agent.environment, "seed": agent.seed}


def _learn_and_save(agent: Agent, steps: int, path: Path, tensorboard: Path | None) -> None:
    start, saved_at = agent.steps, time.monotonic()

    def save_if_due(agent: Agent) -> None:
        nonlocal saved_at
        if time.monotonic() - saved_at > SAVE_SECONDS:
            agent.save(path)
            saved_at = time.monotonic()

    diverged = False
    try:
        agent.learn(steps - start, callback=save_if_due, progress=True, tensorboard=tensorboard)
    except DivergenceError:
        diverged = True  # Whatever was saved earlier is worth more.
        raise
    finally:
        if agent.steps > start and not diverged:
            agent.save(path)
            more = " Repeat the command to go on." if agent.steps < steps else ""
            print(f"Saved {path} after {agent.steps:,} steps.{more}")
