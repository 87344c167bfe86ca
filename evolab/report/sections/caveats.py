"""The warnings that change how the first screen is to be read. Each is given once, however many rows it touches."""

from collections.abc import Iterator

from evolab.learners.result_tables import EVALUATIONS, SEARCH, TRAINING
from evolab.report.analysis import Analysis, Answer, aim
from evolab.report.declared_tables import figures
from evolab.report.markup import METRIC_NAMES, code, listing, percent, plural, prose
from evolab.report.record import Evidence
from evolab.report.sections import data_audit, leaderboard, scores
from evolab.stats.metrics import LOSSES, SEARCH_LOSS
from evolab.stats.outcomes import SET_METRICS
from evolab.study.protocols.layout import untrained_classes

UNDERFIT = 0.05  # accuracy by which a loser's fit to its own training images trails the winner's test score
SAME_BUDGET = 1.1  # whole generations rarely add up to the very same number of evaluations
MANY = 0.05  # a share of the images whose loss matters


def warnings(analysis: Analysis) -> list[str]:
    """About the run, then the data, then the comparisons, and last the study's own notes."""
    evidence, compared = analysis.evidence, [row for row in analysis.rows if row.comparison]
    tested = [row for row in compared if row.metric != SEARCH_LOSS]
    searched = [row for row in compared if row.metric == SEARCH_LOSS]
    found = [*_of_run(evidence), *_of_data(analysis), *_of_verdicts(analysis, tested), *_of_metrics(analysis)]
    found += [*_of_fairness(analysis, tested), *_of_budgets(analysis, searched), *_overlaps(evidence)]
    return list(dict.fromkeys(found + [prose(note) for note in evidence.study.notes]))


def stand_in(evidence: Evidence) -> str:
    """That the study ran on other data than its own. Empty if it did not."""
    facts = evidence.record.data
    if not facts.stands_in_for:
        return ""
    own, used = code(facts.stands_in_for), code(facts.name)
    return f"**Stand-in data.** {own} could not be had, so this ran on {used} and says nothing about {own}."


def _of_run(evidence: Evidence) -> Iterator[str]:
    record, options = evidence.record, evidence.record.options
    if options.quick:
        yield "**Quick size.** Data, networks or training are reduced; the figures are not the full study's."
    if options.confirm:
        yield "**Confirmation.** This is the primary question, on the sealed hold-out and with fresh seeds."
    changes = list(options.unextended().set)
    if options.seed is not None:
        changes.append(f"seed={options.seed}")
    if changes:
        yield f"**Overrides:** {listing(map(code, changes), most=99)}."
    if options.only:
        yield f"**Only** {listing(map(code, options.only), most=99)} ran."
    failures = {name: failed for facts in record.protocols.values() for name, failed in facts.failures.items()}
    for failed in dict.fromkeys(failures.values()):
        names = listing((code(name) for name, other in failures.items() if other == failed), most=99)
        yield f"**{'Not run' if failed.not_run else 'Failed'}:** {names}: {prose(failed.cause.rstrip('.'))}."


def _of_data(analysis: Analysis) -> Iterator[str]:
    evidence, facts = analysis.evidence, analysis.evidence.record.data
    if facts.skipped:
        yield f"**Left out:** {plural(len(facts.skipped), 'unusable item')}, named under Data."
    if facts.one_scene:
        yield (
            f"**One scene a class:** most images of {listing(map(code, facts.one_scene))} look like shots of one "
            "scene or object. A high score may only show that a learner knows that scene, so test on new ones."
        )
    if not evidence.study.data.auto_group:
        yield "**Automatic grouping is off.** Any related photos may lie on both sides, and flatter the scores."
    if unseen := untrained_classes(evidence.layout):
        yield f"**No training images:** {listing(map(code, unseen))}. No learner can get these test images right."
    if len(data_audit.leaked_rows(evidence)) >= MANY * max(1, int(evidence.layout.official_test.sum())):
        yield data_audit.own_split_leaks(evidence)


def _of_verdicts(analysis: Analysis, rows: list[Answer]) -> Iterator[str]:
    if any(row.comparison and row.comparison.single_seed for row in rows):
        yield "**One seed.** A verdict from one seed is about the two fitted models, not the methods."
    if leaky := dict.fromkeys(row.protocol for row in rows if analysis.protocols[row.protocol].facts.leaks):
        yield f"**Leak.** The rows under {listing(map(code, leaky))} measure memory, since that protocol leaks."
    if not analysis.answers:  # the finding says whether the best beats guessing
        return
    for protocols in analysis.points.values():
        ahead = dict.fromkeys(_ahead_and_behind(row)[0] for row in rows if row.protocol == protocols[-1])
        if weak := [name for name in ahead if not analysis.protocols[protocols[-1]].beats_baseline(name)]:
            yield leaderboard.guessing(analysis, protocols[-1], weak)
    if aim(analysis.evidence) == "balanced_accuracy":
        others = dict.fromkeys(METRIC_NAMES[row.metric] for row in rows if row.metric != "balanced_accuracy")
        if others:
            yield f"The learners aimed at balanced accuracy, not at {listing(others)}."


def _of_metrics(analysis: Analysis) -> Iterator[str]:
    if votes := dict.fromkeys(filter(None, map(analysis.soft_vote_in, analysis.rows))):
        yield (
            f"**Plain log loss favours {listing(map(code, votes))}.** A soft vote's cannot be worse than the mean of "
            'its members\'. For a fair test, ask with `metric = "calibrated_log_loss"`.'
        )
    for row in analysis.rows:
        board = analysis.protocols[row.protocol]
        if row.metric in SET_METRICS and not row.comparison and {row.a, row.b} <= board.results.keys():
            yield f"**No {METRIC_NAMES[row.metric]}.** {scores.why_missing(board)}"


def _of_fairness(analysis: Analysis, rows: list[Answer]) -> Iterator[str]:
    tried: dict[str, int] = {}
    fitted: dict[str, float] = {}
    for row in rows:
        board, (ahead, behind) = analysis.protocols[row.protocol], _ahead_and_behind(row)
        learners = board.facts.learners
        if learners[row.a].candidates != learners[row.b].candidates:
            tried |= {name: learners[name].candidates for name in (row.a, row.b)}
        curve = figures(learners[behind].tables.get(TRAINING), "train_accuracy")
        beaten = board.standings[ahead].accuracy.mean
        if curve and curve[-1] < max(beaten - UNDERFIT, board.baseline + UNDERFIT):
            fitted[behind] = curve[-1]
    if tried:
        most, *fewer = [
            f"{listing(code(name) for name, own in tried.items() if own == count)} tried {plural(count, 'setting')}"
            for count in sorted(set(tried.values()), reverse=True)
        ]
        yield f"**Tuning is unequal:** {most}, while {listing(fewer)}." if fewer else f"**Tuning is unequal:** {most}."
    if fitted:
        verb, ends = "looks" if len(fitted) == 1 else "look", listing(map(percent, fitted.values()), most=99)
        names = listing(map(code, fitted), most=99)
        yield f"**{names} {verb} undertrained**, ending at {ends} on the training {analysis.noun}s."


def _of_budgets(analysis: Analysis, rows: list[Answer]) -> Iterator[str]:
    unequal: dict[str, float] = {}
    for row in rows:
        learners = analysis.protocols[row.protocol].facts.learners
        curves = {name: figures(learners[name].tables.get(SEARCH.name), EVALUATIONS.column) for name in (row.a, row.b)}
        spent = {name: curve[-1] for name, curve in curves.items() if curve}
        if spent and max(spent.values()) > SAME_BUDGET * min(spent.values()):
            unequal |= spent
    if unequal:
        budgets = listing((f"{count:,.0f} for {code(name)}" for name, count in unequal.items()), most=99)
        yield f"**The searches spent unequal numbers of evaluations:** {budgets}."


def _overlaps(evidence: Evidence) -> Iterator[str]:
    users: dict[str, dict[str, None]] = {}
    for facts in evidence.record.protocols.values():
        for name, learner in facts.learners.items():
            for warning in learner.overlaps:
                users.setdefault(warning.partition(" ")[2], {})[name] = None  # it starts with the backbone's name
    for warning, names in users.items():
        named = listing(map(code, names), most=99)
        yield f"**The backbone of {'each of ' if len(names) > 1 else ''}{named}** {prose(warning)}"


def _ahead_and_behind(row: Answer) -> tuple[str, str]:
    assert row.comparison
    gain = -row.comparison.difference if row.metric in LOSSES else row.comparison.difference
    return (row.a, row.b) if gain >= 0 else (row.b, row.a)
