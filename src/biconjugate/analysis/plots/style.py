"""Colours, and the look that all plots share. Matplotlib's global settings are left alone."""

import math
import zlib
from collections import Counter
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb
from matplotlib.lines import Line2D

from biconjugate.analysis.comparison import Comparison
from biconjugate.analysis.wording import printable

INK, FAINT = "#333333", "#e6e6e6"

# From the colour-blind-safe schemes of Okabe and Ito, and of Paul Tol. Algorithms share a colour
# only if they are rarely compared, and then their lines differ.
_FAMILIES = {
    "#0072b2": ("qrc", "tdrc"),
    "#d55e00": ("dqn", "td"),
    "#009e73": ("qrc-huber", "tdrc-huber"),
    "#e69f00": ("q-learning", "vtrace", "tdc-abs"),
    "#cc79a7": ("qc", "tdc"),
    "#56b4e9": ("qc-ll", "htd", "tdrc-abs"),
    "#332288": ("gq", "gtd2"),
    "#882255": ("sbeed", "sbeed-mellowmax", "tdc-huber"),
    "#999933": ("gq-grad", "etd", "gtd2-abs"),
    "#44aa99": ("qrc-sep",),
    "#aa4499": ("qrc-grad",),
    "#000000": ("qrc-lambda", "gtd2-huber"),
}
_COLOURS = {name: shade for shade, names in _FAMILIES.items() for name in names}
_DASHES = ("-", "--", ":", "-.")


def colour(algorithm: str) -> str:
    """Return the colour that an algorithm has in every plot. Any name gets one."""
    others = list(_FAMILIES)[3:]
    return _COLOURS.get(algorithm) or others[zlib.crc32(algorithm.encode()) % len(others)]


def line_styles(comparisons: Sequence[Comparison]) -> dict[str, dict[str, Any]]:
    """Give each label its algorithm's colour. Variants differ by dashes, and later by shade."""
    labels = {(entry.label, entry.algorithm) for task in comparisons for entry in task.entries}
    uses: Counter[str] = Counter()
    styles = {}
    for label, algorithm in sorted(labels, key=lambda pair: (pair[0] != pair[1], pair)):
        base = colour(algorithm)
        turn, dash = divmod(uses[base], len(_DASHES))
        red, green, blue = (1 - (1 - part) * 0.6 ** (turn % 3) for part in to_rgb(base))
        styles[label] = {"color": to_hex((red, green, blue)), "linestyle": _DASHES[dash]}
        uses[base] += 1
    return styles


def plain(text: object, limit: int = 70) -> str:
    """Return users' text, shortened, in a form that Matplotlib does not read as mathematics."""
    shown = printable(text)
    if len(shown) > limit:  # Variants tend to differ at the end.
        shown = f"{shown[: limit // 2]}…{shown[-(limit // 2) :]}"
    return shown.replace("$", r"\$")


def dress(ax: Axes, title: str, x: str, y: str = "") -> None:
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_title(plain(title), fontsize=10, y=1.0, color=INK)
    ax.set_xlabel(plain(x), fontsize=9, color=INK)
    ax.set_ylabel(plain(y), fontsize=9, color=INK)
    ax.tick_params(labelsize=8, colors=INK)
    ax.set_axisbelow(True)


def add_legend(ax: Axes, styles: dict[str, dict[str, Any]]) -> None:
    """Put the legend between the title and the data, where it hides nothing."""
    labels = [plain(label, 50) for label in styles]
    room = 14 * ax.bbox.width / ax.figure.dpi  # In characters.
    columns = max(1, int(room // (max(map(len, labels), default=0) + 6)))
    ax.legend(
        [Line2D([], [], **style) for style in styles.values()],
        labels,
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=columns,
        fontsize=8,
        frameon=False,
        borderaxespad=0,
        columnspacing=1.2,
    )
    rows = math.ceil(len(labels) / columns)
    ax.set_title(ax.get_title(), fontsize=10, y=1.0, color=INK, pad=8 + 12 * rows)
