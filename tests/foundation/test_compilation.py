"""Stale and raced compilation, on a copy of the package with one small operation added."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import biconjugate

CALLEE = """from biconjugate.foundation.compilation import inline

@inline
def answer():
    return 41
"""
CALLER = """import numpy as np
from biconjugate.callee import answer
from biconjugate.foundation.compilation import inline
from biconjugate.foundation.program import Program

@inline
def operation(out):
    out[0] = answer()

def main():
    program = Program()
    program.add(operation, out := np.zeros(1, np.int64))
    program.run()
    print(out[0])
"""


@pytest.fixture
def package(tmp_path):
    source, copy = Path(biconjugate.__file__).parent, tmp_path / "site" / "biconjugate"
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(source / "foundation", copy / "foundation", ignore=ignored)
    shutil.copy(source / "__init__.py", copy)
    (copy / "callee.py").write_text(CALLEE)
    (copy / "caller.py").write_text(CALLER)
    return copy


def start(package, home):
    variables = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    variables |= {"HOME": str(home), "XDG_CACHE_HOME": str(home / "cache")}
    command = [sys.executable, "-B", "-c", "from biconjugate.caller import main; main()"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, cwd=package.parent, env=variables, **pipes)


def finish(process):
    """Return the answer, and whether the process had to compile."""
    output, errors = process.communicate()
    assert process.returncode == 0, errors
    return int(output), "Compiling" in errors


def test_four_cold_starts_agree_and_an_edited_callee_runs(package, tmp_path):
    installed = set(package.rglob("*"))
    racers = [start(package, tmp_path) for _ in range(4)]
    answers, compiled = zip(*map(finish, racers), strict=True)
    assert answers == (41,) * 4 and any(compiled)
    assert finish(start(package, tmp_path)) == (41, False)
    (package / "callee.py").write_text(CALLEE.replace("41", "42"))
    assert finish(start(package, tmp_path)) == (42, True)
    assert set(package.rglob("*")) == installed  # So the install may be read-only.


def test_it_works_with_nowhere_to_keep_a_cache(package, tmp_path):
    # Permissions do not stop root, but nobody can make a folder where a file is.
    for path in package / "__pycache__", package / "foundation" / "__pycache__", tmp_path / "home":
        path.touch()
    assert finish(start(package, tmp_path / "home"))[0] == 41
