"""Time what users call, on small and large inputs, each beside a peer that does the same work.

python benchmarks/interfaces.py [agents statistics results exact commands]
"""

import os

os.environ |= {"OMP_NUM_THREADS": "1", "POLARS_MAX_THREADS": "1"}  # Read on import.

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import polars as pl
import safetensors.numpy
import scipy.optimize
import scipy.stats
from timing import pin_to_one_core

import biconjugate as bc

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from known_logs import drifting_log

RANDOM = np.random.default_rng(0)


def duration(job):
    """Repeat for a third of a second, and at least twice. Returns the best time, as text."""
    times, end = [], time.perf_counter() + 0.3
    while len(times) < 2 or time.perf_counter() < end:
        started = time.perf_counter()
        job()
        times.append(time.perf_counter() - started)
    best = min(times)
    scale, unit = (1e6, "µs") if best < 1e-3 else (1e3, "ms") if best < 1 else (1, "s")
    return f"{best * scale:.3g} {unit}"


def show(name, ours, peer="", theirs=None):
    print(
        f"| {name} | {duration(ours)} | {peer} | {duration(theirs) if theirs else ''} |", flush=True
    )


def agents(folder):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    for width in (64, 512):
        agent = bc.Agent("qrc", "acrobot", hidden=[width, width]).learn(100)
        agent.export_onnx(folder / "agent.onnx")
        session = onnxruntime.InferenceSession(folder / "agent.onnx", options)
        for rows in (1, 10_000):
            seen = RANDOM.normal(size=(rows, 6)).astype(np.float32)
            ours = partial(agent.act, seen if rows > 1 else seen[0])
            theirs = partial(session.run, ["action"], {"observation": seen})
            show(f"`act` on {rows:,}, {width}×{width}", ours, "ONNX Runtime", theirs)
    show("`bc.Agent(...)`, 64×64", lambda: bc.Agent("qrc", "acrobot"))
    agent, path = bc.Agent("qrc", "mountain-car").learn(100), folder / "agent.safetensors"
    show("`evaluate`, 10,000 steps", lambda: agent.evaluate(20, max_steps=500))
    agent.learn(100_000)

    def one_by_one():
        for _ in range(1000):
            agent.learn(1)

    show("1,000 × `learn(1)`", one_by_one, "`learn(1000)`", lambda: agent.learn(1000))
    agent.save(path)
    arrays = safetensors.numpy.load_file(path)
    bare = partial(safetensors.numpy.save_file, arrays, folder / "bare")
    show("`save`, 100,000 transitions", lambda: agent.save(path), "safetensors alone", bare)
    bare = partial(safetensors.numpy.load_file, path)
    show("`load`", lambda: bc.Agent.load(path), "safetensors alone", bare)


def statistics(_):
    for runs in (30, 10_000):
        a, b = RANDOM.normal(size=(2, runs))
        theirs = partial(
            scipy.stats.bootstrap, [a], np.mean, n_resamples=10_000, batch=100, method="percentile"
        )
        show(f"Bootstrap, {runs:,} runs", partial(bc.stats.bootstrap_interval, a), "SciPy", theirs)
        ours = partial(bc.stats.probability_of_improvement, a, b)
        theirs = partial(scipy.stats.mannwhitneyu, a, b)
        show(f"Probability of improvement, {runs:,}", ours, "SciPy's U test", theirs)
    curves = RANDOM.normal(size=(1000, 500))
    ours = partial(bc.stats.tolerance_interval, curves)
    theirs = partial(np.quantile, curves, [0.05, 0.5, 0.95], axis=0)
    show("Tolerance band, 1,000 curves", ours, "NumPy's quantiles", theirs)


def results(folder):
    for seeds in (10, 10_000):
        out, study = folder / f"runs-{seeds}", {"environments": ["walk-tabular"], "steps": 1000}
        bc.run(study | {"algorithms": ["td", "tdrc"], "seeds": seeds}, out=out, workers=1)
        ours = lambda out=out: bc.load_results(out).curves  # noqa: E731
        theirs = partial(pl.read_parquet, out / "runs-*.parquet")
        show(f"`load_results` with curves, {2 * seeds:,} runs", ours, "Polars, the files", theirs)
        show(f"`report`, {2 * seeds:,} runs", partial(bc.report, out))


def exact(_):
    for states, columns in ((20, 5), (2000, 100)):
        moves = RANDOM.dirichlet(np.full(states, 0.1), states)
        rewards, x = RANDOM.standard_t(2, states), RANDOM.normal(size=(states, columns))
        process, weighting = (
            bc.exact.RewardProcess(moves, rewards, 0.9),
            np.full(states, 1 / states),
        )
        solve = partial(bc.exact.solve, process, x, weighting)

        def least_squares(x=x, moves=moves, rewards=rewards):
            return np.linalg.lstsq(x - 0.9 * moves @ x, rewards)

        def least_absolute(x=x, moves=moves, rewards=rewards):
            a = x - 0.9 * moves @ x
            return scipy.optimize.linprog(-rewards, A_eq=a.T, b_eq=0 * a[0], bounds=(-1, 1))

        size = f"{states:,} states × {columns} features"
        show(f"Square Bellman error, {size}", solve, "NumPy's `lstsq`", least_squares)
        show("Huber", partial(solve, loss="huber"))
        show("Absolute", partial(solve, loss="absolute"), "SciPy's `linprog`", least_absolute)
        show("Huber, with a linear h", partial(solve, loss="huber", dual=x[:, ::-1] ** 2))


def commands(folder):
    def command(*arguments):
        return partial(
            subprocess.run,
            [sys.executable, *arguments],
            cwd=folder,
            check=True,
            capture_output=True,
        )

    drifting_log(0, 200, 10)[0].write_csv(folder / "log.csv")
    show("Python, importing Numba and Polars", command("-c", "import numba, polars"))
    for line in (
        "list",
        "train cartpole --steps 1000 --out agent.safetensors --overwrite",
        "evaluate agent.safetensors",
        "compare walk-tabular --out walk",
        "status walk",
        "report walk",
        "estimate log.csv --features x0,x1,x2 --discount 0.9",
    ):
        show(f"`biconjugate {line.split()[0]}`", command("-m", "biconjugate", *line.split()))


pin_to_one_core()
parts = {part.__name__: part for part in (agents, statistics, results, exact, commands)}
for name in sys.argv[1:] or parts:
    with tempfile.TemporaryDirectory() as scratch:
        parts[name](Path(scratch))
