"""Which classes the best learner gets wrong."""

from collections.abc import Iterator

import numpy as np

from evolab.report.analysis import Analysis, Leaderboard
from evolab.report.markup import code, percent, table
from evolab.report.page.blocks import Block, Chart
from evolab.stats.design import Design, Results
from evolab.stats.metrics import confusion, per_class

SUMMARY = "The best learner, class by class"
CLASS_ROWS, MATRIX_CLASSES, PAIRS, MISTAKES = 20, 16, 8, 12


def blocks(analysis: Analysis, protocol: str) -> Iterator[Block]:
    """Its scores by class, its confusions and, on request, its costliest mistakes."""
    board, evidence = analysis.protocols[protocol], analysis.evidence
    if not board.winner:
        return
    best, names = board.winner.best, evidence.record.data.classes
    yield f"{code(best)}, {'by class' if len(names) <= CLASS_ROWS else 'on its weakest classes'}:"
    yield by_class(board.design, board.results[best], names, analysis.noun)
    shares = confused_shares(board, best)
    pairs = _confused_pairs(shares)
    if pairs:
        yield "Its most confused pairs:"
        rows = [[code(names[a]), code(names[b]), percent(shares[a, b])] for a, b in pairs[:PAIRS]]
        yield table(["True class", "Taken for", f"Share of its {analysis.noun}s"], rows, left=2)

    shown, caption = list(range(len(names))), "Confusions"
    if len(names) > MATRIX_CLASSES:
        shown = list(dict.fromkeys(label for pair in pairs for label in pair) or shown)[:MATRIX_CLASSES]
        caption = f"The {len(shown)} most confused classes"
    labels = [names[label] for label in shown]
    data = {"values": (100 * shares[np.ix_(shown, shown)]).round(), "rows": labels, "columns": labels}
    data |= {"x": "Predicted", "y": "True", "digits": 0}
    yield Chart(f"plots/{protocol}/confusion.svg", f"{caption} of {best}, in % of each true class", "matrix", data)

    if evidence.study.report.gallery and evidence.record.pictures:
        rows = [
            [f"![]({mistake_path(row)})", code(names[evidence.layout.labels[row]]), code(names[predicted])]
            for row, predicted in mistakes(board)
        ]
        if rows:
            yield "Its costliest mistakes:"
            yield table(["Image", "Label", "Predicted"], rows, left=3)


def confused_shares(board: Leaderboard, learner: str) -> np.ndarray:
    """(true, predicted), as shares of each true class."""
    counts = confusion(board.design, board.results[learner])
    return (counts / counts.sum(axis=1, keepdims=True).clip(min=1e-9)).round(9)


def mistakes(board: Leaderboard) -> list[tuple[int, int]]:
    """(row, predicted class) of the best learner's costliest mistakes."""
    if not board.winner:
        return []
    results = board.results[board.winner.best]
    design = board.design.first(len(results))
    pooled = design.pooled(results)
    found: dict[int, int] = {}
    for place in pooled.mistakes():
        found.setdefault(int(design.rows[place]), int(pooled.predicted[0, place]))
    return list(found.items())[:MISTAKES]


def mistake_path(row: int) -> str:
    """Where the picture of a mistake lies."""
    return f"pictures/mistakes/{row}.jpg"


def by_class(design: Design, results: Results, names: list[str], noun: str) -> str:
    """A table of each class's scores. With many classes, it has only the weakest."""
    figures = per_class(design, results)
    shown = np.flatnonzero(figures.support)
    if len(shown) > CLASS_ROWS:
        shown = shown[np.argsort(figures.f1[shown].round(9), kind="stable")][:CLASS_ROWS]
        shown = shown[: max(1, np.count_nonzero(figures.f1[shown] < 1))]
    rows = [[code(names[k]), *(percent(column[k]) for column in figures[:3]), figures.support[k]] for k in shown]
    return table(["Class", "Precision", "Recall", "F1", f"Test {noun}s"], rows)


def _confused_pairs(shares: np.ndarray) -> list[tuple[int, int]]:
    """(true, predicted), most confused first."""
    wrong = shares * (1 - np.eye(len(shares)))
    order = np.argsort(-wrong, axis=None, kind="stable")[: np.count_nonzero(wrong)]
    return [divmod(int(cell), len(shares)) for cell in order[:100]]
