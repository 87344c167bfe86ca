"""How the learners' scores and losses moved while they trained."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from evolab.learners.declaration import Axis, Plot, Table
from evolab.learners.result_tables import TRAINING
from evolab.report.analysis import Analysis, Leaderboard, aim
from evolab.report.declared_tables import BUILT_IN, SPREAD, curves_of, figures
from evolab.report.markup import METRIC_NAMES, code, percent, printable, table
from evolab.report.page.blocks import Block, Chart
from evolab.report.page.lines import styles

SUMMARY = "Training curves"
NEAR = 0.01
DESCENT = ("step", "test_accuracy", "train_loss")  # the columns that make a table one of gradient descent


def blocks(analysis: Analysis, protocol: str) -> Iterator[Block]:
    """A plot for each kind of curve that some learner has left. Learners that declare equal plots share one."""
    board, aimed = analysis.protocols[protocol], aim(analysis.evidence)
    style, charts = styles(analysis.evidence.study.learners), []
    found = [(name, *curve) for name, facts in board.facts.learners.items() for curve in curves_of(facts)]
    shared: dict[Plot, dict[str, Table]] = {}
    for name, _, plot, columns in sorted(found, key=lambda curve: curve[1].order):
        shared.setdefault(plot, {})[name] = columns
    for plot, tables in shared.items():
        assert plot.x
        panels = [
            {
                "x": _label(plot.x, aimed),
                "y": _label(y, aimed),
                "lines": [style[name] | _line(own, plot.x.column, y.column) for name, own in tables.items()],
            }
            for y in plot.panels
        ]
        # A plug-in's file is named after a learner too, since two plug-ins may choose the same name.
        file = plot.name if any(plot == way.plot for way in BUILT_IN) else f"{next(iter(tables))}.{plot.name}"
        caption = plot.caption.replace("{metric}", METRIC_NAMES[aimed])
        charts.append(Chart(f"plots/{protocol}/{file}.svg", caption, "curves", {"panels": panels}))
    if not charts:
        return
    text = "Lines are means over the splits"
    if any("low" in line for chart in charts for panel in chart.data["panels"] for line in panel["lines"]):
        text += ", and bands are one standard deviation"
    text += ". Nothing is chosen by the test curves."
    if board.facts.kind == "draws":
        text += (
            f" They do not weight the test {analysis.noun}s, and those by step or epoch use only a sample of them, so "
            "they may end off the scores above."
        )
    yield f"{text} The numbers are in [curves/{protocol}](curves/{protocol})."
    yield from charts
    yield from _searches(board)
    if not board.facts.leaks:
        yield from _descents(board, METRIC_NAMES[aimed])


def _scale(column: str) -> int:
    return 100 if column.endswith("accuracy") else 1


def _label(axis: Axis, aimed: str) -> str:
    label = printable(axis.label_for(aimed))
    return f"{label} (%)" if _scale(axis.column) == 100 and "%" not in label else label


def _line(own: Table, x: str, y: str) -> dict[str, Any]:
    """The points that are known. A band ends at 100%, and at zero unless the line goes below that."""
    scale = _scale(y)
    known = [place for place, point in enumerate(zip(own[x], own[y], strict=True)) if None not in point]
    means = [scale * own[y][place] for place in known]
    line = {"x": [_scale(x) * own[x][place] for place in known], "y": means}
    if y + SPREAD in own:
        spreads = [scale * (own[y + SPREAD][place] or 0) for place in known]
        least = 0 if min(means, default=0) >= 0 else -math.inf
        most = 100 if scale == 100 else math.inf
        line["low"] = [max(least, mean - spread) for mean, spread in zip(means, spreads, strict=True)]
        line["high"] = [min(most, mean + spread) for mean, spread in zip(means, spreads, strict=True)]
    return line


def _searches(board: Leaderboard) -> Iterator[str]:
    """Where each search ends, the lowest loss first."""
    ends = {name: facts.search_losses for name, facts in board.facts.learners.items() if facts.search_losses}
    rows = [
        [code(name), *(f"{figure(ends[name]):.3f}" for figure in (np.mean, np.min, np.max))]
        for name in sorted(ends, key=lambda name: np.mean(ends[name]))
    ]
    if rows:
        yield "The training loss at which each search ends, over the splits:"
        yield table(["Learner", "Mean", "Lowest", "Highest"], rows)


def _descents(board: Leaderboard, metric: str) -> Iterator[str]:
    """Where each gradient descent starts, and how soon its mean test score gets near its end and near the best."""
    tables = {name: board.facts.learners[name].tables.get(TRAINING, {}) for name in board.standings}
    curves = {name: own for name, own in tables.items() if all(figures(own, column) for column in DESCENT)}
    if len(curves) < 2:
        return
    best = max(curve["test_accuracy"][-1] for curve in curves.values())

    def steps_to(curve: Table, goal: float) -> object:
        points = zip(curve["step"], curve["test_accuracy"], strict=True)
        return next((step for step, accuracy in points if accuracy >= goal - NEAR), "never")

    rows = []
    for name, curve in curves.items():
        first, last = curve["test_accuracy"][0], curve["test_accuracy"][-1]
        steps = [steps_to(curve, goal) for goal in (last, best)]
        rows.append([code(name), f"{curve['train_loss'][0]:.3f}", percent(first), percent(last), *steps])
    yield (
        f"Gradient steps until the test {metric} first comes within one point of the learner's own final figure, "
        "and of the best one here:"
    )
    header = [
        "Learner",
        "Starting loss",
        f"Starting {metric}",
        f"Final {metric}",
        "Steps to own final",
        "Steps to best",
    ]
    yield table(header, rows)
