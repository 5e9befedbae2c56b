"""Each interval reaches the coverage that docs/statistics.md states for it."""

import re
from pathlib import Path

import pytest
from coverage_simulation import INTERVALS, SHAPES, coverage

MANUAL = (Path(__file__).parents[2] / "docs" / "statistics.md").read_text(encoding="utf-8")
STUDIES = 400


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("name", INTERVALS)
def test_coverage_at_thirty_seeds_is_as_stated(name, shape):
    row = re.search(rf"^\| {name} \|(.*)\|$", MANUAL, re.MULTILINE)[1]
    stated = int(row.split("|")[list(SHAPES).index(shape)].split("/")[1]) / 100
    noise = (stated * (1 - stated) / STUDIES) ** 0.5
    assert coverage(name, shape, 30, STUDIES) == pytest.approx(stated, abs=3 * noise + 0.01)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("name", ["Tolerance", "Median", "Failure rate", "Improvement"])
def test_distribution_free_intervals_keep_their_promise(name, shape):
    assert coverage(name, shape, 46, 1000) >= 0.93  # Three standard errors below 95%.
