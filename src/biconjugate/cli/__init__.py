"""The command line. Each command imports what it needs when it runs, so `--help` is quick."""

import atexit
import gc
import signal
import sys
from collections.abc import Sequence
from typing import Annotated, NoReturn

import typer

from biconjugate import __version__
from biconjugate.cli.catalogue import catalogue
from biconjugate.cli.compare import compare
from biconjugate.cli.estimate import estimate, predict
from biconjugate.cli.evaluate import evaluate, export
from biconjugate.cli.report import report
from biconjugate.cli.reproduce import reproduce
from biconjugate.cli.run import run
from biconjugate.cli.status import status
from biconjugate.cli.train import train
from biconjugate.foundation.errors import BiconjugateError

_INTERRUPTED = 130

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
app.command()(compare)
app.command()(run)
app.command()(status)
app.command()(report)
app.command()(train)
app.command()(evaluate)
app.command()(export)
app.command()(reproduce)
app.command()(estimate)
app.command()(predict)
app.command("list")(catalogue)


@app.callback(invoke_without_command=True)
def _about(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Fast, reliable value-based reinforcement learning. Try: biconjugate compare mountain-car"""
    if context.invoked_subcommand is None:
        print(__version__ if version else context.get_help())


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run a command. Whatever the user can put right is one line, with no traceback."""
    # A cluster's time limit arrives as SIGTERM, and should save as much as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    atexit.register(gc.freeze)  # Collecting Numba's objects would only delay the exit.
    try:
        code = app(arguments, prog_name="biconjugate", standalone_mode=False)
    except typer.TyperException as error:
        _fail(error.format_message(), code=2)
    except (BiconjugateError, OSError) as error:
        _fail(str(error), code=1)
    except KeyboardInterrupt:
        code = _INTERRUPTED
    if code == _INTERRUPTED:
        print("Stopped.", file=sys.stderr)
    sys.exit(code or 0)


def _fail(message: str, code: int) -> NoReturn:
    print("Error:", *message.splitlines(), file=sys.stderr)
    sys.exit(code)
