"""From a figure's declaration to its picture and its finding."""

import io

import numpy as np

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
    canvas, image = Canvas(layout="constrained"), io.BytesIO()
    with np.errstate(invalid="ignore", divide="ignore"):  # Lost runs are NaN, and stay so.
        claims = figure.analyse(canvas, *data)
    canvas.savefig(image, format="png", dpi=_DOTS_PER_INCH)
    size = jobs[-1].describe(data[-1]) if jobs else "solved exactly, alike at every scale"
    return Finding(scale, size, any(job.shortened for job in jobs), claims), image.getvalue()
