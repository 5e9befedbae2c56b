"""Coverage, time and memory of `estimate`. Run: python benchmarks/estimate.py [coverage|scale]"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import biconjugate as bc

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from known_logs import Process, drifting_log

REPETITIONS = 200
FEATURES = 20


def coverage():
    process, endless = Process.random(), Process.random(ending=0)
    limits = np.random.default_rng(0).integers(1, 8, 300)

    def tabular(discount=0.9, process=process, episodes=300, **options):
        truth = process.value(discount, options.get("on_policy", False))
        return lambda seed: (process.log(seed, episodes, **options), truth), "state", discount

    numbers = lambda seed: drifting_log(seed, 200, 10), "x0,x1,x2", 0.9
    cases = {
        "on-policy": tabular(on_policy=True),
        "off-policy": tabular(),
        "on-policy, cut off at 4 steps": tabular(on_policy=True, limit=4),
        "off-policy, cut off at 4 steps": tabular(limit=4),
        "off-policy, cut off at 1 to 7 steps": tabular(limit=limits),
        "off-policy, cut off, next-state column": tabular(limit=4, with_next=True),
        "off-policy, cut off, discount 1": tabular(1, limit=4),
        "off-policy, 20 episodes": tabular(episodes=20),
        "off-policy, one episode of 1,000 steps": tabular(0.9, endless, 1, limit=1000),
        "off-policy, cut off, 3 numbers": numbers,
        "the same with a network": numbers,
    }
    print(f"Of {REPETITIONS} logs: 95% intervals that hold the truth; false disagreements")
    for name, (draw, features, discount) in cases.items():
        covered = alarms = 0
        for seed in range(5000, 5000 + REPETITIONS):
            log, truth = draw(seed)
            if log["episode"].n_unique() == 1:  # Its first state is all that is asked about.
                truth = endless.values(discount)[int(log["state"][0][1:])]
            hidden = [32, 32] if "network" in name else None
            result = bc.estimate(log, features, discount=discount, hidden=hidden)
            covered += result.low <= truth <= result.high
            alarms += result.disagrees
        print(f"  {name:<42}{covered / REPETITIONS:7.1%}{alarms / REPETITIONS:7.1%}")


def write_logs(folder):
    for rows in (100_000, 1_000_000):
        log = drifting_log(0, rows // 12, 20, FEATURES)[0].sort("episode", maintain_order=True)
        log.head(rows).write_csv(f"{folder}/{rows}.csv")
        log.head(rows).write_parquet(f"{folder}/{rows}.parquet")


def scale():
    features = ",".join(f"x{index}" for index in range(FEATURES))
    print(f"The whole command on {FEATURES} features, off-policy, interval included")
    with tempfile.TemporaryDirectory() as folder:
        # A child's peak memory starts from its parent's, so this process must stay small.
        subprocess.run([sys.executable, __file__, "write_logs", folder], check=True)
        for path in sorted(Path(folder).iterdir(), key=lambda path: (path.suffix, int(path.stem))):
            command = [sys.executable, "-m", "biconjugate", "estimate", str(path), "--json"]
            start = time.perf_counter()
            options = ["--features", features, "--discount", "0.9"]
            child = subprocess.Popen([*command, *options], stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(child.pid, 0)
            assert status == 0
            print(
                f"  {int(path.stem):>9,} rows of {path.suffix[1:]:<8}"
                f"{time.perf_counter() - start:6.1f} s, {usage.ru_utime + usage.ru_stime:5.1f} s "
                f"of processor time, {usage.ru_maxrss / 1024:4.0f} MB"
            )


if __name__ == "__main__":
    if len(sys.argv) > 1:
        {"coverage": coverage, "scale": scale, "write_logs": write_logs}[sys.argv[1]](*sys.argv[2:])
    else:
        scale()
        coverage()
