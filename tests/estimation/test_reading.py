import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from known_logs import Process

import biconjugate as bc
from biconjugate.estimation.reading import csv_file

LOG = Process.random(states=3).log(0, 12, limit=5, with_next=True).drop("action")
LOG = LOG.with_columns(x=pl.col("step") * 0.25, next_x=pl.col("step") * 0.25 + 0.25)
LOG = LOG.with_columns(pl.when(~pl.col("terminated")).then("next_x"))
CLEAN = LOG.write_csv()
SMALL = (
    "episode,x,reward,terminated,behaviour_prob,target_prob\n"
    "1,0.5,1,false,0.5,0.25\n1,1.5,2,true,0.5,0.75\n2,2.5,3,true,0.4,0.6\n"
)


def answer(log, features="state,x", **options):
    result = bc.estimate(log, features, discount=0.9, **options)
    return pytest.approx([result.value, result.low, result.high, *result.values])


@pytest.fixture
def saved(tmp_path):
    def saved(text):
        (tmp_path / "log [1].csv").write_bytes(text.encode())
        return tmp_path / "log [1].csv"

    return saved


def in_header(change):
    return lambda text: change(text.partition("\n")[0]) + "\n" + text.partition("\n")[2]


def german(text):
    text = text.replace(",", ";").replace(".", ",")
    return text.replace("true", "WAHR").replace("false", "FALSCH")


SPELLINGS = {
    "clean": str,
    "decimal commas": german,
    "quoted decimal commas": lambda text: re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', text),
    "tabs": lambda text: text.replace(",", "\t"),
    "bom and crlf": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "headers": in_header(lambda line: line.upper().replace("_", " ").replace(",", " , ")),
    "american": lambda text: text.replace("behaviour", "behavior"),
    "capitals": lambda text: text.replace("true", "TRUE").replace("false", "FALSE"),
    "empty rows": lambda text: text.replace("\n", "\n\n,,,\n  \n"),
    "title": lambda text: 'Reward log, 5" disks\nepisode,all\n\n' + text,
    "everything": lambda text: "\ufeffLog;;\r\n\r\n" + german(text).replace("\n", ";\r\n"),
    "spaces": lambda text: text.replace(",", ", "),
    "quotes": lambda _: LOG.with_columns(note=pl.lit('a,\n"b"')).write_csv(quote_style="always"),
    "stray quotes": lambda text: text.replace("\n", ',5" disk\n'),
}


@pytest.mark.parametrize("block", [300, 2**22])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_file_as_people_save_it_gives_the_same_answer(saved, spelling, block, monkeypatch):
    monkeypatch.setattr(csv_file, "_BLOCK_CHARACTERS", block)
    assert answer(saved(SPELLINGS[spelling](CLEAN))).expected == answer(LOG)


def test_every_kind_of_table_gives_the_same_answer(tmp_path, saved):
    LOG.write_parquet(tmp_path / "log [1].PARQUET")
    frame = pd.read_csv(saved(CLEAN))
    arrays = {name: LOG[name].to_numpy() for name in LOG.columns}
    tables = [tmp_path / "log [1].PARQUET", LOG.lazy(), frame, frame.convert_dtypes(), arrays]
    tables += [frame.astype({"state": "category"}), frame.to_records(index=False)]
    for table in tables:
        assert answer(table).expected == answer(LOG)


def test_a_column_of_vectors_is_several_features():
    log = LOG.drop("next_state", "next_x").with_columns(y=pl.col("x") ** 2)
    arrays = {name: log[name].to_numpy() for name in log.columns}
    expected = answer(log, "x,y")
    assert answer(arrays | {"v": log.select("x", "y").to_numpy()}, "v").expected == expected
    assert answer(log.with_columns(v=pl.concat_list("x", "y")), "v").expected == expected


def test_columns_can_be_renamed_and_numbers_taken_as_names():
    parts = ["episode", "step", "reward", "terminated", "behaviour_prob", "target_prob"]
    names = {part: f"c{index}" for index, part in enumerate(parts)}
    log = LOG.with_columns(pl.col("state", "next_state").str.slice(1).cast(int))
    log = log.rename(names | {"next_state": "to", "next_x": "x2"})
    assert answer(log, categorical="state", next_features="to,x2", **names).expected == answer(LOG)


def test_long_episode_numbers_stay_apart(saved):
    log = LOG.with_columns(pl.col("episode") + 2**60)
    assert answer(saved(log.write_csv())).expected == answer(LOG)


@pytest.mark.parametrize("kind", [pl.Date, pl.Datetime("ms"), pl.Datetime("ms", "UTC")])
def test_times_may_give_the_order(saved, kind):
    times = LOG.with_columns((pl.col("step") ** 2).cast(kind)).reverse()
    for log in (times, saved(times.write_csv())):
        assert answer(log).expected[:3] == pytest.approx(answer(LOG).expected[:3])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("reward", "rewrd", "no column 'reward'. Did you mean 'rewrd'"),
        (",target_prob", ",other", "no column 'target_prob'"),
        ("behaviour_prob,target_prob", "propensity,pi", "'propensity' looks like a policy's"),
        ("target_prob", "reward", "'reward' and 'reward' clash"),
        ("1.5", "", "Row 3, column 'x': the cell is empty"),
        ("1.5", "1.5x", "Row 3, column 'x': '1.5x' is not a plain number"),
        ("0.5,1,", "O.5,1,", "Row 2, column 'x': 'O.5' is not a plain number"),
        ("1.5", "NaN", "Row 3, column 'x': 'NaN' is not a number"),
        (",3,", ",1e999,", "Row 4, column 'reward'"),
        ("0.4", "0", "Row 4, column 'behaviour_prob': 0 cannot be"),
        ("0.4", "40", "Row 4, column 'behaviour_prob': 40.0 is not a probability"),
        ("0.6", "-0.6", "Row 4, column 'target_prob': -0.6 is not a probability"),
        ("false", "maybe", "Row 2, column 'terminated': must be true or false"),
        ("\n2,", "\n\n\n1,", "Row 6, column 'episode': episode '1' goes on after its end in row 3"),
        ("\n2,", "\n,", "Row 4, column 'episode': the cell is empty"),
        ("\n2,", "\n1.23457E+17,", "Row 4, column 'episode'.* lost digits"),
        ("1.5", "1,5", "Row 3 should have 6 cells, but has 7"),
        ("1.5,", "", "Row 3 should have 6 cells, but has 5"),
        ("1.5", '"1.5', "Row 3 has a misplaced quote"),
        (",3,", ',"3,000",', "Row 4, column 'reward': '3,000' and '0.5' .* different marks"),
        ("episode", "3,1,1,true,1,1\nepisode", "Row 1 holds data, but the header is row 2"),
    ],
)
@pytest.mark.parametrize("block", [1, 2**22])
def test_bad_input_names_its_row_and_column(saved, old, new, message, block, monkeypatch):
    monkeypatch.setattr(csv_file, "_BLOCK_CHARACTERS", block)
    with pytest.raises(bc.InputError, match=message):
        answer(saved(SMALL.replace(old, new, 1)), "x")


@pytest.mark.parametrize("cell", ["5%", "$3", "(2)", "1 234,5", "2.5 kg"])
def test_amounts_never_become_categories(cell):
    with pytest.raises(bc.InputError, match="is not a plain number"):
        answer(LOG.drop("next_x", "next_state").with_columns(x=pl.lit(cell)))


@pytest.mark.parametrize(("mark", "other"), [".,", ",."])
def test_a_mark_that_may_separate_thousands_is_not_guessed(saved, mark, other):
    path = saved(f"episode;x;reward;terminated\n1;0;1{mark}234;1\n2;1;1{mark}234;1\n")
    with pytest.raises(bc.InputError, match=r"Row 2, column 'reward'.* may separate thousands"):
        answer(path, "x")
    assert answer(path, "x", decimal=mark).expected[0] == pytest.approx(1.234)
    assert answer(path, "x", decimal=other).expected[0] == pytest.approx(1234)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda log: log.with_columns(pl.col("step").clip(0, 3)), "step 3 .* is also in row"),
        (lambda log: log.filter(pl.int_range(pl.len()) != 14), "a row of this episode is missing"),
        (lambda log: log.with_columns(truncated=pl.col("step") == 1), "'truncated' is true"),
        (lambda log: log.drop("next_x"), "no column 'next_x'"),
        (lambda log: log.with_columns(next_x=None), "Row 0 .*'next_x': the cell is empty"),
        (lambda log: log.with_columns(x=np.nan), r"Row 0 \(counting from 0\), column 'x'"),
        (lambda log: log.with_columns(pl.col("state").replace("s1", "S0")), "is nearly"),
        (lambda log: log.with_columns(target_prob=0), "takes none of the logged actions"),
        (lambda log: log.clear(), "no rows"),
        (lambda log: {**log.to_dict(), "x": [1, 2]}, "'x' has 2 rows"),
        (lambda log: log.to_numpy(), "dictionary of arrays"),
        (lambda _: "absent.csv", "There is no file absent.csv"),
    ],
)
def test_bad_tables_are_refused(change, message):
    with pytest.raises(bc.InputError, match=message):
        answer(change(LOG))
