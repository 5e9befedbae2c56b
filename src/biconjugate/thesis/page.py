"""Findings as text: for the terminal, and as the page of the manual."""

import math
from collections import Counter
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from biconjugate.foundation.errors import InputError
from biconjugate.foundation.files import atomic_path
from biconjugate.thesis.catalogue import FIGURES
from biconjugate.thesis.claims import INCONCLUSIVE, NOT_REPRODUCED, REPRODUCED, Claim, Measure
from biconjugate.thesis.control import MARGINS
from biconjugate.thesis.findings import Finding
from biconjugate.thesis.jobs import SCALES

_MARK = "<!-- Written by `biconjugate reproduce`. Edit src/biconjugate/thesis instead. -->"


def cells(measure: Measure) -> tuple[str, str, str, str]:
    """Return a measure's name, its number with the interval, what is needed, and the reading."""
    value, above, below = measure.value, _number(measure.above), _number(measure.below)
    found = _number(value.estimate)
    if _number(value.low) != _number(value.high):
        found += f" [{_number(value.low)}, {_number(value.high)}]"
    needed = f"{above} to {below}"
    if math.isinf(measure.above) or math.isinf(measure.below):
        needed = f"below {below}" if math.isinf(measure.above) else f"above {above}"
    return measure.name, found, needed, measure.reading


def caption(claim: Claim) -> str:
    return f"{claim.quantity}." + " The claim needs over half of these." * claim.mostly


def _number(value: float) -> str:
    if abs(value) < 1e-9:
        return "0"
    text = (
        f"{value:,.0f}"
        if 1000 <= abs(value) < 1e6
        else f"{value:.{4 if abs(value - 1.5) <= 0.5 else 3}g}"
    )
    return text.replace("inf", "∞").replace("nan", "none").replace("-", "−").replace("e−", "e-")


def _tally(finding: Finding) -> str:
    counts = Counter(map(finding.verdict, finding.claims))
    verdicts = [name for name in (REPRODUCED, NOT_REPRODUCED, INCONCLUSIVE) if counts[name]]
    return ", ".join(f"{counts[name]} {name}" for name in verdicts)


class Page:
    """`thesis.md` in a folder, with its figures and tables in `thesis/`. It is made from those."""

    def __init__(self, folder: Path) -> None:
        self.path, self._parts = folder / "thesis.md", folder / "thesis"
        if self.path.exists() and _MARK.encode() not in self.path.read_bytes():
            raise InputError(f"{self.path} is not from this command, so it will not be replaced.")
        self._findings()

    def image(self, id: str) -> Path:
        return self._parts / f"{id}.png"

    def add(self, id: str, finding: Finding, image: bytes) -> bool:
        """Add a figure and return True, unless the page has it at a larger scale."""
        findings = self._findings()
        if id in findings and SCALES.index(findings[id].scale) > SCALES.index(finding.scale):
            return False
        with atomic_path(self.image(id)) as temporary:
            temporary.write_bytes(image)
        finding.save(self._parts / f"{id}.csv")
        with atomic_path(self.path) as temporary:
            temporary.write_text(self.text(), encoding="utf-8")
        return True

    def text(self) -> str:
        source = files(__package__).joinpath("page.md.jinja").read_text(encoding="utf-8")
        engine = Environment(trim_blocks=True, undefined=StrictUndefined)
        found = [(FIGURES[id], finding) for id, finding in self._findings().items()]
        helpers = {"cells": cells, "caption": caption, "tally": _tally, "margins": MARGINS}
        return f"{_MARK}\n" + engine.from_string(source).render(found=found, **helpers)

    def _findings(self) -> dict[str, Finding]:
        tables = {id: self._parts / f"{id}.csv" for id in FIGURES}
        return {id: Finding.load(path) for id, path in tables.items() if path.exists()}
