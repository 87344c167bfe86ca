"""Scores and differences against the number of training images."""

from collections.abc import Iterator
from typing import Any

from evolab.report.analysis import Analysis, Answer
from evolab.report.markup import code, metric_title, percent, scale, table, unit
from evolab.report.page.blocks import Block, Chart, Fold
from evolab.report.page.lines import styles
from evolab.report.sections.finding import statement
from evolab.report.sections.leaderboard import interval
from evolab.study.definition.schema import table_of


def blocks(analysis: Analysis, protocols: list[str]) -> Iterator[Block]:
    """For the sizes of one protocol: a sentence a pair of learners, the two plots, and the scores."""
    pairs: dict[tuple[str, str, str, float], list[Answer]] = {}
    for row in analysis.rows:
        if row.protocol in protocols and row.question and row.comparison:
            pairs.setdefault((row.a, row.b, row.metric, row.margin), []).append(row)
    yield "\n".join(f"- {statement(analysis, own)}." for own in pairs.values())

    learners = list(dict.fromkeys(name for each in protocols[::-1] for name in analysis.protocols[each].standings))
    if not learners:
        return
    folder, metric = f"plots/{table_of(protocols[0])}", metric_title(analysis.metric)
    axis = {"x": f"Training {analysis.noun}s a class", "ticks": [analysis.size_of(each) for each in protocols]}
    style = styles(analysis.evidence.study.learners)
    lines = [style[name] | _scores(analysis, protocols, name) for name in learners]
    panels = [axis | {"y": f"{metric} (%)", "lines": lines}]
    yield Chart(f"{folder}/learning_curve.svg", f"{metric} with 95% intervals", "curves", {"panels": panels})
    if pairs:
        caption = "The differences with their intervals. A point is filled where its verdict is decided"
        panels = [axis | _differences(analysis, own) for own in pairs.values()]
        yield Chart(f"{folder}/differences.svg", caption, "curves", {"panels": panels})
    header = ["Learner", *(analysis.per_class([analysis.size_of(each)]) for each in protocols)]
    rows = [[code(name), *(_cell(analysis, each, name) for each in protocols)] for name in learners]
    yield Fold(f"{metric} at each size, with 95% intervals", [table(header, rows)])


def _scores(analysis: Analysis, protocols: list[str], learner: str) -> dict[str, Any]:
    ran = [each for each in protocols if learner in analysis.protocols[each].standings]
    leads = [analysis.protocols[each].standings[learner].lead for each in ran]
    ends = {end: [100 * getattr(lead, end) for lead in leads] for end in ("low", "high")}
    return ends | {"x": [analysis.size_of(each) for each in ran], "y": [100 * lead.mean for lead in leads]}


def _differences(analysis: Analysis, rows: list[Answer]) -> dict[str, Any]:
    """One pair's panel."""
    first, found = rows[0], [row.comparison for row in rows if row.comparison]
    factor = scale(first.metric)
    line = styles(analysis.evidence.study.learners)[first.a] | {"label": "", "dash": "-"}
    line |= {"x": [analysis.size_of(row.protocol) for row in rows], "y": [factor * each.difference for each in found]}
    line |= {end: [factor * getattr(each, end) for each in found] for end in ("low", "high")}
    line["hollow"] = [each.verdict == "undecided" for each in found]
    return {
        "title": f"{first.a} − {first.b}",
        "y": f"{metric_title(first.metric)} ({unit(first.metric)})",
        "margin": factor * first.margin,
        "lines": [line],
    }


def _cell(analysis: Analysis, protocol: str, learner: str) -> str:
    board = analysis.protocols[protocol]
    if learner not in board.standings:
        return "–"
    standing = board.standings[learner]
    return f"{percent(standing.lead.mean, board.digits)} ({interval(standing, board.digits)})"
