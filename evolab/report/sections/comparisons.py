"""The table and the plot of the first screen, with a row a comparison."""

from collections import Counter
from typing import Any

from evolab.report.analysis import Analysis, Answer
from evolab.report.cost_curves import SAME_COST
from evolab.report.markup import METRIC_NAMES, code, gap, level, listing, plain, prose, scale, times, unit, verdict
from evolab.report.page.blocks import Block, Chart
from evolab.study.definition.schema import Question, table_of


def asked(question: Question) -> str:
    """A question in the study's own words, or else in plain ones."""
    verb = "Do" if len(question.challengers) > 1 else "Does"
    return prose(question.ask) or f"{verb} {listing(map(code, question.challengers))} beat {code(question.b)}?"


def pair_name(analysis: Analysis, row: Answer) -> str:
    """Enough to tell this row from the others, such as "`vote` against `cnn` at 10 images a class"."""
    parts = [f"{code(row.a)} against {code(row.b)}"]
    if row.metric != analysis.metric:
        parts.append(f"in {METRIC_NAMES[row.metric]}")
    if size := analysis.size_of(row.protocol):
        parts.append(f"at {analysis.per_class([size])}")
    if under_several(analysis.rows):
        parts.append(f"under {code(table_of(row.protocol))}")
    return " ".join(parts)


def under_several(rows: list[Answer]) -> bool:
    """Whether the rows come from more than one of the study's protocols."""
    return len({table_of(row.protocol) for row in rows}) > 1


def digits_in(analysis: Analysis, row: Answer) -> int:
    """One more than usual where an end of the interval would read as zero, since its sign decides."""
    digits = analysis.protocols[row.protocol].digits
    if row.comparison and min(abs(row.comparison.low), abs(row.comparison.high)) * 100 < 0.5 * 10**-digits:
        return digits + 1
    return digits


def questions(rows: list[Answer]) -> list[str]:
    """What the table's numbers stand for. A lone question needs no list, since the finding gives it."""
    headings = list(dict.fromkeys(_heading(rows, row) for row in rows))
    return headings if len(headings) > 1 else []


def cells(analysis: Analysis) -> tuple[list[str], list[list[str]]]:
    """The table's header and rows. Where there are several `questions`, a row starts with the number of its own."""
    rows = analysis.rows
    levels, headings = {row.comparison.level for row in rows if row.comparison}, questions(rows)
    columns = {"#": [str(1 + headings.index(_heading(rows, row))) for row in rows]} if headings else {}
    columns |= {"A": [code(row.a) for row in rows], "B": [code(row.b) for row in rows]}
    if any(analysis.size_of(row.protocol) for row in rows):
        columns[f"{analysis.noun.capitalize()}s a class"] = [str(analysis.size_of(row.protocol) or "–") for row in rows]
    interval = f"{level(*levels)} interval" if len(levels) == 1 else "Interval"
    header = [*columns, "Difference", interval, "Cost", "Verdict"]
    return header, [[*names, *_figures(analysis, row)] for row, *names in zip(rows, *columns.values(), strict=True)]


def legend(analysis: Analysis) -> str:
    """How to read the table."""
    compared = [(row, row.comparison) for row in analysis.rows if row.comparison]
    if not compared:
        return ""
    metric, margin = _usual(analysis.rows)
    text = f"Differences are A minus B in {unit(metric)} of {METRIC_NAMES[metric]}, "
    text += f"and the margin is {_margin(margin, metric)}."
    levels = {row.primary: comparison.level for row, comparison in compared}
    if len(levels) > 1 and levels[True] != levels[False]:
        text += f" Intervals are 95% for the primary question, and {level(levels[False])} for the exploratory ones."
    elif levels.get(False, 0) > 0.95:
        text += f" Intervals allow for {'the number of comparisons' if analysis.answers else 'picking the best'}."
    costs = {_cost(analysis, row) for row, _ in compared} - {"–"}
    if costs:
        training = ", and in brackets for training" if any("(" in cost for cost in costs) else ""
        text += f" Cost is A's operations as a multiple of B's, for one prediction{training}."
    return text


def plot(analysis: Analysis) -> Block:
    """The differences with their intervals, in a panel for each unit."""
    rows, panels = analysis.rows, []
    for name in dict.fromkeys(unit(row.metric) for row in rows if row.comparison):
        own = [row for row in rows if row.comparison and unit(row.metric) == name]
        metrics = {row.metric for row in own}
        label = f"Difference in {METRIC_NAMES[own[0].metric]}" if len(metrics) == 1 else "Difference"
        marks = [_mark(analysis, row) | {"heading": plain(_heading(rows, row))} for row in own]
        panels.append({"x": f"{label} ({name}{', lower is better' if name == 'nats' else ''})", "rows": marks})
    if not panels:
        return ""
    caption = "Each difference with its interval, against zero and the margin"
    return Chart("plots/differences.svg", caption, "differences", {"panels": panels}, captioned=False)


def _mark(analysis: Analysis, row: Answer) -> dict[str, Any]:
    assert row.comparison
    factor, size = scale(row.metric), analysis.size_of(row.protocol)
    figures = {name: factor * getattr(row.comparison, name) for name in ("difference", "low", "high", "margin")}
    label = f"{row.a} − {row.b}, {size} a class" if size else f"{row.a} − {row.b}"
    return figures | {"label": label, "verdict": row.comparison.verdict}


def _heading(rows: list[Answer], row: Answer) -> str:
    """A row's question, and whatever sets the row apart from most."""
    metric, margin = _usual(rows)
    marks = ["primary"] if row.primary else []
    if under_several(rows):
        marks.append(f"under {code(table_of(row.protocol))}")
    if row.metric != metric:
        marks.append(f"in {unit(row.metric)} of {METRIC_NAMES[row.metric]}")
    if (row.margin, unit(row.metric)) != (margin, unit(metric)):
        marks.append(f"margin {_margin(row.margin, row.metric)}")
    words = asked(row.question) if row.question else "Which learner is best?"
    return f"{words} ({', '.join(marks)})" if marks else words


def _usual(rows: list[Answer]) -> tuple[str, float]:
    """The metric and margin of most rows."""
    return Counter((row.metric, row.margin) for row in rows).most_common(1)[0][0]


def _margin(margin: float, metric: str) -> str:
    size = f"{scale(metric) * margin:.3g}"
    return f"{size} {unit(metric).removesuffix('s') if size == '1' else unit(metric)}"


def _figures(analysis: Analysis, row: Answer) -> list[str]:
    return outcome(analysis, row, _cost(analysis, row)) if row.comparison else ["–", "–", "–", "no result"]


def outcome(analysis: Analysis, row: Answer, cost: str) -> list[str]:
    """The cells of a row that has a comparison: its difference, its interval, `cost` and its verdict."""
    found = row.comparison
    assert found
    low, high = (gap(end, row.metric, digits_in(analysis, row)) for end in (found.low, found.high))
    difference = gap(found.difference, row.metric, analysis.protocols[row.protocol].digits)
    said = "undecided" if found.verdict == "undecided" else f"**{verdict(found)}**"
    return [difference, f"{low} to {high}", cost, "favours any soft vote" if analysis.foregone(row) else said]


def _cost(analysis: Analysis, row: Answer) -> str:
    a, b = (analysis.protocols[row.protocol].facts.learners[name] for name in (row.a, row.b))
    if not (a.operations and b.operations):
        return "–"
    predicting = a.operations / b.operations
    if a.training_operations and b.training_operations:
        training = a.training_operations / b.training_operations
        if not 1 / SAME_COST <= training / predicting <= SAME_COST:
            return f"{times(predicting)} ({times(training)})"
    return times(predicting)
