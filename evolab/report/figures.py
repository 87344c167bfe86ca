"""Which plots a report has, and their numbers. Drawing them is left to `plots`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from evolab.learners.seeds import derive_seed
from evolab.report.analysis import Analysis, aim
from evolab.report.markup import METRIC_NAMES
from evolab.report.record import Table, rounded
from evolab.report.tables import confused_pairs, confused_shares
from evolab.stats.metrics import reliability

# Okabe and Ito's colours without the yellow, and two of Paul Tol's.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#882255", "#999933")
DASHES = ("-", "--", ":", "-.")
MATRIX_CLASSES = 16
AXES = {
    "test_accuracy": "Test accuracy (%)",
    "train_accuracy": "Training accuracy (%)",
    "train_loss": "Training loss",
    "test_loss": "Test loss",
    "best_loss": "Best training loss",
    "held_out_loss": "Held-out log loss",
    "operations": "Operations an image",
}
BALANCED_AXES = {
    "test_accuracy": "Balanced test accuracy (%)",
    "test_loss": "Balanced test loss",
    "held_out_loss": "Balanced held-out log loss",
}
# name, table, x, panels, caption
CURVES = (
    ("search", "search", "evaluations", ["best_loss"], "Convergence of the search"),
    ("steps", "training", "step", ["test_accuracy", "train_loss"], "Gradient descent, by step"),
    (
        "epochs",
        "training",
        "epoch",
        ["test_accuracy", "train_accuracy", "test_loss", "train_loss"],
        "Training by epoch",
    ),
    ("ensemble_size", "ensemble_size", "members", ["test_accuracy"], "Accuracy against ensemble size"),
    ("early_exit", "early_exit", "operations", ["test_accuracy"], "Early exit: accuracy against compute"),
    ("pareto", "pareto", "operations", ["held_out_loss"], "Pareto front of loss and cost, on the first split"),
)


@dataclass(frozen=True)
class Figure:
    path: str
    section: str
    caption: str
    kind: str  # a function in `plots`
    data: dict[str, Any]


def styles(learners: Iterable[str]) -> dict[str, list[str]]:
    """A colour and dash for each learner. They follow from its id, so adding a learner seldom moves another's."""
    uses, chosen = [0] * len(PALETTE), {}
    for name in learners:
        start = derive_seed(name)
        colour = min(((start + step) % len(PALETTE) for step in range(len(PALETTE))), key=uses.__getitem__)
        chosen[name] = [PALETTE[colour], DASHES[uses[colour] % len(DASHES)]]
        uses[colour] += 1
    return chosen


def figures(analysis: Analysis, protocol: str) -> list[Figure]:
    if not analysis.protocols[protocol].standings:
        return []
    style = styles(analysis.evidence.study.learners)
    found = [*_overview(analysis, protocol, style), *_by_learner(analysis, protocol), *_classes(analysis, protocol)]
    return [
        Figure(f"plots/{protocol}/{name}.svg", section, caption, kind, rounded(data, 4))
        for name, section, caption, kind, data in found
    ]


def _overview(analysis: Analysis, protocol: str, style: dict[str, list[str]]) -> Iterator[tuple[Any, ...]]:
    findings, metric = analysis.protocols[protocol], METRIC_NAMES[analysis.metric].capitalize()
    rows = [[n, style[n][0], *(100 * x for x in vars(s.lead).values())] for n, s in findings.standings.items()]
    data = {"rows": rows, "baseline": 100 * findings.baseline, "label": f"{metric} (%)"}
    yield "intervals", "leaderboard", f"{metric} with 95% intervals", "intervals", data

    axes = AXES | BALANCED_AXES if aim(analysis.evidence) == "balanced_accuracy" else AXES
    for name, table, x, ys, caption in CURVES:
        tables = {
            n: facts.tables[table] for n, facts in findings.facts.learners.items() if x in facts.tables.get(table, ())
        }
        panels = [
            {
                "x": AXES.get(x, x.capitalize()),
                "y": axes[y],
                "lines": [_line(n, style, t, x, y) for n, t in tables.items()],
            }
            for y in ys
        ]
        if tables:
            yield name, "curves", caption, "curves", {"panels": panels}

    if not findings.leaks:
        lines = [["perfect", "#999999", ":", [0, 100], [0, 100]]]
        for learner in _calibrated(analysis, protocol):
            bins = reliability(findings.design, findings.results[learner])
            held = bins.share >= 0.01  # emptier bins are noise
            lines.append([learner, *style[learner], 100 * bins.confidence[held], 100 * bins.accuracy[held]])
        panel = {"x": "Confidence (%)", "y": "Accuracy (%)", "lines": lines}
        yield "calibration", "scores", "Calibration: accuracy against confidence", "curves", {"panels": [panel]}


def _calibrated(analysis: Analysis, protocol: str) -> list[str]:
    """All learners, or where there are many the best, the ensembles and their members."""
    learners, entries = analysis.protocols[protocol].standings, analysis.evidence.study.learners
    members = {members.of for name in learners for members in entries[name].members}
    chosen = [name for name in learners if name in members or entries[name].members or name == next(iter(learners))]
    return sorted(list(learners)[:6] if len(learners) <= 6 or len(chosen) < 2 else chosen)


def _line(name: str, style: dict[str, list[str]], table: Table, x: str, y: str) -> list[Any]:
    scale = 100 if y.endswith("accuracy") else 1
    points = [(a, scale * b) for a, b in zip(table[x], table.get(y, ()), strict=False) if b is not None]
    return [name, *style[name], [a for a, _ in points], [b for _, b in points]]


def _by_learner(analysis: Analysis, protocol: str) -> Iterator[tuple[Any, ...]]:
    for name, facts in analysis.protocols[protocol].facts.learners.items():
        if grid := facts.tables.get("grid"):
            *others, across = [key for key in grid if key != "inner_accuracy"]
            labels = [", ".join(grid[key][point] for key in others) for point in range(len(grid[across]))]
            rows, columns = list(dict.fromkeys(labels)), list(dict.fromkeys(grid[across]))
            values = np.zeros((len(rows), len(columns)))
            for row, column, accuracy in zip(labels, grid[across], grid["inner_accuracy"], strict=True):
                values[rows.index(row), columns.index(column)] = 100 * accuracy
            data = {
                "values": values,
                "rows": rows,
                "columns": columns,
                "x": across,
                "y": ", ".join(others),
                "digits": 1,
            }
            yield (
                f"{name}.grid",
                "learners",
                f"{name}: {METRIC_NAMES[aim(analysis.evidence)]} (%) in the inner folds of its grid search",
                "matrix",
                data,
            )
        if importance := facts.tables.get("importance"):
            data = {"values": importance["pixels"]}
            yield f"{name}.importance", "learners", f"{name}: feature importance of each pixel", "importance", data


def _classes(analysis: Analysis, protocol: str) -> Iterator[tuple[Any, ...]]:
    findings, names = analysis.protocols[protocol], analysis.evidence.record.data.classes
    if not findings.winner:
        return
    best = findings.winner.best
    shares, shown, caption = confused_shares(findings, best), list(range(len(names))), "Confusions"
    if len(names) > MATRIX_CLASSES:
        confused = dict.fromkeys(label for pair in confused_pairs(shares) for label in pair)
        shown = list(confused or shown)[:MATRIX_CLASSES]
        caption = f"The {len(shown)} most confused classes"
    labels = [names[label] for label in shown]
    data = {"values": 100 * shares[np.ix_(shown, shown)], "rows": labels, "columns": labels}
    data |= {"x": "Predicted", "y": "True", "digits": 0}
    yield "confusion", "classes", f"{caption} of {best}, in % of each true class", "matrix", data

    if projection := findings.facts.projection:
        forest = next(n for n in findings.standings if analysis.evidence.study.learners[n].kind == "random_forest")
        first = np.concatenate([outcomes.predicted[0] for outcomes in analysis.evidence.outcomes[protocol][forest]])
        predicted = dict(zip(np.concatenate(analysis.evidence.tests[protocol]).tolist(), first.tolist(), strict=True))
        called, points = (
            np.array([predicted[row] for row in projection["row"]]),
            np.array([projection[k] for k in "xy"]),
        )
        common = np.sort(np.argsort(-np.bincount(called), kind="stable")[: min(12, len(set(called)))])
        groups = [[names[k], PALETTE[i % len(PALETTE)], *points[:, called == k]] for i, k in enumerate(common)]
        caption = f"Test images on two principal components, by the class that {forest} predicts"
        yield "pca", "classes", caption, "scatter", {"groups": groups}
