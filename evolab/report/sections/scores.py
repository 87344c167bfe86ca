"""Scores and sizes other than those of the leaderboard, and calibration."""

from collections.abc import Iterator

from evolab.report.analysis import Analysis, Leaderboard
from evolab.report.markup import METRIC_NAMES, code, count, listing, metric_title, percent, table
from evolab.report.page.blocks import Block, Chart
from evolab.report.page.lines import styles
from evolab.stats.metrics import LOSSES, reliability
from evolab.stats.outcomes import SET_METRICS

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
    missing = [key for key in SET_METRICS if not all(board.has_result(name, key) for name in board.standings)]
    headings = {key: metric_title(key) for key in ("log_loss", *SET_METRICS) if key not in missing} | shares
    rows = []
    for name, standing in board.standings.items():
        facts = board.facts.learners[name]
        size = f"{count(4 * facts.parameters)}B" if facts.training_operations else "–"  # only networks count these
        scores = [(key, standing.scores[key]) for key in headings]
        figures = [f"{score:.3f}" if key in LOSSES else percent(score, board.digits) for key, score in scores]
        costs = [size, count(facts.training_operations), facts.candidates]
        rows.append([code(name), *figures, *costs])
    yield table(["Learner", *headings.values(), "Model size", "Training operations", "Settings tried"], rows)
    if missing:
        yield f"Not recorded: {listing(METRIC_NAMES[key] for key in missing)}. {why_missing(board)}"
    if "calibrated_log_loss" not in missing:
        yield (
            f"Calibrated log loss scores each {analysis.noun} at the temperature that suits the other test "
            f"{analysis.noun}s best, so it does not count confidence that is merely too high or too low throughout."
        )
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


def why_missing(board: Leaderboard) -> str:
    """Why a protocol's learners lack some of `SET_METRICS`, and what would help."""
    if all(board.has_result(name, "calibrated_log_loss") for name in board.standings):
        return "It needs test samples of two classes or more."
    return "The stored predictions do not hold enough. Run the study again to add what is missing."


def _calibrated(analysis: Analysis, protocol: str) -> list[str]:
    """Those whose confidence is in question: ensembles and their members, and both sides of a question on log loss."""
    learners, entries = analysis.protocols[protocol].facts.learners, analysis.evidence.study.learners
    chosen = {part for name in learners for members in entries[name].members for part in (name, members.of)}
    chosen |= {name for each in analysis.answers if each.metric.endswith("log_loss") for name in (each.a, each.b)}
    return [name for name in learners if name in chosen]
