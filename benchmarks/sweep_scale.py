"""A large sweep of short runs: its memory, its overhead, resuming it and reporting on it.

    python benchmarks/sweep_scale.py [--runs 100000] [--family control|prediction]

Each figure is of a whole command in a new process, from start to exit.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

STUDIES = {
    "control": ("mountain-car", "qrc", "dqn", 'preset = "thesis"'),
    "prediction": ("walk-tabular", "tdrc", "td", ""),
}
STEPSIZES = [2.0**-power for power in range(4, 14)]
WORKERS = 2

# The command itself, with a clock around every call into compiled code.
TIMED_COMMAND = """
import atexit, collections, sys, threading, time
from biconjugate.cli import main
from biconjugate.foundation.program import Program

spent, run = collections.Counter(), Program.run
def timed(program):
    started = time.thread_time()
    run(program)
    spent[threading.get_ident()] += time.thread_time() - started
Program.run = timed
atexit.register(lambda: print(spent.total()))
main(sys.argv[1:])
"""


def measure(*arguments: object) -> tuple[float, float, float, str]:
    """Return a command's seconds, processor seconds, peak megabytes and last line."""
    started = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        lines = process.stdout.read().splitlines()
        _, code, usage = os.wait4(process.pid, 0)
    if code:
        sys.exit("The command failed.")
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, megabytes, lines[-1]


def write_study(path: Path, family: str, runs: int) -> Path:
    environment, *algorithms, extra = STUDIES[family]
    seeds = max(1, runs // (len(algorithms) * len(STEPSIZES)))
    path.write_text(
        f'environments = ["{environment}"]\nalgorithms = {algorithms}\nsteps = 1000\n'
        f"seeds = {seeds}\nstepsize = {STEPSIZES}\n{extra}\n"
    )
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--family", choices=STUDIES, default="control")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, cli = Path(name), ("-m", "biconjugate")
        warm_up = write_study(folder / "small.toml", options.family, 1)
        measure(*cli, "run", warm_up, "--out", folder / "small")
        study = write_study(folder / "sweep.toml", options.family, options.runs)
        run = ("run", study, "--out", folder / "out", "--workers", WORKERS)

        seconds, processor, megabytes, last = measure("-c", TIMED_COMMAND, *run)
        inside = float(last)
        stored = sum(path.stat().st_size for path in (folder / "out").iterdir()) / 1e6
        print(f"{options.runs:,} {options.family} runs of 1,000 steps on {WORKERS} workers")
        print(f"sweep   {seconds:6.1f} s {megabytes:5.0f} MB, and {stored:.1f} MB on disk")
        print(
            f"        outside the kernels: {1 - inside / (WORKERS * seconds):.1%} of the workers' "
            f"time, {1 - inside / processor:.1%} of processor time"
        )
        for title, arguments in ("resume", run), ("report", ("report", folder / "out")):
            seconds, processor, megabytes, _ = measure(*cli, *arguments)
            print(f"{title}  {seconds:6.1f} s {megabytes:5.0f} MB ({processor:.1f} processor s)")


if __name__ == "__main__":
    main()
