"""What each learner saw, and the tables that it left."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from evolab.report.analysis import Analysis, Leaderboard, aim
from evolab.report.learner_tables import GRID, IMPORTANCE, INPUT, PRINTED, label_of
from evolab.report.markup import METRIC_NAMES, code, count, percent, prose, table
from evolab.report.page.blocks import Block, Chart
from evolab.report.record import Table
from evolab.study.definition.schema import LearnerTable

SUMMARY = "Inside the learners"


def blocks(analysis: Analysis, protocol: str) -> Iterator[Block]:
    """The input sizes, then each learner's own tables and plots."""
    board, evidence, aimed = analysis.protocols[protocol], analysis.evidence, aim(analysis.evidence)
    yield from _inputs(analysis, board)
    for name, facts in board.facts.learners.items():
        for key, caption in PRINTED.items():
            if key in facts.tables:
                yield f"{code(name)}: {caption}:"
                yield _own_table(_named(facts.tables[key], evidence.study.learners[name]), aimed)
        if grid := facts.tables.get(GRID):
            caption = f"{name}: {METRIC_NAMES[aimed]} (%) in the inner folds of its grid search"
            yield Chart(f"plots/{protocol}/{name}.{GRID}.svg", caption, "matrix", _grid(grid))
        if importance := facts.tables.get(IMPORTANCE):
            caption, data = f"{name}: feature importance of each pixel", {"values": importance["pixels"]}
            yield Chart(f"plots/{protocol}/{name}.{IMPORTANCE}.svg", caption, "pixels", data)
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
        seen = facts.tables.get(INPUT)
        if seen and not analysis.evidence.study.learners[name].members:
            (height,), (width,), (share,) = (seen[key] for key in ("height", "width", "flips"))
            flips = {0: "no", 1: "yes"}.get(share, f"on {percent(share, 0)} of the splits")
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


def _own_table(columns: Table, aimed: str) -> str:
    def cell(name: str, value: Any) -> str:
        if isinstance(value, bool):
            return "yes" if value else ""
        if value is None or isinstance(value, str):
            return "–" if value is None else code(value)
        if name.endswith(("accuracy", "disagreement")):
            return percent(value)
        return count(value) if name in ("operations", "parameters") else f"{value:.4g}"

    header = [prose(label_of(name, aimed)) for name in columns]
    return table(header, zip(*([cell(name, v) for v in values] for name, values in columns.items()), strict=True))


def _grid(grid: Table) -> dict[str, Any]:
    """The last setting runs across, and all others down."""
    *others, across = [key for key in grid if key != "inner_accuracy"]
    labels = [", ".join(grid[key][point] for key in others) for point in range(len(grid[across]))]
    rows, columns = list(dict.fromkeys(labels)), list(dict.fromkeys(grid[across]))
    values = np.zeros((len(rows), len(columns)))
    for row, column, accuracy in zip(labels, grid[across], grid["inner_accuracy"], strict=True):
        values[rows.index(row), columns.index(column)] = 100 * accuracy
    return {"values": values, "rows": rows, "columns": columns, "x": across, "y": ", ".join(others), "digits": 1}
