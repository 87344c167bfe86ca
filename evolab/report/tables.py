"""The markdown tables of one protocol."""

from typing import Any

import numpy as np

from evolab.report.analysis import Analysis, Findings
from evolab.report.markup import METRIC_NAMES, code, count, percent, prose, table
from evolab.report.record import Table
from evolab.report.sentences import digits_of
from evolab.stats.metrics import confusion, per_class
from evolab.study.definition import Entry

CLASS_ROWS = 20
PAIRS = 8
NEAR = 0.01
# A learner's own tables that are printed; the rest are drawn.
PRINTED = {
    "heads": "Accuracy of each head",
    "members": "Members (disagreement is the share of test images on which a member and another differ)",
    "out_of_bag": "Out-of-bag score",
    "pareto": "Pareto front on the first split",
    "tuning": "Settings tried on the first split",
    "matched": "Settings chosen to match",
    "backbone": "Backbone",
}


def leaderboard(analysis: Analysis, protocol: str) -> str:
    findings, metric = analysis.protocols[protocol], analysis.metric
    digits, standings = digits_of(findings), findings.standings
    columns: dict[str, list[str]] = {
        "Learner": [code(name) + f" (mean of {s.runs} seeds)" * (s.runs > 1) for name, s in standings.items()],
        METRIC_NAMES[metric].capitalize(): [percent(s.lead.mean, digits) for s in standings.values()],
        "95% interval": [
            f"{percent(s.lead.low, digits)} to {percent(s.lead.high, digits)}" for s in standings.values()
        ],
    }
    if metric != "accuracy":
        columns["Accuracy"] = [percent(s.accuracy.mean, digits) for s in standings.values()]
    if findings.leaks:
        columns["On leaked images"] = [percent(s.seen, digits) for s in standings.values()]
        columns["On the rest"] = [percent(s.unseen, digits) for s in standings.values()]
    elif findings.leaked_fraction:
        columns["Accuracy with leaked images"] = [percent(s.overall, digits) for s in standings.values()]
    published = [_published(analysis, name, protocol) for name in standings]
    if any(figure is not None for figure in published):
        columns["Published"] = [percent(figure, 2) for figure in published]
    facts = [findings.facts.learners[name] for name in standings]
    columns["Parameters"] = [count(learner.parameters) for learner in facts]
    columns["Operations"] = [count(learner.operations) for learner in facts]
    baseline = ["*Always the commonest class*", percent(findings.baseline, digits), *[""] * (len(columns) - 2)]
    return table(list(columns), [*zip(*columns.values(), strict=True), baseline])


def other_scores(analysis: Analysis, findings: Findings) -> str:
    shares = {"top5": "Top-5"} if findings.design.classes > 5 else {}
    shares |= {"macro_precision": "Macro precision", "macro_recall": "Macro recall", "macro_f1": "Macro F1"}
    shares |= {"calibration_error": "Calibration error"}
    rows = []
    for name, standing in findings.standings.items():
        facts = findings.facts.learners[name]
        size = f"{count(4 * facts.parameters)}B" if facts.training_operations else "–"  # only networks count these
        figures = [percent(standing.scores[key], digits_of(findings)) for key in shares]
        rows.append([code(name), f"{standing.scores['log_loss']:.3f}", *figures, size, facts.candidates])
    return table(["Learner", "Log loss", *shares.values(), "Model size", "Settings tried"], rows)


def inputs(analysis: Analysis, findings: Findings) -> str:
    """The size at which each learner read the images, whether it mirrored them, and how many groups they make."""
    study, layout = analysis.evidence.study, analysis.evidence.layout
    groups, rows = len(np.unique(layout.units)), []
    for name in findings.standings:
        seen = findings.facts.learners[name].tables.get("input")
        if seen and not study.learners[name].members:
            (height,), (width,), (share,) = (seen[key] for key in ("height", "width", "flips"))
            flips = {0: "no", 1: "yes"}.get(share, f"on {percent(share, 0)} of the splits")
            rows.append([code(name), f"{width:.0f}×{height:.0f}", flips, f"{groups:,}"])
    return table(["Learner", "Input size", "Mirror images", "Separate groups or images"], rows, left=3) if rows else ""


def descents(findings: Findings) -> str:
    """Where each gradient descent starts, and how soon its mean test accuracy gets near its end and near the best."""
    tables = {name: findings.facts.learners[name].tables.get("training", {}) for name in findings.standings}
    curves = {name: own for name, own in tables.items() if "step" in own}
    if len(curves) < 2:
        return ""
    best = max(curve["test_accuracy"][-1] for curve in curves.values())

    def steps_to(curve: Table, goal: float) -> object:
        points = zip(curve["step"], curve["test_accuracy"], strict=True)
        return next((step for step, accuracy in points if accuracy >= goal - NEAR), "never")

    header = ["Learner", "Starting loss", "Starting accuracy", "Final accuracy", "Steps to own final", "Steps to best"]
    rows = []
    for name, curve in curves.items():
        first, last = curve["test_accuracy"][0], curve["test_accuracy"][-1]
        steps = [steps_to(curve, goal) for goal in (last, best)]
        rows.append([code(name), f"{curve['train_loss'][0]:.3f}", percent(first), percent(last), *steps])
    return table(header, rows)


def classes(analysis: Analysis, findings: Findings, learner: str) -> str:
    """With many classes, only the weakest."""
    names, figures = analysis.evidence.record.data.classes, per_class(findings.design, findings.results[learner])
    shown = np.flatnonzero(figures.support)
    if len(shown) > CLASS_ROWS:
        shown = shown[np.argsort(figures.f1[shown].round(9), kind="stable")][:CLASS_ROWS]
        shown = shown[: max(1, np.count_nonzero(figures.f1[shown] < 1))]
    rows = [[code(names[k]), *(percent(column[k]) for column in figures[:3]), figures.support[k]] for k in shown]
    return table(["Class", "Precision", "Recall", "F1", "Test images"], rows)


def confused_shares(findings: Findings, learner: str) -> np.ndarray:
    counts = confusion(findings.design, findings.results[learner])
    return (counts / counts.sum(axis=1, keepdims=True).clip(min=1e-9)).round(9)


def confused_pairs(shares: np.ndarray) -> list[tuple[int, int]]:
    """(true, predicted), most confused first."""
    mistakes = shares * (1 - np.eye(len(shares)))
    order = np.argsort(-mistakes, axis=None, kind="stable")[: np.count_nonzero(mistakes)]
    return [divmod(int(cell), len(shares)) for cell in order[:100]]


def confusions(analysis: Analysis, findings: Findings, learner: str) -> str:
    names, shares = analysis.evidence.record.data.classes, confused_shares(findings, learner)
    rows = [[code(names[a]), code(names[b]), percent(shares[a, b])] for a, b in confused_pairs(shares)[:PAIRS]]
    return table(["True class", "Taken for", "Share of its images"], rows, left=2) if rows else ""


def named(columns: Table, entry: Entry) -> Table:
    """An ensemble knows its members by number, and the study by id."""
    ids = [m.of + f" #{copy + 1}" * (m.count > 1) for m in entry.members for copy in range(m.count)]
    return columns | {"member": ids} if len(columns.get("member", ())) == len(ids) > 0 else columns


def own_table(columns: Table) -> str:
    def cell(name: str, value: Any) -> str:
        if isinstance(value, bool):
            return "yes" * value
        if value is None or isinstance(value, str):
            return "–" if value is None else code(value)
        if name.endswith(("accuracy", "disagreement")):
            return percent(value)
        return count(value) if name in ("operations", "parameters") else f"{value:.4g}"

    header = [prose(name.replace("_", " ").capitalize()) for name in columns]
    return table(header, zip(*([cell(name, v) for v in values] for name, values in columns.items()), strict=True))


def _published(analysis: Analysis, learner: str, protocol: str) -> float | None:
    published = analysis.evidence.study.learners[learner].published
    if analysis.evidence.record.data.stands_in_for:
        return None
    return published.get(protocol) if isinstance(published, dict) else published
