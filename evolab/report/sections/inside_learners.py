"""What each learner saw, and the tables that it left."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from evolab.learners.declaration import ResultTable, Table
from evolab.learners.result_tables import INPUT
from evolab.report.analysis import Analysis, Leaderboard, aim
from evolab.report.declared_tables import SPREAD, figures, plot_fault, problems, shown
from evolab.report.markup import METRIC_NAMES, code, count, percent, prose, table
from evolab.report.page.blocks import Block, Chart
from evolab.study.definition.schema import LearnerTable

SUMMARY = "Inside the learners"


def blocks(analysis: Analysis, protocol: str) -> Iterator[Block]:
    """The input sizes, then each learner's own tables and those of its plots that are not curves."""
    board, evidence, aimed = analysis.protocols[protocol], analysis.evidence, aim(analysis.evidence)
    yield from _inputs(analysis, board)
    for name, facts in board.facts.learners.items():
        yield from (f"⚠️ {code(name)}: {prose(problem)}" for problem in problems(facts))
        for way, columns in shown(facts):
            if way.caption:
                yield f"{code(name)}: {prose(way.caption)}:"
                yield _own_table(way, _named(columns, evidence.study.learners[name]), aimed)
            plot = way.plot
            if plot and plot.kind != "lines" and not plot_fault(plot, columns):
                path = f"plots/{protocol}/{name}.{plot.name}.svg"
                caption = f"{name}: {plot.caption.replace('{metric}', METRIC_NAMES[aimed])}"
                (column,) = plot.columns
                if plot.kind == "grid":
                    yield Chart(path, caption, "matrix", _grid(columns, column))
                else:
                    yield Chart(path, caption, "pixels", {"values": columns[column]})
        if activations_path(protocol, name) in evidence.record.pictures:
            yield f"{code(name)}: test images above their mean activations in an early, a middle and a late layer:"
            yield f"![]({activations_path(protocol, name)})"


def activations_path(protocol: str, learner: str) -> str:
    """Where the picture of a network's activations lies."""
    return f"pictures/{protocol}/{learner}.activations.jpg"


def _inputs(analysis: Analysis, board: Leaderboard) -> Iterator[str]:
    """The size at which each learner read the images, and whether it mirrored them."""
    rows = []
    for name, facts in board.facts.learners.items():
        seen = [figures(facts.tables.get(INPUT), column) for column in ("height", "width", "flips")]
        if all(seen) and not analysis.evidence.study.learners[name].members:
            height, width, share = (column[0] for column in seen)
            flips = {0.0: "no", 1.0: "yes"}.get(share, f"on {percent(share, 0)} of the splits")
            rows.append([code(name), f"{width:.0f}×{height:.0f}", flips])
    if rows:
        yield (
            "What each learner saw. An ensemble sees what its members do. Unless `flip` is set, a network trains on "
            "mirror images only where its training images show that they keep the labels."
        )
        yield table(["Learner", "Input size", "Mirror images"], rows, left=3)


def _named(columns: Table, entry: LearnerTable) -> Table:
    """An ensemble knows its members by number, and the study by id."""
    ids = [f"{m.of} #{copy + 1}" if m.count > 1 else m.of for m in entry.members for copy in range(m.count)]
    return columns | {"member": ids} if len(columns.get("member", ())) == len(ids) > 0 else columns


def _own_table(way: ResultTable, columns: Table, aimed: str) -> str:
    spreads = {axis.column + SPREAD for axis in way.plot.panels} if way.plot else set()
    names = [name for name in columns if name not in spreads]
    labels = {axis.column: axis.label_for(aimed) for axis in way.headings}
    header = [prose(labels.get(name, name.replace("_", " ").capitalize())) for name in names]
    return table(header, zip(*([_cell(name, value) for value in columns[name]] for name in names), strict=True))


def _cell(column: str, value: Any) -> str:
    if value is None:
        return "–"
    if isinstance(value, bool):
        return "yes" if value else ""
    if isinstance(value, str | list):
        return code(value)
    if column.endswith(("accuracy", "disagreement", "_share")):
        return percent(value)
    return count(value) if column in ("operations", "parameters") else f"{value:.4g}"


def _grid(grid: Table, score: str) -> dict[str, Any]:
    """The last setting runs across, and all others down. A setting that has no score leaves its cell empty."""
    *others, across = [key for key in grid if key != score]
    tops = [str(value) for value in grid[across]]
    sides = [", ".join(str(grid[key][point]) for key in others) for point in range(len(tops))]
    rows, columns = list(dict.fromkeys(sides)), list(dict.fromkeys(tops))
    values = np.full((len(rows), len(columns)), np.nan)
    for row, column, accuracy in zip(sides, tops, np.array(grid[score], dtype=float), strict=True):
        values[rows.index(row), columns.index(column)] = 100 * accuracy
    return {"values": values, "rows": rows, "columns": columns, "x": across, "y": ", ".join(others), "digits": 1}
