import errno
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from fake_trials import score, seeds_run, study
from polars.testing import assert_frame_equal

import biconjugate as bc
from biconjugate.experiments import store, writer

pytestmark = pytest.mark.usefixtures("fake")


@pytest.fixture
def small_files(monkeypatch):
    monkeypatch.setattr(writer, "_MOST_BYTES", 0)


def flip_a_bit(content):
    return content[:40] + bytes([content[40] ^ 1]) + content[41:]


@pytest.mark.parametrize("kind", ["runs", "study"])
@pytest.mark.parametrize("damage", [lambda c: c[: len(c) // 2], lambda c: b"", flip_a_bit])
def test_a_damaged_file_is_named_and_replaced(small_files, caplog, kind, damage):
    sweep = study(algorithms={"mine": {"algorithm": "left", "stepsize": [1, 2]}})
    whole = bc.run(sweep, "out")
    runs, curves = whole.runs, whole.curves
    seeds_run()
    path = min(Path("out").glob(f"{kind}-*"))
    held = len(pl.read_parquet(path)) if kind == "runs" else 0
    path.write_bytes(damage(path.read_bytes()))
    bc.run(sweep, "out")
    assert f"{path.name} is damaged" in caplog.text
    assert len(seeds_run()) == held
    assert_frame_equal(bc.load_results("out").runs, runs)
    assert_frame_equal(bc.load_results("out").curves, curves)


def test_a_full_disk_stops_the_sweep_and_loses_nothing_saved(small_files, monkeypatch):
    writes, write_bytes = [], Path.write_bytes

    def fill_up(path, content):
        writes.append(path)
        if len(writes) <= 3:
            return write_bytes(path, content)
        write_bytes(path, content[:100])
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(bc.BiconjugateError, match="No space left"):
        patch.setattr(Path, "write_bytes", fill_up)
        bc.run(study(), "out")
    assert len(list(Path("out").iterdir())) == 3
    assert 0 < len(bc.load_results("out").runs) < 15
    assert_frame_equal(bc.run(study(), "out").runs, bc.run(study(), "whole").runs)


def test_other_files_in_the_folder_are_left_alone(caplog):
    runs = bc.run(study(), "out [1]").runs
    runs.write_parquet("out [1]/mine.parquet")
    for path in Path("out [1]").glob("runs-*"):
        shutil.copy(path, path.with_name(f"{path.stem} copy.parquet"))
        path.with_name(f"._{path.name}").write_text("A Mac's resource fork.")
    results = bc.load_results("out [1]")
    assert_frame_equal(results.runs, runs)
    assert len(results.curves) == 60 and not caplog.text


def test_a_newer_format_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(store, "FORMAT_VERSION", 2)
        bc.run(study(), "out")
    with pytest.raises(bc.InputError, match=r"format 2.*Upgrade"):
        bc.load_results("out")


@pytest.mark.parametrize(("folder", "message"), [("none", "no folder"), (".", "holds no results")])
def test_a_folder_without_results_is_named(folder, message):
    with pytest.raises(bc.InputError, match=message):
        bc.load_results(folder)


def test_a_folder_in_format_1_opens_and_keeps_its_identities():
    shutil.copytree(Path(__file__).with_name("results-format-1"), "out")
    sweep = study(
        seeds=2,
        algorithms={"mine": {"algorithm": "left", "stepsize": [1, 2], "hidden": [8, 8]}},
        selection={"seeds": 1},
    )
    results = bc.load_results("out")
    assert results.runs.select("label", "stepsize", "hidden", "seed", "stage").rows() == [
        ("mine", 1.0, [8, 8], 0, "evaluation"),
        ("mine", 1.0, [8, 8], 1, "evaluation"),
        ("mine", 1.0, [8, 8], 10**9, "selection"),
        ("mine", 2.0, [8, 8], 10**9, "selection"),
    ]
    assert results.curves["performance"].head(4).to_list() == [0, 1, 2, 3]
    bc.run(sweep, "out")
    assert seeds_run() == []


def test_curves_come_in_the_order_asked_for(small_files):
    results = bc.run(study(), "out")
    runs = results.runs.sample(fraction=2, with_replacement=True, seed=0)
    steps, values = results.curve_matrix(runs["run_id"])
    starts = [score("peak-1", *run) for run in runs.select("stepsize", "seed").iter_rows()]
    assert steps.tolist() == [25, 50, 75, 100]
    np.testing.assert_allclose(values, np.add.outer(starts, np.arange(4)), rtol=1e-6)
    np.testing.assert_array_equal(
        results.curves["performance"], results.curve_matrix(results.runs["run_id"])[1].ravel()
    )


def test_settings_and_diagnostics_are_null_where_unused():
    algorithms = {"left": {"diagnostics": True, "hidden": [[], [4, 2]]}, "right": {"steps": 40}}
    results = bc.run(study(algorithms=algorithms, seeds=1), "out")
    assert results.setting_names == ["diagnostics", "hidden", "stepsize"]
    assert results.runs["hidden"].to_list() == [[], [4, 2], None]
    assert results.curves["h"].to_list() == [0, -1, -2, -3] * 2 + [None] * 4
    assert results.curves["step"].to_list() == [25, 50, 75, 100] * 2 + [10, 20, 30, 40]
    assert "h" not in results.filter(label="right").curves.columns
    with pytest.raises(bc.InputError, match="differ in length"):
        results.curve_matrix(results.runs["run_id"])
    with pytest.raises(bc.InputError, match="Did you mean 'performance'"):
        results.curve_matrix(results.runs["run_id"], "performanse")
    with pytest.raises(bc.InputError, match="no run 'x'"):
        results.curve_matrix(["x"])
