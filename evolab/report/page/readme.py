"""The order of a README's sections."""

from collections.abc import Iterator

from evolab.report.analysis import Analysis
from evolab.report.markup import code
from evolab.report.page.blocks import Block, Fold
from evolab.report.page.summary import Summary
from evolab.report.sections import (
    classes,
    comparisons,
    curves,
    data_audit,
    inside_learners,
    leaderboard,
    learning_curve,
    reproduce,
    score_by_cost,
    scores,
    why,
)

DIAGNOSTICS = (curves, classes, scores, inside_learners)  # each has a SUMMARY, and `blocks` for one protocol


def readme(analysis: Analysis, summary: Summary) -> Iterator[Block]:
    """The whole page."""
    yield f"# {summary.title}"
    leading = score_by_cost.leading(analysis)
    yield from summary.blocks(comparisons.plot(analysis), leading and score_by_cost.plot(analysis, leading))
    points = analysis.points
    for name, protocols in points.items():
        under, largest = "" if len(points) == 1 else f" under {code(name)}", protocols[-1]
        if largest in analysis.cost_curves:
            yield f"## Sweeps{under}"
            yield from score_by_cost.blocks(analysis, largest)
        heading = "Learning curve" if len(protocols) > 1 else "Leaderboard"
        yield f"## {heading}{under}"
        if len(protocols) > 1:
            yield from learning_curve.blocks(analysis, protocols)
        yield from leaderboard.blocks(analysis, largest)
        if analysis.protocols[largest].standings:
            yield from (Fold(section.SUMMARY, list(section.blocks(analysis, largest))) for section in DIAGNOSTICS)
            yield from why.blocks(analysis, largest)
    yield from data_audit.blocks(analysis)
    yield from reproduce.blocks(analysis)
