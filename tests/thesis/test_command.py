from dataclasses import replace
from pathlib import Path

import pytest

from biconjugate.thesis import chapter3
from biconjugate.thesis.catalogue import FIGURES
from biconjugate.thesis.findings import Finding
from biconjugate.thesis.page import Page

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def reproduce(terminal):
    return lambda line: terminal(f"reproduce {line}")


def test_the_cost_comes_first_and_finished_work_is_kept(reproduce, monkeypatch):
    def few_walks(scale):
        return replace(chapter3.random_walks(scale), draws=100, size=50)

    monkeypatch.setitem(FIGURES, "3.2", replace(FIGURES["3.2"], jobs=[few_walks]))
    assert reproduce("3.2 --dry-run")[1].startswith("Estimated cost at the quick scale: about")
    assert not Path("results").exists()
    for shard in "0/2", "1/2":
        assert "This shard is done" in reproduce(f"3.2 --shard {shard}")[1]
    code, printed = reproduce("3.2")
    assert code == 0 and printed.startswith("Estimated cost at the quick scale: no new runs")
    assert "100 random draws" in printed and "Verdict: " in printed
    assert Path("results/thesis/quick/thesis/3.2.png").is_file()


def test_publishing_keeps_other_figures_and_larger_scales(reproduce):
    assert "Verdict: reproduced" in reproduce("6.1 --scale standard --publish docs")[1]
    assert "keeps its version" in reproduce("6.2 6.1 --publish docs")[1]
    page = Path("docs/thesis.md").read_text(encoding="utf-8")
    assert "| standard | 1 reproduced |" in page and "## Figure 6.2" in page
    assert Finding.load(Path("docs/thesis/6.1.csv")).scale == "standard"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("4.7", "Unknown figure '4.7'"),
        ("4.4 --scale huge", "'huge' is not one of"),
        ("6.1 --shard 2/2", "must be I/N"),
        ("6.1 --publish mine", "will not be replaced"),
        ("6.1 --publish damaged", "is not a table of findings"),
    ],
)
def test_bad_input_is_refused_before_any_work(reproduce, line, message):
    for path in Path("mine/thesis.md"), Path("damaged/thesis/4.4.csv"):
        path.parent.mkdir(parents=True)
        path.write_text("My own text")
    code, printed = reproduce(line)
    assert code != 0 and message in printed and len(printed.splitlines()) == 1
    assert not Path("results").exists() and Path("mine/thesis.md").read_text() == "My own text"


def test_the_manual_is_what_its_tables_say():
    """The published tables are also the fixtures of their format."""
    page = Page(DOCS)
    text = page.path.read_text(encoding="utf-8")
    assert text == page.text()
    for id, figure in FIGURES.items():
        assert f"## {figure.name}\n" in text and page.image(id).is_file()
