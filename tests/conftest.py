import signal

import pytest
from hypothesis import settings

from biconjugate.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Return a function that runs a command line, and returns its exit code, output and errors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def command(line):
        with pytest.raises(SystemExit) as exited:
            main(line.split())
        return exited.value.code, *capsys.readouterr()

    return command


@pytest.fixture
def terminal(command):
    """The same, with output and errors joined, as a terminal shows them."""

    def terminal(line):
        code, output, errors = command(line)
        return code, output + errors

    return terminal
