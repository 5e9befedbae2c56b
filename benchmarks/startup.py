"""Time what a user waits for: help, compilation, a warm start, a second core, and Ctrl-C."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def seconds(folder, *arguments, interrupt_after=None):
    """Time a whole command, or how long it takes to obey Ctrl-C."""
    command = [sys.executable, "-m", "biconjugate", *map(str, arguments)]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    started = time.perf_counter()
    with subprocess.Popen(command, env=environment, **quiet) as process:
        if interrupt_after:
            time.sleep(interrupt_after)
            started = time.perf_counter()
            process.send_signal(signal.SIGINT)
    assert interrupt_after or process.returncode == 0
    return time.perf_counter() - started


def sweep(folder, steps, seeds, workers, **options):
    study = folder / "study.toml"
    study.write_text(
        f'environments = ["mountain-car"]\nalgorithms = ["qrc", "dqn"]\npreset = "thesis"\n'
        f"steps = {steps}\nseeds = {seeds}\n"
    )
    out = tempfile.mkdtemp(dir=folder)
    return seconds(folder, "run", study, "--out", out, "--workers", workers, **options)


with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    print(f"--help: {min(seconds(folder, '--help') for _ in range(3)):.2f} s")
    print(f"First command, compiling QRC and DQN: {sweep(folder, 100, 1, 2):.1f} s")
    warm = min(sweep(folder, 100, 1, 2) for _ in range(3))
    print(f"The same command again, start to exit: {warm:.2f} s")
    one, two = (sweep(folder, 100_000, 50, workers) for workers in (1, 2))
    print(f"100 runs on one core: {one:.1f} s; on two: {two:.1f} s")
    print(f"  {one / two:.2f}× in all, {(one - warm) / (two - warm):.2f}× without the start")
    print(f"Ctrl-C: {sweep(folder, 10**7, 2, 2, interrupt_after=4):.2f} s")
