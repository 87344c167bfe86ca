"""The two or three sentences that open a report."""

from collections import Counter
from itertools import groupby

from evolab.report.analysis import Analysis, Answer
from evolab.report.markup import METRIC_NAMES, code, gap, listing, percent, plural, unit
from evolab.report.sections import leaderboard
from evolab.report.sections.comparisons import asked, under_several
from evolab.study.definition.schema import table_of

NAMED = 3  # more learners than this are counted
CLAUSES = 4  # more questions than this are summed up
VERBS = {
    "better": ("beats", "beat"),
    "worse": ("loses to", "lose to"),
    "equivalent": ("ties with", "tie with"),
    "undecided": ("is not shown to differ from", "are not shown to differ from"),
}


def sentences(analysis: Analysis) -> list[str]:
    """The first question's answer, then the other answers, then what a leak is worth or else who is best."""
    ranked = analysis.ranked
    leaky = [name for name, board in analysis.protocols.items() if board.facts.leaks and board.standings]
    last = [_leak(analysis, name) for name in leaky[:1]]
    if analysis.answers:
        first, *others = (list(own) for _, own in groupby(analysis.rows, key=lambda row: row.question))
        found = [_first_answer(analysis, first), _other_answers(analysis, others)]
        found += last or [_highest(analysis, name) for name in ranked[:1]]
    elif ranked:
        own = [row for row in analysis.rows if row.protocol == ranked[0]]
        found = [_highest(analysis, ranked[0]), _lead(own), *(last or [leaderboard.choice(analysis, ranked[0])])]
    else:
        found = last or ["No learner has a result."]
    return [sentence for sentence in found if sentence]


def statement(analysis: Analysis, own: list[Answer], several: bool = False, brief: bool = False) -> str:
    """What rows with one B and one metric show, such as "`vote` beats `cnn` from 20 images a class on".

    With `several` it names the protocol. A `brief` one leaves out amounts and what is undecided.
    """
    outcomes: dict[tuple[str, str], list[Answer]] = {}
    for (table, _), grouped in groupby(own, key=lambda row: (table_of(row.protocol), row.a)):
        pair = list(grouped)
        verdicts = {row.protocol: row.comparison.verdict for row in _telling(analysis, pair) if row.comparison}
        for verdict in VERBS:
            # Open sizes below a decided one go without saying.
            if verdict == "undecided" and (brief or verdicts.get(pair[-1].protocol) != verdict):
                continue
            if same := [row for row in pair if verdicts.get(row.protocol) == verdict]:
                where = _sizes(analysis, same) + (f" under {code(table)}" if several else "")
                outcomes.setdefault((verdict, where), []).append(same[-1])
    rival = code(own[0].b)
    if own[0].metric != analysis.metric:
        rival += f" in {METRIC_NAMES[own[0].metric]}"
    challengers = len({row.a for row in own})
    clauses: list[str] = []
    for verdict, where in sorted(outcomes, key=lambda outcome: list(VERBS).index(outcome[0])):
        same, (one, many) = outcomes[verdict, where], VERBS[verdict]
        clause = f"{one if len(same) == 1 else many} {'it' if clauses else rival}"
        if challengers > 1 or not clauses:
            clause = f"{_subject(same, challengers, brief, bool(clauses))} {clause}"
        if verdict in ("better", "worse") and not brief and not analysis.size_of(same[0].protocol):
            clause += _amount(analysis, same)
        clauses.append(clause + where)
    if len(clauses) < 2:
        return "".join(clauses)
    return f"{clauses[0]}, {'while' if challengers > 1 else 'and'} {listing(clauses[1:], most=99)}"


def _telling(analysis: Analysis, rows: list[Answer]) -> list[Answer]:
    return [row for row in rows if not analysis.foregone(row)]


def _subject(rows: list[Answer], challengers: int, brief: bool, further: bool) -> str:
    if len(rows) <= NAMED and not (brief and challengers > NAMED + 1):
        return listing(code(row.a) for row in rows)
    if further:
        return f"{len(rows)} {'other' if len(rows) == 1 else 'others'}"
    return f"all {challengers} learners" if len(rows) == challengers else f"{len(rows)} of {challengers} learners"


def _amount(analysis: Analysis, rows: list[Answer]) -> str:
    metric, digits = rows[0].metric, analysis.protocols[rows[0].protocol].digits
    sizes = sorted(abs(row.comparison.difference) for row in rows if row.comparison)
    ends = dict.fromkeys(gap(size, metric, digits)[1:] for size in (sizes[0], sizes[-1]))
    return f" by {' to '.join(ends)} {unit(metric)}"


def _sizes(analysis: Analysis, rows: list[Answer]) -> str:
    """Where on a learning curve these rows lie. Empty if they are not of one."""
    every = [analysis.size_of(protocol) for protocol in analysis.points[table_of(rows[0].protocol)]]
    sizes = [analysis.size_of(row.protocol) for row in rows]
    if len(every) == 1:
        return ""
    if sizes == every:
        undecided = rows[0].comparison and rows[0].comparison.verdict == "undecided"
        return f" at {'any' if undecided else 'every'} size from {sizes[0]:,} to {analysis.per_class(sizes[-1:])}"
    if sizes == every[-len(sizes) :]:
        return f" from {analysis.per_class(sizes[:1])} on"
    return f" at {analysis.per_class(sizes)}"


def _first_answer(analysis: Analysis, own: list[Answer]) -> str:
    assert own[0].question
    answer = statement(analysis, own, under_several(analysis.rows))
    if not answer and any(map(analysis.foregone, own)):
        answer = "plain log loss cannot answer this, since it always favours a soft vote over its own members"
    if not answer:
        board = analysis.protocols[own[0].protocol]
        missing = dict.fromkeys(
            name for row in own for name in (row.a, row.b) if not board.has_result(name, row.metric)
        )
        answer = f"there is no answer, for lack of a result from {listing(map(code, missing))}"
    answer = f"{answer[0].upper()}{answer[1:]}."
    return f"**{asked(own[0].question)}** {answer}" if own[0].question.ask else answer


def _other_answers(analysis: Analysis, questions: list[list[Answer]]) -> str:
    questions = [rows for own in questions if (rows := _telling(analysis, own))]
    verdicts: Counter[str] = Counter(row.comparison.verdict for own in questions for row in own if row.comparison)
    clauses = [statement(analysis, own, under_several(analysis.rows), brief=True) for own in questions]
    clauses, open_ = [clause for clause in clauses if clause], verdicts["undecided"]
    if len(clauses) > CLAUSES:
        counts = listing(f"{verdict} in {verdicts[verdict]}" for verdict in VERBS if verdicts[verdict])
        return f"Of the other {verdicts.total()} comparisons, the first learner is {counts}."
    if not clauses:
        others = "comparison is" if open_ == 1 else f"{open_} comparisons are"
        return f"The remaining {others} undecided." if open_ else ""
    if open_:
        clauses.append(f"{plural(open_, 'comparison')} {'is' if open_ == 1 else 'are'} undecided")
    return f"In the other {'question' if len(questions) == 1 else 'questions'}, {'; '.join(clauses)}."


def _highest(analysis: Analysis, protocol: str) -> str:
    board = analysis.protocols[protocol]
    assert board.winner
    best, metric = board.winner.best, METRIC_NAMES[analysis.metric]
    score = percent(board.standings[best].lead.mean, board.digits)
    where = f" at {analysis.per_class([analysis.size_of(protocol)])}" if analysis.size_of(protocol) else ""
    if sum(not analysis.protocols[points[0]].facts.leaks for points in analysis.points.values()) > 1:
        where += f" under {code(table_of(protocol))}"
    if len(board.standings) == 1:
        return f"{code(best)} has {score} {metric}{where}."
    return f"{code(best)} has the highest {metric}{where}, {score}."


def _lead(rows: list[Answer]) -> str:
    """How the best compares with the rest."""
    clauses = []
    for verdict, (verb, _) in VERBS.items():
        if rivals := [code(row.b) for row in rows if row.comparison and row.comparison.verdict == verdict]:
            named = f"all {len(rows)} others" if len(rivals) == len(rows) > NAMED else listing(rivals, most=NAMED + 1)
            clauses.append(f"{verb} {named}")
    if len(clauses) > 1:
        return f"It {clauses[0]}, but {listing(clauses[1:])}."
    return f"It {clauses[0]}." if clauses else ""


def _leak(analysis: Analysis, protocol: str) -> str:
    board, (honest, shared) = analysis.protocols[protocol], leaderboard.honest_twin(analysis, protocol)
    scores = leaderboard.span([board.standings[name].overall for name in shared or board.standings])
    text = (
        f"The {code(protocol)} protocol leaks, since {percent(board.leaked_fraction, 0)} of its test "
        f"{analysis.noun}s are also training {analysis.noun}s: it gives {scores}"
    )
    if shared:
        fair = leaderboard.span([analysis.protocols[honest].standings[name].accuracy.mean for name in shared])
        text += f" where an honest test gives {fair}"
    return f"{text}."
