import re
from pathlib import Path

import numpy as np
import pytest
from fake_trials import seeds_run, study
from polars.testing import assert_frame_equal

import biconjugate as bc
from biconjugate.experiments.study_file import read_study

pytestmark = pytest.mark.usefixtures("fake")

TOP = 'environments = ["peak-1"]\nsteps = 100\nseeds = 2\n'
LEFT = "[algorithms.left]\n"


def run_text(text):
    Path("sweep.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return bc.run("sweep.toml", "out").runs


def test_a_file_saved_on_windows_gives_the_same_runs():
    text = TOP + '# α is swept\n[algorithms."größer"]\nalgorithm = "left"\nstepsize = [1, 2]\n'
    assert_frame_equal(run_text(text.replace("\n", "\r\n").encode("utf-8-sig")), run_text(text))


def test_the_most_specific_table_holds():
    runs = run_text("""
        steps = 1e2
        seeds = [3]
        stepsize = 1
        [environments.peak-1]
        [environments.peak-2]
        steps = 200
        hidden = [8, 4]
        [algorithms.left]
        [algorithms.right]
        stepsize = 2
        [algorithms.right.environments.peak-2]
        stepsize = 3
        hidden = [[1], [2, 2]]
    """)
    assert runs.select("environment", "label", "steps", "stepsize", "hidden").rows() == [
        ("peak-1", "left", 100, 1, None),
        ("peak-1", "right", 100, 2, None),
        ("peak-2", "left", 200, 1, [8, 4]),
        ("peak-2", "right", 200, 3, [1]),
        ("peak-2", "right", 200, 3, [2, 2]),
    ]


def test_python_studies_take_arrays_and_ranges():
    sweep = study(seeds=range(3, 5), algorithms={"left": {"stepsize": 2.0 ** np.arange(2)}})
    bc.run(sweep, "out")
    assert seeds_run() == [(1, 3), (1, 4), (2, 3), (2, 4)]


def test_code_is_found_beside_the_file():
    Path("study").mkdir()
    Path("study/sweep.toml").write_text(TOP.replace("peak-1", "mine.py:Maze") + LEFT)
    assert read_study("study/sweep.toml").grids[0].environment == f"{Path('study/mine.py')}:Maze"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed = 3\n" + TOP + LEFT, "Unknown key 'seed'. Did you mean 'seeds'?"),
        (TOP + "[algorithm.left]\n", "Did you mean 'algorithms'?"),
        (TOP + "[algorithms.LEFT]\n", "Did you mean 'left'? Allowed: left, right."),
        (TOP + "[algorithms.mine]\n", 'add algorithm = "..."'),
        (TOP + LEFT + "step_size = 1", "[algorithms.left]: Unknown key 'step_size'. Did you mean"),
        (TOP + LEFT + 'stepsize = [1, "big"]', "[algorithms.left] on peak-1: stepsize = 'big'"),
        (TOP + LEFT + "stepsize = []", "stepsize = []: give at least one value"),
        (TOP + LEFT + "stepsize = 0,1", "not valid TOML: Expected newline"),
        (TOP + LEFT + "seeds = 3", "seeds belongs at the top of the file"),
        (TOP + LEFT + 'environments = ["peak-2"]', "environments belongs at the top of the file"),
        (TOP + "[algorithms.left.environments.peak-11]\n", "Did you mean 'peak-1'?"),
        (TOP + "[algorithms]\nleft = 1", "algorithms.left must be a table"),
        (TOP + "[[algorithms]]\nname = 'left'", "algorithms must be a list of names"),
        (TOP, "names no algorithms"),
        ("", "names no algorithms"),
        (TOP.replace('["peak-1"]', "[]") + LEFT, "names no environments"),
        (TOP.replace("steps = 100\n", "") + LEFT, "does not set steps"),
        (TOP.replace("100", "[1, 2]") + LEFT, "steps = [1, 2]: must be a whole number"),
        (TOP.replace("seeds = 2\n", "") + LEFT, "seeds is not set"),
        (TOP.replace("2", "0") + LEFT, "seeds = 0: must be a whole number, from 1 to 5,000,000"),
        (TOP.replace("2", "[-1]") + LEFT, "seeds = -1: must be a whole number"),
        (TOP + LEFT + "[selection]\nseeds = [1, 7]", "In [selection]: seeds includes 1"),
        (TOP + LEFT + "[selection]\nseeds = 1\nby = 'best'", 'must be "auc" or "final"'),
        (TOP + LEFT + "[selection]\nseeds = 1\nvote = true", "Allowed: seeds, by, across_env"),
        (
            "steps = 1\nseeds = 1\n[environments.peak-1]\nstepsize = 1\n" + LEFT + "stepsize = 2",
            "Both [environments.peak-1] and [algorithms.left] set stepsize",
        ),
        ((TOP + LEFT).encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_mistake_is_named_before_any_work(text, message):
    with pytest.raises(bc.InputError, match=re.escape(message)) as raised:
        run_text(text)
    assert "\n" not in str(raised.value)
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("values", "seeds", "message"),
    [(1000, 1, "1,000,000,000 configurations"), (10, 10_000, "10,000,000 runs")],
)
def test_a_grid_past_the_limit_is_refused(values, seeds, message):
    grid = dict.fromkeys(["stepsize", "diverge_on", "fail_on"], range(values))
    with pytest.raises(bc.InputError, match=message):
        bc.run(study(algorithms={"left": grid}, seeds=seeds), "out")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shard": "2/2"}, "I from 0 to N - 1"),
        ({"shard": "1"}, "must be I/N"),
        ({"workers": 0}, "workers = 0"),
        ({"workers": 2, "scheduler": "unused"}, "not both"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(bc.InputError, match=message):
        bc.run(study(), "out", **options)
