"""What the sweeps show: score against cost, and from which budget on one learner beats another."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from evolab.report.analysis import Analysis
from evolab.report.cost_curves import PREDICTION_COST, TRAINING_COST, CostCurve, Point, Rivalry, varies
from evolab.report.markup import METRIC_NAMES, code, count, level, listing, percent, plural, printable, table, times
from evolab.report.page.blocks import Block, Chart, Fold
from evolab.report.page.lines import style_at
from evolab.report.sections.comparisons import outcome
from evolab.study.definition.schema import table_of
from evolab.study.definition.sweeps import MEMBERS, Sweep

PLOT = "score_by_cost.svg"
AXES = {TRAINING_COST: "Training compute (operations)", PREDICTION_COST: "Prediction cost (operations for one {noun})"}
COSTS = {TRAINING_COST: "training compute", PREDICTION_COST: "prediction cost", "parameters": "size"}
UNITS = {TRAINING_COST: "training operations", PREDICTION_COST: "operations a prediction", "parameters": "parameters"}
MATCHES = {"parameters": "as many parameters", "compute": "trained as long"}
VERBS = {"better": "wins", "worse": "loses", "equivalent": "ties", "undecided": "is undecided"}


def leading(analysis: Analysis) -> str:
    """The protocol whose curve opens the report: the first with a verdict at equal cost. Empty if there is none."""
    return next((protocol for protocol, curve in analysis.cost_curves.items() if curve.rivalries), "")


def sentences(analysis: Analysis, protocol: str) -> list[str]:
    """For each swept learner that has rivals, where it wins against each of them."""
    curve, found = analysis.cost_curves[protocol], []
    for name, grouped in groupby(curve.rivalries, key=lambda rivalry: rivalry.a):
        rivalries = list(grouped)
        dearest = max((own.pairs[-1][0] for own in rivalries), key=lambda point: list(point.costs.values()))
        scope = f"up to {_at(curve.sweeps[name], [dearest])}"
        if size := analysis.size_of(protocol):
            scope += f" and at {analysis.per_class([size])}"
        if len(analysis.points) > 1:
            scope += f" under {code(table_of(protocol))}"
        answer = "; against ".join(_clause(curve, rivalry, dearest) for rivalry in rivalries)
        found.append(f"**From which budget on does {code(name)} win, {scope}?** Against {answer}.")
    return found


def plot(analysis: Analysis, protocol: str) -> Block:
    """Score against each cost. Empty if no sweep changes a known cost."""
    curve, panels = analysis.cost_curves[protocol], []
    for measure, axis in AXES.items():
        panel: dict[str, Any] = {"x": axis.format(noun=analysis.noun), "y": _y(analysis), "lines": [], "costs": True}
        for name, line in curve.lines.items():
            points = sorted((point for point in line if point.costs[measure]), key=lambda point: point.costs[measure])
            if not (points and _has_costs(line)):
                continue
            sweep, x = curve.sweeps[name], [point.costs[measure] for point in points]
            panel["lines"].append(_line(analysis, curve, name, points) | {"x": x})
            if sweep.leader == name and varies(points, measure):
                names = [str(point.value) for point in points]
                panel.setdefault("above", {"label": f"{printable(sweep.setting)} of {name}", "x": x, "names": names})
        if panel["lines"]:
            panels.append(panel)
    if not panels:
        return ""
    caption = f"{METRIC_NAMES[analysis.metric].capitalize()} against cost, with 95% intervals"
    return Chart(f"plots/{table_of(protocol)}/{PLOT}", caption, "curves", {"panels": panels})


def blocks(analysis: Analysis, protocol: str) -> Iterator[Block]:
    """All that the first screen has not shown of one protocol's sweeps."""
    curve, leads = analysis.cost_curves[protocol], protocol == leading(analysis)
    yield from sentences(analysis, protocol)[int(leads) :]
    if not leads:
        yield plot(analysis, protocol)
    yield _plot_by_value(analysis, protocol)
    if curve.rivalries:
        yield from _verdicts(analysis, protocol)
    digits, metric = analysis.protocols[protocol].digits, METRIC_NAMES[analysis.metric].capitalize()
    header = ["Learner", "At", "Id", metric, "95% interval", "Training operations", "Operations", "Parameters"]
    rows = [
        [code(name), _at(curve.sweeps[name], [point]), code(point.id), percent(point.score.mean, digits)]
        + [f"{percent(point.score.low, digits)} to {percent(point.score.high, digits)}"]
        + [count(cost) for cost in point.costs.values()]
        for name, line in curve.lines.items()
        for point in line
    ]
    yield Fold("The score and cost of each point", [table(header, rows, left=3)])


def _clause(curve: CostCurve, rivalry: Rivalry, dearest: Point) -> str:
    runs = groupby(rivalry.pairs, key=lambda pair: curve.comparisons[pair[0].id, pair[1].id].verdict)
    sweep, measure, parts = curve.sweeps[rivalry.a], rivalry.measures[0], []
    for verdict, pairs in runs:
        points = [point for point, _ in pairs]
        to_the_end = verdict in ("better", "worse") and points[-1] is dearest
        where = f"from {_at(sweep, points[:1])} on" if to_the_end and len(points) > 1 else f"at {_at(sweep, points)}"
        if to_the_end:
            where += f" ({count(points[0].costs[measure])} {UNITS[measure]})"
        parts.append(f"{VERBS[verdict]} {where}")
    equal = listing(COSTS[each] for each in rivalry.measures if each in AXES) or COSTS[measure]
    rival, own = code(rivalry.b), curve.sweeps[rivalry.b]
    if own.leader == rivalry.b:  # a control has no values of its own
        rival += f" with {_at(own, list({point.id: point for _, point in rivalry.pairs}.values()))}"
    return f"{rival}, at equal {equal}, it {listing(parts, most=99)}"


def _at(sweep: Sweep, points: list[Point]) -> str:
    """Such as "2 and 5 members" or "`width` 16"."""
    *first, last = (point.value for point in points)
    if sweep.setting == MEMBERS:
        return listing([*map(str, first), plural(last, "member")], most=99)
    values = (str(value) if isinstance(value, int | float) else code(value) for value in [*first, last])
    return f"{code(sweep.setting)} {listing(values, most=99)}"


def _verdicts(analysis: Analysis, protocol: str) -> Iterator[str]:
    curve = analysis.cost_curves[protocol]
    answers = {(row.a, row.b): row for row in analysis.equal_cost_rows if row.protocol == protocol}
    rows = [
        [code(own.a), code(b.id), _at(curve.sweeps[own.a], [a]), *outcome(analysis, answers[a.id, b.id], _cost(a, b))]
        for own in curve.rivalries
        for a, b in own.pairs
    ]
    interval = f"{level(next(iter(curve.comparisons.values())).level)} interval"
    yield table(["A", "B", "A at", "Difference", interval, "Cost", "Verdict"], rows, left=3, last_left=True)
    text = (
        f"Differences are A minus B in points of {METRIC_NAMES[analysis.metric]}, and Cost is A's operations as a "
        "multiple of B's, to train and for one prediction. The differences are paired on the same test "
        f"{analysis.noun}s, so a verdict can be clear where the plot's bands overlap."
    )
    if len(analysis.equal_cost_rows) > 1:
        text += f" The intervals allow for all {len(analysis.equal_cost_rows)} comparisons at equal cost."
    if any((row.a, row.b) in answers for row in analysis.answers):
        text += (
            " A question on the same two learners allows for the other questions instead, so its interval may differ."
        )
    if any(
        row.comparison and row.comparison.verdict == "undecided" and analysis.outlook(row).open
        for row in answers.values()
    ):
        text += " More fits (`--until-decided`) may settle what is undecided."
    yield text


def _cost(a: Point, b: Point) -> str:
    return ", ".join(times(a.costs[each] / b.costs[each]) if a.costs[each] and b.costs[each] else "–" for each in AXES)


def _plot_by_value(analysis: Analysis, protocol: str) -> Block:
    """A panel for each sweep that has no place on an axis of cost."""
    curve, panels = analysis.cost_curves[protocol], []
    for name, points in curve.lines.items():
        if not _has_costs(points):
            line = _line(analysis, curve, name, points) | {"label": "", "x": list(range(len(points)))}
            axis = {"x": printable(curve.sweeps[name].setting), "names": [str(point.value) for point in points]}
            panels.append(axis | {"title": name, "y": _y(analysis), "lines": [line]})
    if not panels:
        return ""
    caption = f"{METRIC_NAMES[analysis.metric].capitalize()} at each value, with 95% intervals"
    return Chart(f"plots/{table_of(protocol)}/score_by_value.svg", caption, "curves", {"panels": panels})


def _has_costs(points: list[Point]) -> bool:
    return any(varies(points, measure) for measure in AXES)


def _line(analysis: Analysis, curve: CostCurve, name: str, points: list[Point]) -> dict[str, Any]:
    learners, sweep = analysis.evidence.study.learners, curve.sweeps[name]
    match = learners[name].match
    how = MATCHES[match.on] if match and sweep.leader != name else f"by {printable(sweep.setting)}"
    ends = {key: [100 * getattr(point.score, key) for point in points] for key in ("mean", "low", "high")}
    return style_at(list(curve.lines).index(name)) | {"label": f"{name} ({how})", "y": ends.pop("mean")} | ends


def _y(analysis: Analysis) -> str:
    return f"{METRIC_NAMES[analysis.metric].capitalize()} (%)"
