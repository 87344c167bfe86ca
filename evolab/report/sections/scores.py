"""Scores and sizes other than those of the leaderboard, and calibration."""

from collections.abc import Iterator

from evolab.report.analysis import Analysis
from evolab.report.markup import code, count, percent, table
from evolab.report.page.blocks import Block, Chart
from evolab.report.page.lines import styles
from evolab.stats.metrics import reliability

SUMMARY = "More scores and costs"
TOP5_CLASSES = 20  # with fewer, five guesses cover too many of the classes to mean much
SHARES = {
    "macro_precision": "Macro precision",
    "macro_recall": "Macro recall",
    "macro_f1": "Macro F1",
    "calibration_error": "Calibration error",
}


def blocks(analysis: Analysis, protocol: str) -> Iterator[Block]:
    """Nothing for a leaky protocol, whose further scores would only measure memory again."""
    board = analysis.protocols[protocol]
    if board.facts.leaks:
        return
    shares = {"top5": "Top-5"} | SHARES if board.design.classes >= TOP5_CLASSES else SHARES
    rows = []
    for name, standing in board.standings.items():
        facts = board.facts.learners[name]
        size = f"{count(4 * facts.parameters)}B" if facts.training_operations else "–"  # only networks count these
        figures = [percent(standing.scores[key], board.digits) for key in shares]
        costs = [size, count(facts.training_operations), facts.candidates]
        rows.append([code(name), f"{standing.scores['log_loss']:.3f}", *figures, *costs])
    yield table(["Learner", "Log loss", *shares.values(), "Model size", "Training operations", "Settings tried"], rows)
    yield (
        f"Operations are the multiply-adds, or a tree's comparisons, for one {analysis.noun}. Training operations are "
        "those of a network's whole fit. A tree's parameters are its nodes. A network's size counts 4 bytes a "
        "parameter."
    )
    if names := _calibrated(analysis, protocol):
        style = styles(analysis.evidence.study.learners)
        lines: list[dict] = [{"label": "perfect", "colour": "#999999", "dash": ":", "x": [0, 100], "y": [0, 100]}]
        for name in names:
            bins = reliability(board.design, board.results[name])
            held = bins.share >= 0.01  # emptier bins are noise
            lines.append(style[name] | {"x": 100 * bins.confidence[held], "y": 100 * bins.accuracy[held]})
        panels = [{"x": "Confidence (%)", "y": "Right predictions (%)", "lines": lines}]
        caption = "Calibration: how often a prediction is right, against its confidence"
        yield Chart(f"plots/{protocol}/calibration.svg", caption, "curves", {"panels": panels})


def _calibrated(analysis: Analysis, protocol: str) -> list[str]:
    """Those whose confidence is in question: ensembles and their members, and both sides of a question on log loss."""
    learners, entries = analysis.protocols[protocol].facts.learners, analysis.evidence.study.learners
    chosen = {part for name in learners for members in entries[name].members for part in (name, members.of)}
    chosen |= {name for each in analysis.answers if each.metric == "log_loss" for name in (each.a, each.b)}
    return [name for name in learners if name in chosen]
