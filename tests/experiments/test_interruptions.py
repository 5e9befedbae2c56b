"""Real processes, stopped at awkward moments."""

import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from polars.testing import assert_frame_equal

import biconjugate as bc

# The command line, saving often so that a short sweep writes many files.
COMMAND = """
import sys, fake_trials
from biconjugate.cli import main
from biconjugate.experiments import families, runner, writer
real = families.families
families.families = lambda: [fake_trials] if "fake.toml" in sys.argv else real()
writer._FIRST_WAIT = writer._LONGEST_WAIT = runner._BATCH_SECONDS = 0.02
main()
"""
STUDY = """
environments = ["cartpole"]
steps = 5000
seeds = 20
preset = "thesis"
[algorithms.qrc]
stepsize = [0.001, 0.002]
[algorithms.dqn]
"""


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    (folder / "sweep.toml").write_text(STUDY)
    return bc.run(folder / "sweep.toml", folder, workers=1)


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Return a function that starts Python, and end whatever it started after the test."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))
    Path("sweep.toml").write_text(STUDY)
    processes = []

    def start(*arguments, **options):
        processes.append(subprocess.Popen([sys.executable, *arguments], **options))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.communicate()


def sweep(start, file="sweep.toml", *arguments, **options):
    return start("-c", COMMAND, "run", file, "--out", "out", *arguments, **options)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def saved_files():
    return len(list(Path("out").glob("runs-*")))


def assert_same(unbroken):
    results = bc.load_results("out")
    assert_frame_equal(results.runs, unbroken.runs, check_exact=True)
    assert_frame_equal(results.curves, unbroken.curves, check_exact=True)


def test_kill_9_at_arbitrary_moments(start, unbroken):
    moments = random.Random(0)
    for _ in range(3):
        before, process = saved_files(), sweep(start, "sweep.toml", "--workers", "1")
        wait_until(lambda: saved_files() > before)  # noqa: B023
        time.sleep(moments.uniform(0, 0.03))
        process.kill()
        process.wait()
    assert 0 < len(bc.load_results("out").runs) < 60
    bc.run("sweep.toml", "out", workers=2)
    assert_same(unbroken)


def test_two_commands_on_one_folder(start, unbroken):
    assert [process.wait() for process in [sweep(start), sweep(start)]] == [0, 0]
    assert_same(unbroken)


def write_endless_study(environment):
    Path("fake.toml").write_text(
        f'environments = ["{environment}"]\nsteps = 100\nseeds = 1\nalgorithms = ["left"]\n'
        "seconds = [0.0, 1000.0]"
    )


def endless_run_pid():
    wait_until(lambda: any(path.read_text() for path in Path("out").glob("checkpoints/*")))
    return int(next(Path("out").glob("checkpoints/*")).read_text())


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    ("environment", "how"), [("peak-1", signal.SIGTERM), ("python-1", signal.SIGINT)]
)
def test_an_interrupt_keeps_finished_runs_and_checkpoints(start, environment, how):
    write_endless_study(environment)
    options = {"stderr": subprocess.PIPE, "text": True, "start_new_session": True}
    process = sweep(start, "fake.toml", "--workers", "1", **options)
    pid = endless_run_pid()
    os.killpg(process.pid, how)  # As a terminal does.
    assert "Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode == 130
    assert bc.load_results("out").runs["seconds"].to_list() == [0]
    assert len(list(Path("out/checkpoints").iterdir())) == 1
    wait_until(lambda: has_ended(pid))


def test_worker_processes_end_with_a_killed_parent(start):
    write_endless_study("python-1")
    process = sweep(start, "fake.toml")
    pid = endless_run_pid()
    assert pid != process.pid and not has_ended(pid)
    process.kill()
    wait_until(lambda: has_ended(pid))


def test_a_lost_dask_worker(start, unbroken):
    from distributed import Client

    def dask(*arguments, **options):
        local = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
        return start("-m", "dask", *arguments, *local, **options)

    dask("scheduler", "--port", "0", "--scheduler-file", "scheduler.json")
    with Client(scheduler_file="scheduler.json", timeout=120) as client:
        address = client.scheduler.address
        Path("elsewhere").mkdir()
        options = (address, "--nthreads", "1", "--no-nanny")
        workers = [dask("worker", *options, cwd="elsewhere") for _ in range(2)]
        client.wait_for_workers(2, timeout=120)
        pids = client.run(os.getpid)
        (victim,) = (name for name, pid in pids.items() if pid == workers[0].pid)

        process = sweep(start, "sweep.toml", "--scheduler", address)
        wait_until(lambda: saved_files() and client.processing()[victim])
        workers[0].kill()
        assert process.wait(timeout=120) == 0
    assert_same(unbroken)
    assert not list(Path("elsewhere").rglob("*.parquet"))
