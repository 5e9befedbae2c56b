"""From a figure's declaration to its picture and its finding."""

import io

import numpy as np
from PIL import Image

from biconjugate.thesis.figures import Canvas, Figure
from biconjugate.thesis.findings import Finding
from biconjugate.thesis.jobs import Lab

_DOTS_PER_INCH = 80


def core_seconds(figure: Figure, scale: str, lab: Lab) -> float:
    """Estimate what is left to run, apart from what earlier estimates in `lab` have counted."""
    return sum(declare(scale).core_seconds(lab) for declare in figure.jobs)


def reproduce(figure: Figure, scale: str, lab: Lab) -> tuple[Finding, bytes] | None:
    """Run what is missing, and return the finding and a PNG. A shard only runs its part."""
    jobs = [declare(scale) for declare in figure.jobs]
    data = [job.run(lab) for job in jobs]
    if lab.shard is not None:
        return None
    canvas = Canvas(layout="constrained")
    with np.errstate(invalid="ignore", divide="ignore"):  # Lost runs are NaN, and stay so.
        claims = figure.analyse(canvas, *data)
    size = jobs[-1].describe(data[-1]) if jobs else "solved exactly, alike at every scale"
    return Finding(scale, size, any(job.shortened for job in jobs), claims), _png(canvas)


def _png(canvas: Canvas) -> bytes:
    """Use a palette, which makes the manual's pictures a third of the size."""
    drawn, small = io.BytesIO(), io.BytesIO()
    canvas.savefig(drawn, format="png", dpi=_DOTS_PER_INCH)
    picture = Image.open(drawn).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE)
    picture.save(small, format="png")
    return small.getvalue()
