"""Drawing plots as SVG. Text stays text, so the reader's fonts show any script, on a white card for any theme."""

import io
import unicodedata
import warnings
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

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
LABEL_LENGTH = 26


def draw(kind: str, data: dict[str, Any]) -> bytes:
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(STYLE)
        warnings.filterwarnings("ignore", "Glyph .* missing")  # only measured here, never drawn
        buffer = io.BytesIO()
        figure = {f.__name__: f for f in (intervals, curves, matrix, importance, scatter)}[kind](**data)
        figure.savefig(
            buffer, format="svg", bbox_inches="tight", pad_inches=0.2, metadata={"Date": None, "Creator": None}
        )
    return buffer.getvalue()


def intervals(rows: list[Any], baseline: float, label: str) -> Figure:
    figure = Figure(figsize=(6, 0.5 + 0.3 * len(rows)))
    axes = figure.subplots()
    for place, (_, colour, mean, low, high) in enumerate(rows):
        axes.plot([low, high], [place, place], color=colour, linewidth=2)
        axes.plot(mean, place, "o", color=colour)
    # A far-off baseline would squeeze the intervals into dots.
    if min(row[3] for row in rows) - baseline < 20:
        axes.axvline(baseline, color="#666666", linestyle=":")
        label += "; dotted: always the commonest class"
    axes.set_yticks(range(len(rows)), [row[0] for row in rows])
    axes.set(xlabel=label, ylim=(len(rows) - 0.5, -0.5))
    axes.grid(axis="x")
    return figure


def curves(panels: list[dict[str, Any]]) -> Figure:
    columns = min(2, len(panels))
    rows = len(panels) // columns
    figure = Figure(figsize=(5.5 if columns == 1 else 8, 3 * rows))
    grid = figure.subplots(rows, columns, squeeze=False, gridspec_kw={"wspace": 0.3, "hspace": 0.28})
    for axes, panel in zip(grid.flat, panels, strict=True):
        for name, colour, dash, x, y in panel["lines"]:
            axes.plot(x, y, dash, color=colour, label=name, marker="o" if len(x) <= 12 else "", markersize=3)
        ends = [x[-1] for *_, x, _ in panel["lines"] if x]
        if ends and max(ends) >= 1e4:
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
        axes.set(xlabel=panel["x"], ylabel=panel["y"])
        axes.grid()
    grid[0, -1].legend(loc="upper left", bbox_to_anchor=(1.02, 1))
    return figure


def matrix(values: list[Any], rows: list[str], columns: list[str], x: str, y: str, digits: int) -> Figure:
    cells = np.array(values)
    figure = Figure(figsize=(0.6 + (0.36 + 0.25 * digits) * len(columns), 0.4 + 0.34 * len(rows)))
    axes = figure.subplots()
    axes.pcolormesh(np.arange(len(columns)), np.arange(len(rows)), cells, cmap="Blues", shading="nearest")
    for (row, column), value in np.ndenumerate(cells):
        if round(value, digits):
            colour = "white" if value > cells.min() + 0.55 * np.ptp(cells) else "black"
            axes.text(column, row, f"{value:.{digits}f}", ha="center", va="center", color=colour, fontsize=8)
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(range(len(columns)), map(_label, columns), **(slant if max(map(len, columns)) > 4 else {}))
    axes.set_yticks(range(len(rows)), map(_label, rows))
    axes.set(xlabel=x, ylabel=y, ylim=(len(rows) - 0.5, -0.5))
    return figure


def importance(values: list[Any]) -> Figure:
    figure = Figure(figsize=(3.2, 2.6))
    axes = figure.subplots()
    figure.colorbar(axes.imshow(values, cmap="viridis", interpolation="none"), label="Multiples of the mean")
    axes.set_axis_off()
    return figure


def scatter(groups: list[Any]) -> Figure:
    figure = Figure(figsize=(5, 3.8))
    axes = figure.subplots()
    marks = [
        axes.plot(x, y, "os^D"[index % 4], color=colour, markersize=3.5, markeredgewidth=0)[0]
        for index, (_, colour, x, y) in enumerate(groups)
    ]
    axes.legend(marks, [f" {_label(group[0])}" for group in groups], loc="upper left", bbox_to_anchor=(1.02, 1))
    axes.set(xlabel="First component", ylabel="Second component", xticks=[], yticks=[])
    return figure


def _label(name: str) -> str:
    name = printable(name)
    # Names often differ only at their ends, so the middle is what goes.
    wide = any(unicodedata.east_asian_width(character) == "W" for character in name)
    half = LABEL_LENGTH // (4 if wide else 2)
    return name if len(name) <= 2 * half else f"{name[:half]}…{name[-half:]}"
