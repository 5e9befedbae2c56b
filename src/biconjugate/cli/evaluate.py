"""Commands that use a saved agent."""

from pathlib import Path
from typing import Annotated

import typer

from biconjugate.cli.options import step_count
from biconjugate.foundation.errors import InputError

AgentFile = Annotated[Path, typer.Argument(metavar="FILE", help="An agent file.")]
Environment = Annotated[
    str | None,
    typer.Option("--env", metavar="ENV", help="Needed if it is your own. [default: as trained]"),
]
Rule = Annotated[
    str | None, typer.Option(metavar="FILE.py:NAME", help="Needed if it was trained with one.")
]


def evaluate(
    file: AgentFile,
    episodes: Annotated[int, typer.Option(metavar="N")] = 20,
    seed: Annotated[
        int | None, typer.Option(metavar="N", help="Of the episodes. [default: the agent's]")
    ] = None,
    max_steps: Annotated[
        int | None, typer.Option(metavar="N", parser=step_count, help="Stop each episode here.")
    ] = None,
    gif: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Record the first episode.")
    ] = None,
    environment: Environment = None,
    rule: Rule = None,
) -> None:
    """Play greedy episodes with a saved agent."""
    from biconjugate.control.agent import Agent

    agent = Agent.load(file, environment, rule=rule)
    _keep_safe(file, gif)
    returns = agent.evaluate(episodes, seed=seed, max_steps=max_steps, gif=gif)
    print(f"{agent.algorithm} on {agent.environment}, after {agent.steps:,} steps.")
    print(
        f"Return of {len(returns):,} greedy episodes: mean {returns.mean():,.6g}, "
        f"lowest {returns.min():,.6g}, highest {returns.max():,.6g}."
    )
    if gif:
        print(f"Recorded {gif}.")


def export(
    file: AgentFile,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The ONNX file.")],
    environment: Environment = None,
    rule: Rule = None,
) -> None:
    """Write a saved agent's greedy policy as an ONNX model."""
    from biconjugate.control.agent import Agent

    agent = Agent.load(file, environment, rule=rule)
    _keep_safe(file, out)
    agent.export_onnx(out)
    print(f"Wrote {out}.")


def _keep_safe(agent_file: Path, output: Path | None) -> None:
    if output is not None and output.exists() and output.samefile(agent_file):
        raise InputError(f"{output} is the agent file itself. Choose another name for the output.")
