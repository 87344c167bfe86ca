"""How the learners' scores and losses moved while they trained."""

from collections.abc import Iterator
from typing import Any

from evolab.report.analysis import Analysis, Leaderboard, aim
from evolab.report.learner_tables import CURVES, SPREAD, TRAINING, label_of
from evolab.report.markup import METRIC_NAMES, code, percent, table
from evolab.report.page.blocks import Block, Chart
from evolab.report.page.lines import styles
from evolab.report.record import Table

SUMMARY = "Training curves"
NEAR = 0.01


def blocks(analysis: Analysis, protocol: str) -> Iterator[Block]:
    """A plot for each kind of curve that some learner has left."""
    board, aimed = analysis.protocols[protocol], aim(analysis.evidence)
    style, plots = styles(analysis.evidence.study.learners), []
    for curve in CURVES:
        tables = {name: facts.tables.get(curve.table, {}) for name, facts in board.facts.learners.items()}
        tables = {name: own for name, own in tables.items() if curve.x in own}
        panels = [
            {
                "x": label_of(curve.x, aimed),
                "y": label_of(y, aimed) + (" (%)" if y.endswith("accuracy") else ""),
                "lines": [style[name] | _line(own, curve.x, y) for name, own in tables.items()],
            }
            for y in curve.ys
        ]
        if tables:
            caption = curve.caption.format(metric=METRIC_NAMES[aimed])
            plots.append(Chart(f"plots/{protocol}/{curve.name}.svg", caption, "curves", {"panels": panels}))
    if not plots:
        return
    text = "Lines are means over the splits"
    if any("low" in line for plot in plots for panel in plot.data["panels"] for line in panel["lines"]):
        text += ", and bands are one standard deviation"
    text += ". Nothing is chosen by the test curves."
    if board.facts.kind == "draws":
        text += (
            f" Those by step or epoch use a sample of the test {analysis.noun}s, so they may end off the scores above."
        )
    yield f"{text} The numbers are in [curves/{protocol}](curves/{protocol})."
    yield from plots
    if not board.leaks:
        yield from _descents(board, METRIC_NAMES[aimed])


def _line(own: Table, x: str, y: str) -> dict[str, Any]:
    scale = 100 if y.endswith("accuracy") else 1
    known = [place for place, value in enumerate(own.get(y, ())) if value is not None]
    line = {"x": [own[x][place] for place in known], "y": [scale * own[y][place] for place in known]}
    if y + SPREAD in own:
        spreads = [scale * (own[y + SPREAD][place] or 0) for place in known]
        line["low"] = [max(0, mean - spread) for mean, spread in zip(line["y"], spreads, strict=True)]
        line["high"] = [mean + spread for mean, spread in zip(line["y"], spreads, strict=True)]
        if scale == 100:
            line["high"] = [min(100, end) for end in line["high"]]
    return line


def _descents(board: Leaderboard, metric: str) -> Iterator[str]:
    """Where each gradient descent starts, and how soon its mean test score gets near its end and near the best."""
    tables = {name: board.facts.learners[name].tables.get(TRAINING, {}) for name in board.standings}
    curves = {name: own for name, own in tables.items() if "step" in own}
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
