"""One protocol's scores and sizes, best learner first, and which learner to use."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from evolab.report.analysis import Analysis, Leaderboard, Standing, aim
from evolab.report.markup import METRIC_NAMES, code, count, listing, percent, plural, table, times
from evolab.report.page.blocks import Block
from evolab.study.definition.declarations import IMPORTED
from evolab.study.definition.schema import table_of


def blocks(analysis: Analysis, protocol: str) -> Iterator[Block]:
    """The method, the table, and what follows from it."""
    board = analysis.protocols[protocol]
    yield _method(analysis, protocol)
    if not board.standings:
        return
    if board.facts.leaks:
        yield _leak(analysis, protocol)
    yield _table(analysis, protocol)
    if len({standing.rounds for standing in board.standings.values()}) > 1:
        yield (
            f"Some learners ran more {board.facts.rounds_setting} than others. A score uses all that its learner ran, "
            "and a comparison those that both ran, so a difference need not equal the gap between two scores here."
        )
    if board.winner and analysis.answers:
        yield " ".join(filter(None, [_contenders(board), choice(analysis, protocol)]))
    if protocol == next(iter(analysis.points.values()))[-1]:
        yield _aims(analysis)


def choice(analysis: Analysis, protocol: str) -> str:
    """Which learner to use, or that the best is no use. Empty for a lone learner that beats guessing."""
    board = analysis.protocols[protocol]
    assert board.winner
    best, advised = board.winner.best, analysis.advised(board)
    if not board.beats_baseline(best):
        return guessing(analysis, protocol, [best])
    if advised != best:
        learners = board.facts.learners
        share = times(learners[advised].operations / learners[best].operations)
        return f"Use {code(advised)}: it scores within the margin of the best, with {share} the operations."
    return f"Use {code(best)}." if board.winner.comparisons else ""


def guessing(analysis: Analysis, protocol: str, names: list[str]) -> str:
    """That these learners may be no better than the baseline."""
    board = analysis.protocols[protocol]
    ahead = any(round(board.standings[name].lead.mean - board.baseline, 12) > 0 for name in names)
    one, many = ("is not shown to", "are not shown to") if ahead else ("does not", "do not")
    return (
        f"**{listing(map(code, names))} {one if len(names) == 1 else many} beat always guessing the commonest class**, "
        f"which has {percent(board.baseline, board.digits)} {METRIC_NAMES[analysis.metric]}."
    )


def honest_twin(analysis: Analysis, leaky: str) -> tuple[str, list[str]]:
    """The honest protocol that shares learners with a leaky one and trains on the nearest size, and those learners."""
    board = analysis.protocols[leaky]
    twins = [
        (name, [learner for learner in board.standings if learner in other.standings])
        for name, other in analysis.protocols.items()
        if not other.facts.leaks and board.standings.keys() & other.standings.keys()
    ]
    distinct = (board.facts.train_sizes[0] + board.facts.test_sizes[0]) / 2
    return min(
        twins, key=lambda twin: abs(analysis.protocols[twin[0]].facts.train_sizes[0] - distinct), default=("", [])
    )


def span(values: list[float]) -> str:
    """From the lowest to the highest of some shares."""
    return " to ".join(dict.fromkeys(percent(value) for value in (min(values), max(values))))


def interval(standing: Standing, digits: int) -> str:
    """The interval of a learner's score."""
    return f"{percent(standing.lead.low, digits)} to {percent(standing.lead.high, digits)}"


def _method(analysis: Analysis, protocol: str) -> str:
    facts, noun = analysis.protocols[protocol].facts, analysis.noun
    settings: dict[str, Any] = facts.settings
    standings = analysis.protocols[protocol].standings
    seeds, repeats = plural(settings.get("seeds", 1), "seed"), plural(settings.get("repeats", 1), "repeat")
    draws = f"{settings.get('draws')} disjoint training sets"
    if any(standing.rounds > settings[facts.rounds_setting] for standing in standings.values()):
        seeds, repeats, draws = f"at least {seeds}", f"at least {repeats}", f"At least {draws}"
    how = {
        "kfold": f"Stratified {settings.get('folds')}-fold cross-validation, {repeats}",
        "fixed": f"The data's own test split, {seeds}",
        "holdout": f"One stratified hold-out, {seeds}",
        "draws": f"{draws}, all tested on the {noun}s that none trains on",
        "sealed": f"The sealed hold-out, {seeds}",
        "duplicated": f"Every {noun} is copied, and the copies are shuffled and split, {repeats}",
    }[facts.kind]
    tested = facts.test_sizes[0] if facts.kind == "draws" else np.mean(facts.test_sizes)
    text = f"{how}: {np.mean(facts.train_sizes):,.0f} training and {tested:,.0f} test {noun}s a split."
    if facts.test_sizes[-1] < tested and facts.kind == "draws":
        text += f" Further draws take their training {noun}s from those, and leave {facts.test_sizes[-1]:,} to test on."
    if np.ptp(analysis.protocols[protocol].design.weights) > 1e-9:
        text += f" The test {noun}s are weighted so that each class has the share that it has in the data."
    if size := analysis.size_of(protocol):
        return f"### Leaderboard at {analysis.per_class([size])}\n\n{text}"
    return text


def _leak(analysis: Analysis, protocol: str) -> str:
    board, noun = analysis.protocols[protocol], analysis.noun
    text = (
        f"⚠️ **This protocol leaks:** {percent(board.leaked_fraction)} of its test {noun}s are also training "
        f"{noun}s, so its scores measure memory."
    )
    honest, shared = honest_twin(analysis, protocol)
    if shared:
        fair = analysis.protocols[honest].standings
        drop = np.mean([board.standings[name].overall - fair[name].accuracy.mean for name in shared])
        text += (
            f" For the learners that also ran under {code(honest)} ({listing(map(code, sorted(shared)))}), "
            f"the leak is worth {100 * drop:.0f} points."
        )
    return text


def _table(analysis: Analysis, protocol: str) -> str:
    board, metric = analysis.protocols[protocol], analysis.metric
    digits, standings = board.digits, list(board.standings.values())
    names = [code(name) + (f" (mean of {s.runs} seeds)" if s.runs > 1 else "") for name, s in board.standings.items()]
    columns = {
        "Learner": names,
        METRIC_NAMES[metric].capitalize(): [percent(s.lead.mean, digits) for s in standings],
        "95% interval": [interval(s, digits) for s in standings],
    }
    if metric != "accuracy":
        columns["Accuracy"] = [percent(s.accuracy.mean, digits) for s in standings]
    if board.facts.leaks:
        columns[f"On leaked {analysis.noun}s"] = [percent(s.seen, digits) for s in standings]
        columns["On the rest"] = [percent(s.unseen, digits) for s in standings]
    elif board.leaked_fraction:
        columns[f"Accuracy with leaked {analysis.noun}s"] = [percent(s.overall, digits) for s in standings]
    published = [_published(analysis, name, protocol) for name in board.standings]
    if any(figure is not None for figure in published):
        columns["Published"] = [percent(figure, 2) for figure in published]
    if any(s.rounds != board.facts.settings[board.facts.rounds_setting] for s in standings):
        columns[board.facts.rounds_setting.capitalize()] = [str(s.rounds) for s in standings]
    facts = [board.facts.learners[name] for name in board.standings]
    columns["Parameters"] = [count(learner.parameters) for learner in facts]
    columns["Operations"] = [count(learner.operations) for learner in facts]
    baseline = ["*Always the commonest class*", percent(board.baseline, digits), *[""] * (len(columns) - 2)]
    return table(list(columns), [*zip(*columns.values(), strict=True), baseline])


def _published(analysis: Analysis, learner: str, protocol: str) -> float | None:
    published = analysis.evidence.study.learners[learner].published
    if analysis.evidence.record.data.stands_in_for:
        return None
    return published.get(table_of(protocol)) if isinstance(published, dict) else published


def _contenders(board: Leaderboard) -> str:
    """Who may truly be the best. It gives no figure, since a gap has its one interval in the first table."""
    assert board.winner
    best, rivals = code(board.winner.best), board.winner.comparisons
    close = [code(name) for name, lead in rivals.items() if lead.verdict != "better"]
    if not rivals:
        return ""
    if not close:
        return f"{best} scores highest, and each of the others is ruled out as the best."
    return f"{best} scores highest, but {listing(close)} cannot be ruled out as the best."


def _aims(analysis: Analysis) -> str:
    """What the learners aimed at. Empty for accuracy on balanced classes, which goes without saying."""
    evidence = analysis.evidence
    if aim(evidence) == "accuracy":
        if not evidence.record.data.imbalanced:
            return ""
        return "The learners aimed at plain accuracy, which favours the common classes."
    text = (
        "The learners aimed at balanced accuracy: each divides its probabilities by the class priors that it learned, "
        "and tuning, stopping, ensemble weights, test curves and the learners' own tables count every class the same."
    )
    learners = evidence.study.learners.items()
    if names := [code(name) for name, e in learners if e.kind == IMPORTED and not e.parameters.get("balanced")]:
        text += (
            f" The imported predictions of {listing(names)} were divided by the classes' shares of the training rows."
        )
    return text
