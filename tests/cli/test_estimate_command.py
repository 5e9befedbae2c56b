import json
import runpy
from pathlib import Path

import polars as pl
import pytest
from known_logs import Process
from numpy.testing import assert_allclose

import biconjugate as bc

LOG = Process.random().log(0, 100, limit=5)
ESTIMATE = "estimate log.csv --features state --discount 0.9"


def test_json_has_the_value_and_its_interval(command):
    LOG.rename({"reward": "pay", "behaviour_prob": "mu"}).write_csv("log.csv")
    code, output, _ = command(f"{ESTIMATE} --json --reward pay --behaviour-prob mu --out fit")
    printed, expected = json.loads(output), bc.estimate(LOG, "state", discount=0.9)
    assert code == 0
    for name in ("value", "low", "high"):
        assert printed[name] == pytest.approx(getattr(expected, name))


def test_saved_values_stay_text_and_the_model_values_new_rows(command):
    LOG.with_columns(episode=pl.format("=1+{}", "episode")).write_csv("log.csv")
    code, output, _ = command(f"{ESTIMATE} --out fit")
    assert code == 0 and output.startswith(Path("fit/report.txt").read_text())
    values = pl.read_csv("fit/values.csv")
    assert values.row(0)[:2] == (2, "'=1+0")
    assert command("predict fit/model.safetensors log.csv --out new.csv")[0] == 0
    assert_allclose(pl.read_csv("new.csv")["value"], values["value"])


def test_errors_are_one_line_and_inputs_are_never_overwritten(command):
    LOG.write_csv("values.csv")
    code, output, errors = command("estimate values.csv --features state --discount 0.9 --out .")
    assert (code, output) == (1, "") and "is an input" in errors
    assert pl.read_csv("values.csv").equals(LOG)
    code, _, errors = command("estimate values.csv --features state --discount 2")
    assert (code, errors) == (1, "Error: discount = 2.0: must be a number from 0 to 1.\n")


def test_the_worked_example_finds_its_known_answer(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "logged_values.py"))
    assert example["result"].low < example["truth"] < example["result"].high
    assert example["result"].concerns == []
