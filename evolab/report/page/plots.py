"""Drawing plots as SVG. Text stays text, so the reader's fonts show any script, on a white card for any theme."""

import io
import textwrap
import unicodedata
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import BoundaryNorm
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.textpath import text_to_path
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator

from evolab.report.markup import printable

STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "evolab",
    "text.parse_math": False,
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e5e5e5",
    "legend.frameon": False,
}
LABEL_LENGTH, HEADING_LENGTH = 26, 80
WIDE_RANGE = 1000  # from the lowest point of a plot to its highest, beyond which a linear axis hides the low ones
ROW_INCHES, HEADING_HEIGHT = 0.2, 1.15
MARGIN_COLOUR = "#dddddd"
VERDICT_COLOURS = {"better": "#007A59", "worse": "#C24E00", "equivalent": "#0072B2", "undecided": "#666666"}


def draw(kind: str, data: dict[str, Any]) -> bytes:
    """The SVG of one of `KINDS`."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(STYLE)
        warnings.filterwarnings("ignore", "Glyph .* missing")  # only measured here, never drawn
        buffer = io.BytesIO()
        KINDS[kind](**data).savefig(
            buffer, format="svg", bbox_inches="tight", pad_inches=0.2, metadata={"Date": None, "Creator": None}
        )
    return buffer.getvalue()


def differences(panels: list[dict[str, Any]]) -> Figure:
    """A row a comparison, under the heading of its question, with zero as a line and its margin as a band."""
    headings = [_headings([row["heading"] for row in panel["rows"]]) for panel in panels]
    heights = [sum(1 + HEADING_HEIGHT * len(lines) for lines in own) + 0.4 for own in headings]
    figure = Figure(figsize=(4.4, ROW_INCHES * sum(heights) + 0.7 * (len(panels) - 1)))
    spacing = {"hspace": 0.7 / (ROW_INCHES * np.mean(heights)), "left": 0, "right": 1, "bottom": 0, "top": 1}
    grid = figure.subplots(len(panels), squeeze=False, height_ratios=heights, gridspec_kw=spacing)
    font = FontProperties(size=STYLE["font.size"])
    labels = [row["label"] for panel in panels for row in panel["rows"]]
    indent = 12 + max(text_to_path.get_text_width_height_descent(label, font, False)[0] for label in labels)
    for axes, panel, wrapped, height in zip(grid.flat, panels, headings, heights, strict=True):
        beside: dict[str, Any] = {"xycoords": ("axes fraction", "data"), "textcoords": "offset points", "va": "center"}
        place = -0.3
        for row, lines in zip(panel["rows"], wrapped, strict=True):
            for line in lines:
                place += HEADING_HEIGHT
                axes.annotate(line, (0, place + 0.05), (-indent - 8, 0), fontweight="bold", **beside)
            place += 1
            colour, span = VERDICT_COLOURS[row["verdict"]], [place - 0.5, place + 0.5]
            axes.fill_betweenx(span, -row["margin"], row["margin"], color=MARGIN_COLOUR, linewidth=0)
            axes.plot([0, 0], span, color="black", linewidth=0.8, solid_capstyle="butt")
            axes.plot([row["low"], row["high"]], [place, place], color=colour, linewidth=2)
            fill = "white" if row["verdict"] == "undecided" else colour
            axes.plot(row["difference"], place, "o", color=colour, markerfacecolor=fill, markersize=5.5)
            axes.annotate(row["label"], (0, place), (-indent, 0), **beside)
            axes.annotate(row["verdict"], (1, place), (8, 0), color=colour, **beside)
        axes.set(xlabel=f"{panel['x']}; grey band: the margin", ylim=(height + 0.4, 0), yticks=[])
        axes.spines["left"].set_visible(False)
    return figure


def _headings(texts: list[str]) -> list[list[str]]:
    """The lines above each row. There are none where the row above has the same heading."""
    pairs = zip(texts, ["", *texts], strict=False)
    return [[] if text == above else textwrap.wrap(text, HEADING_LENGTH) for text, above in pairs]


def curves(panels: list[dict[str, Any]]) -> Figure:
    """Lines, with bands where they have `low` and `high`.

    A panel's axis is logarithmic if it has `ticks` or `costs`, and has a step for each of any `names`.
    With `above`, a second axis on top names some places.
    """
    columns = min(2, len(panels))
    rows = -(-len(panels) // columns)
    figure = Figure(figsize=(5.5 if columns == 1 else 8, 3 * rows))
    spacing = {"wspace": 0.3, "hspace": 0.45 if "title" in panels[0] else 0.28}
    grid = figure.subplots(rows, columns, squeeze=False, gridspec_kw=spacing)
    for spare in grid.flat[len(panels) :]:
        spare.remove()
    for axes, panel in zip(grid.flat, panels, strict=False):
        if "margin" in panel:
            axes.axhspan(-panel["margin"], panel["margin"], color=MARGIN_COLOUR, linewidth=0)
            axes.axhline(0, color="black", linewidth=0.8)
        for line in panel["lines"]:
            _line(axes, line)
        if "ticks" in panel:
            axes.set_xscale("log")
            axes.minorticks_off()
            axes.set_xticks(panel["ticks"], [f"{tick:,}" for tick in panel["ticks"]])
        elif "costs" in panel:
            axes.set_xscale("log")
            axes.minorticks_off()
            axes.margins(x=0.08)
            low, high = axes.get_xlim()
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5) if high < 100 * low else (1,)))
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        elif "names" in panel:
            axes.set_xticks(range(len(panel["names"])), map(_label, panel["names"]))
        else:
            if any(x >= 1e4 for line in panel["lines"] for x in line["x"]):
                axes.xaxis.set_major_formatter(EngFormatter(sep=""))
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
        if "above" in panel:
            above = axes.secondary_xaxis("top")
            above.set_xticks(panel["above"]["x"], map(_label, panel["above"]["names"]))
            above.minorticks_off()
            above.set_xlabel(panel["above"]["label"])
        heights = [y for line in panel["lines"] for y in line["y"] if y is not None]
        if 0 < WIDE_RANGE * min(heights, default=0) < max(heights, default=0):
            axes.set_yscale("log")
            axes.yaxis.set_major_formatter("{x:g}")
            axes.set_ylim(bottom=min(heights) / 2)
        axes.set(xlabel=panel["x"], ylabel=panel["y"])
        axes.set_title(panel.get("title", ""), fontsize=9, fontweight="bold")
        axes.grid()
    if any(line["label"] for line in panels[0]["lines"]):
        grid[0, -1].legend(loc="upper left", bbox_to_anchor=(1.02, 1))
    return figure


def _line(axes: Axes, line: dict[str, Any]) -> None:
    x, y, colour = np.array(line["x"]), np.array(line["y"]), line["colour"]
    if "low" in line and x.min() == x.max():
        axes.vlines(x[0], min(line["low"]), max(line["high"]), color=colour, alpha=0.3, linewidth=4)
    elif "low" in line:
        axes.fill_between(x, line["low"], line["high"], color=colour, alpha=0.15, linewidth=0)
    marker, size = "o" if len(x) <= 12 else "", 5.5 if "hollow" in line else 3
    axes.plot(x, y, line["dash"], color=colour, label=line["label"], marker=marker, markersize=size)
    if any(line.get("hollow", ())):
        axes.plot(x[line["hollow"]], y[line["hollow"]], "o", color=colour, markerfacecolor="white", markersize=size)


def matrix(values: list[Any], rows: list[str], columns: list[str], x: str, y: str, digits: int) -> Figure:
    """A grid of numbers, shaded by their size. None leaves a cell empty."""
    cells = np.array(values, dtype=float)
    known = np.ma.masked_invalid(cells)
    figure = Figure(figsize=(0.6 + (0.36 + 0.25 * digits) * len(columns), 0.4 + 0.34 * len(rows)))
    axes = figure.subplots()
    axes.pcolormesh(np.arange(len(columns)), np.arange(len(rows)), known, cmap="Blues", shading="nearest")
    for (row, column), value in np.ndenumerate(cells):
        if np.isfinite(value) and round(value, digits):
            colour = "white" if value > known.min() + 0.55 * known.ptp() else "black"
            axes.text(column, row, f"{value:.{digits}f}", ha="center", va="center", color=colour, fontsize=8)
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(range(len(columns)), map(_label, columns), **(slant if max(map(len, columns)) > 4 else {}))
    axes.set_yticks(range(len(rows)), map(_label, rows))
    axes.set(xlabel=printable(x), ylabel=printable(y), ylim=(len(rows) - 0.5, -0.5))
    return figure


def pixels(values: list[Any]) -> Figure:
    """A map over an image's pixels. Each shade is one path, since `imshow` would embed a PNG."""
    cells = np.nan_to_num(np.array(values, dtype=float))
    figure = Figure(figsize=(3.2, 2.6))
    axes = figure.subplots()
    bounds = np.array(MaxNLocator(8).tick_values(0, max(cells.max(), 1)))
    shades = ScalarMappable(BoundaryNorm(bounds, 256), "viridis")
    levels = np.digitize(cells, bounds[1:-1])
    for level in np.unique(levels):
        boxes = []
        for top, row in enumerate(levels == level):
            for left, right in np.flatnonzero(np.diff(row, prepend=False, append=False)).reshape(-1, 2):
                boxes.append([(left, top), (right, top), (right, top + 1), (left, top + 1)])
        colour = shades.cmap(shades.norm(bounds[level : level + 2].mean()))
        axes.add_patch(PathPatch(Path.make_compound_path_from_polys(np.array(boxes)), color=colour, linewidth=0.3))
    axes.set(xlim=(0, cells.shape[1]), ylim=(len(cells), 0), aspect="equal")
    axes.set_axis_off()
    figure.colorbar(shades, ax=axes, label="Multiples of the mean")
    return figure


KINDS: dict[str, Callable[..., Figure]] = {kind.__name__: kind for kind in (differences, curves, matrix, pixels)}


def _label(name: str) -> str:
    name = printable(name)
    # Names often differ only at their ends, so the middle is what goes.
    wide = any(unicodedata.east_asian_width(character) == "W" for character in name)
    half = LABEL_LENGTH // (4 if wide else 2)
    return name if len(name) <= 2 * half else f"{name[:half]}…{name[-half:]}"
