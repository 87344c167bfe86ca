"""Scores, intervals and verdicts, computed from a report's evidence."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Literal

import msgspec
import numpy as np

from evolab.learners.declaration import holds
from evolab.report.cost_curves import CostCurve, line_of, rivalries_of
from evolab.report.markup import digits_for, listing
from evolab.report.record import Evidence, ProtocolFacts
from evolab.stats.comparison import Comparison, Winner, compare, compare_searches, winner
from evolab.stats.design import Design, Results
from evolab.stats.intervals import Interval, estimate
from evolab.stats.metrics import SEARCH_LOSS, scores
from evolab.stats.outlook import Outlook
from evolab.study.definition.declarations import declared
from evolab.study.definition.schema import Question, table_of
from evolab.study.definition.sweeps import Sweeps
from evolab.study.identity.revisions import BALANCING
from evolab.study.protocols.draws import most_draws
from evolab.study.protocols.kinds import MOST_ROUNDS
from evolab.study.protocols.seal import CONFIRM

SCHEMES: dict[str, Literal["seeds", "draws", "folds"]] = {"kfold": "folds", "duplicated": "folds", "draws": "draws"}
STATED = ("difference", "low", "high", "level", "verdict", "within_margin", "single_seed")
CHEAPER = 0.7  # share of the operations at which a near tie goes to the cheaper learner


@dataclass(frozen=True)
class Standing:
    """One learner's scores under one protocol."""

    accuracy: Interval
    lead: Interval  # of the metric that the report leads with
    scores: dict[str, float]
    runs: int  # seeds a split
    rounds: int  # the repeats, seeds or draws that it ran
    seen: float | None  # accuracy on leaked test rows, where there are any
    unseen: float | None
    overall: float  # accuracy on all test rows, leaked or not


@dataclass(frozen=True)
class Answer:
    """A comparison that a question asks for. Without one, it is of the best with another, or of two sweeps' points."""

    question: Question | None
    protocol: str
    a: str
    b: str
    metric: str
    margin: float
    comparison: Comparison | None  # None where a side has no result

    @property
    def primary(self) -> bool:
        """Whether it answers the study's primary question."""
        return self.question is not None and self.question.primary


@dataclass(frozen=True)
class Leaderboard:
    """One protocol's results, best learner first. The points that sweeps add are not among them."""

    facts: ProtocolFacts
    design: Design
    results: dict[str, Results]
    leaked_fraction: float
    baseline: float  # of always naming the commonest class
    standings: dict[str, Standing]
    winner: Winner | None

    @cached_property
    def digits(self) -> int:
        """The decimals that a score in per cent deserves."""
        return digits_for(len(np.unique(self.design.rows)))

    def beats_baseline(self, learner: str) -> bool:
        """Whether the learner's whole interval lies above the baseline."""
        return self.standings[learner].lead.low > self.baseline

    def has_result(self, learner: str, metric: str) -> bool:
        """Whether the learner can be compared by this metric."""
        if learner not in self.results:
            return False
        if metric == SEARCH_LOSS:
            return bool(self.facts.learners[learner].search_losses)
        return not np.isnan(self.standings[learner].scores[metric])

    def compare(self, a: str, b: str, metric: str, margin: float, questions: int) -> Comparison | None:
        """None where a side has no result."""
        if not (self.has_result(a, metric) and self.has_result(b, metric)):
            return None
        if metric == SEARCH_LOSS:
            learners = self.facts.learners
            return compare_searches(learners[a].search_losses, learners[b].search_losses, margin, questions)
        return compare(self.design, self.results[a], self.results[b], metric, margin, questions)


@dataclass(frozen=True)
class Analysis:
    """The scores and verdicts of a report, which its sections put into words."""

    evidence: Evidence
    metric: str  # the one that the report leads with
    protocols: dict[str, Leaderboard]
    answers: list[Answer]  # to the study's questions, in its order
    cost_curves: dict[str, CostCurve]  # of the protocols that have sweeps

    @cached_property
    def equal_cost_rows(self) -> list[Answer]:
        """The comparisons between the points of sweeps."""
        return [
            Answer(None, protocol, *pair, self.metric, comparison.margin, comparison)
            for protocol, curve in self.cost_curves.items()
            for pair, comparison in curve.comparisons.items()
        ]

    @cached_property
    def rows(self) -> list[Answer]:
        """The comparisons that the report shows. Without questions, they set the best against each other learner.

        The primary question comes first, and the sizes of a learning curve stay together for each pair of learners.
        """
        if not self.answers:
            return [
                Answer(None, protocol, board.winner.best, rival, self.metric, lead.margin, lead)
                for protocol, board in self.protocols.items()
                if board.winner and protocol in self.ranked
                for rival, lead in board.winner.comparisons.items()
            ]

        def pair(answer: Answer) -> tuple[Question | None, str, str]:
            return answer.question, table_of(answer.protocol), answer.a

        pairs = [pair(answer) for answer in self.answers]
        return sorted(self.answers, key=lambda answer: (not answer.primary, pairs.index(pair(answer))))

    @property
    def points(self) -> dict[str, list[str]]:
        """The reported protocols of each `[protocols.NAME]` table. A learning curve has several, smallest first."""
        points: dict[str, list[str]] = {}
        for protocol in self.protocols:
            points.setdefault(table_of(protocol), []).append(protocol)
        return points

    @property
    def ranked(self) -> list[str]:
        """The protocols that have a best learner. Of a learning curve, only the largest size counts."""
        return [points[-1] for points in self.points.values() if self.protocols[points[-1]].winner]

    @property
    def noun(self) -> str:
        """What the samples are called."""
        return self.evidence.noun

    def soft_vote_in(self, answer: Answer) -> str | None:
        """The side that is a soft vote with the other among its members, if they are compared by plain log loss."""
        for name, other in ((answer.a, answer.b), (answer.b, answer.a)) if answer.metric == "log_loss" else ():
            entry = self.evidence.study.learners[name]
            is_member = any(members.of == other for members in entry.members)
            if is_member and holds(declared(entry.kind, importing=False).soft_vote, entry.parameters):
                return name
        return None

    def foregone(self, answer: Answer) -> bool:
        """Whether it sets a soft vote of one learner's replicas against that learner, and so its sign is known.

        That the gain is too small to matter would still be news.
        """
        vote = self.soft_vote_in(answer)
        if not (vote and answer.comparison):
            return False
        replicas = len({members.of for members in self.evidence.study.learners[vote].members}) == 1
        return replicas and answer.comparison.verdict != "equivalent"

    def size_of(self, protocol: str) -> int:
        """The training images a class at a point of a learning curve, and 0 for any other protocol."""
        return 0 if protocol == table_of(protocol) else int(self.protocols[protocol].facts.settings["per_class"])

    def per_class(self, sizes: list[int]) -> str:
        """Such as "5 and 10 images a class"."""
        noun = self.noun if sizes == [1] else f"{self.noun}s"
        return f"{listing((f'{size:,}' for size in sizes), most=99)} {noun} a class"

    def summary(self) -> dict[str, Any]:
        """The "protocols" of results.json."""
        return {
            protocol: {
                "leaked_fraction": board.leaked_fraction,
                "baseline": board.baseline,
                "best": board.winner and board.winner.best,
                "advised": board.winner and self.advised(board),
                "beats_baseline": board.winner and board.beats_baseline(board.winner.best),
                "learners": {name: self._figures(board.standings[name]) for name in board.facts.learners},
                "comparisons": self._stated(self.answers, protocol),
            }
            | self._swept(protocol)
            for protocol, board in self.protocols.items()
        }

    def advised(self, board: Leaderboard) -> str:
        """The best learner, unless one that nearly ties with it is much cheaper, or is simpler than an ensemble."""
        assert board.winner
        study, best = self.evidence.study, board.winner.best
        cost = {name: facts.operations for name, facts in board.facts.learners.items()}

        def preferable(name: str) -> bool:
            simpler = study.learners[best].members and not study.learners[name].members
            return 0 < cost[name] <= cost[best] * (1 if simpler else CHEAPER)

        # A rival that merely cannot be told apart may still be far behind, so only a near tie counts.
        rivals = board.winner.comparisons.items()
        tied = [name for name, lead in rivals if lead.verdict != "better" and lead.difference <= study.margin]
        return next(filter(preferable, tied), best)

    def outlook(self, answer: Answer) -> Outlook:
        """What more fits or images would do for an answer that has a comparison."""
        assert answer.comparison
        board, study, table = self.protocols[answer.protocol], self.evidence.study, table_of(answer.protocol)
        rounds = min(_rounds_of(self.evidence, answer.protocol, name) for name in (answer.a, answer.b))
        if board.facts.kind == "sealed":
            return Outlook(answer.comparison, rounds, rounds)
        most = max(rounds, MOST_ROUNDS[board.facts.rounds_setting])
        if board.facts.kind != "draws":
            return Outlook(answer.comparison, rounds, most)
        largest = self.evidence.record.protocols[study.points_of(table)[-1]].train_sizes[0]
        possible = most_draws(study, table, self.evidence.layout, most)
        return Outlook(answer.comparison, rounds, most, possible, largest / board.facts.test_sizes[rounds - 1])

    def _swept(self, protocol: str) -> dict[str, Any]:
        if protocol not in self.cost_curves:
            return {}
        return {
            "sweeps": self.cost_curves[protocol].figures(),
            "equal_cost": self._stated(self.equal_cost_rows, protocol),
        }

    def _stated(self, answers: list[Answer], protocol: str) -> list[dict[str, Any]]:
        return [
            {"a": answer.a, "b": answer.b, "metric": answer.metric}
            | {name: getattr(answer.comparison, name) for name in STATED}
            | ({"foregone": True} if self.foregone(answer) else {})
            for answer in answers
            if answer.protocol == protocol and answer.comparison
        ]

    def _figures(self, standing: Standing) -> dict[str, Any]:
        figures = standing.scores | {"accuracy": asdict(standing.accuracy), "runs": standing.runs}
        figures["rounds"] = standing.rounds
        figures[self.metric] = asdict(standing.lead)
        if standing.seen is not None:
            figures |= {"accuracy_on_leaked": standing.seen, "accuracy_without_leaked": standing.unseen}
        return figures


def analyse(evidence: Evidence) -> Analysis:
    """Score every learner under every protocol, and answer the study's questions."""
    study = evidence.study
    metric = lead_metric(evidence)
    protocols = {name: _leaderboard(evidence, name, metric) for name in evidence.record.protocols}
    asked = [(question, *pair) for question in study.questions for pair in study.pairs(question)]
    if evidence.record.options.confirm:
        asked = [(question, CONFIRM, a) for question, _, a in asked if question.primary]
    answers = []
    for question, protocol, a in asked:
        asked_metric = question.metric or metric
        margin = study.margin if question.margin is None else question.margin
        # The primary question was named beforehand and stands alone; the others share their 5%.
        family = sum(other.primary == question.primary for other, _, _ in asked)
        comparison = protocols[protocol].compare(a, question.b, asked_metric, margin, family)
        answers.append(Answer(question, protocol, a, question.b, asked_metric, margin, comparison))
    return Analysis(evidence, metric, protocols, answers, _cost_curves(evidence, metric))


def _cost_curves(evidence: Evidence, metric: str) -> dict[str, CostCurve]:
    """All comparisons at equal cost share a 5% of their own, so the questions' intervals do not depend on them."""
    study, curves = evidence.study, {}
    asked: dict[tuple[str, str, str], tuple[Design, Results, Results]] = {}
    for protocol, facts in evidence.record.protocols.items():
        if facts.kind == "sealed" or not (sweeps := Sweeps(study).under(protocol)):
            continue
        design, results = scored(evidence, protocol)
        points = results.keys() & {point for sweep in sweeps.values() for point in sweep.ids}
        leads = {point: estimate(design, results[point], metric) for point in points}
        lines = {name: line for name, sweep in sweeps.items() if (line := line_of(sweep, leads, facts.learners))}
        if lines:
            curves[protocol] = curve = CostCurve(sweeps, lines, list(rivalries_of(study, sweeps, lines)), {})
            pairs = [(a.id, b.id) for rivalry in curve.rivalries for a, b in rivalry.pairs]
            asked |= {(protocol, a, b): (design, results[a], results[b]) for a, b in pairs}
    for (protocol, a, b), sides in asked.items():
        curves[protocol].comparisons[a, b] = compare(*sides, metric, study.margin, len(asked))
    return curves


def _rounds_of(evidence: Evidence, protocol: str, learner: str) -> int:
    """The repeats, seeds or draws that a learner ran."""
    facts = evidence.record.protocols[protocol]
    common = int(facts.settings[facts.rounds_setting])
    table = evidence.study.protocols.get(table_of(protocol))
    return max(common, table.extended.get(learner, 0)) if table and facts.kind != "sealed" else common


def lead_metric(evidence: Evidence) -> str:
    """The metric that the report leads with, and by which it ranks the learners."""
    return evidence.study.metric_for(evidence.record.data.imbalanced)


def aim(evidence: Evidence) -> str:
    """What the learners aimed at. In older reports that was accuracy, whichever metric led."""
    return "balanced_accuracy" if BALANCING in evidence.record.revisions else "accuracy"


def scored(evidence: Evidence, protocol: str) -> tuple[Design, dict[str, Results]]:
    """What verdicts rest on: the protocol's design, and each learner's results on its rows."""
    results = evidence.outcomes[protocol]
    if evidence.record.protocols[protocol].kind == "fixed":
        kept = ~evidence.leaks[protocol][0]
        results = {name: [outcomes.where(kept) for outcomes in splits] for name, splits in results.items()}
    return design_of(evidence, protocol), dict(results)


def design_of(evidence: Evidence, protocol: str) -> Design:
    """The protocol's splits. Test rows that the data's own split has leaked are left out."""
    facts, layout, tests = evidence.record.protocols[protocol], evidence.layout, evidence.tests[protocol]
    if facts.kind == "fixed":
        tests = [test[~evidence.leaks[protocol][0]] for test in tests]
    scheme = SCHEMES.get(facts.kind, "seeds")
    design = Design(scheme, layout.labels, layout.units, len(layout.classes), tuple(tests), tuple(facts.train_sizes))
    if facts.kind == "draws":  # they take as many images from a small class as from a large one
        design = replace(design, class_sizes=np.bincount(layout.labels[~layout.official_test]))
    return design


def _leaderboard(evidence: Evidence, protocol: str, metric: str) -> Leaderboard:
    facts = evidence.record.protocols[protocol]
    design, results = scored(evidence, protocol)
    if facts.kind != "sealed":
        added = Sweeps(evidence.study).added(protocol)
        results = {name: own for name, own in results.items() if name not in added}
        facts = msgspec.structs.replace(facts, learners={name: facts.learners[name] for name in results})
    leaks = np.concatenate(evidence.leaks[protocol])
    standings = {}
    for name, splits in results.items():
        right = np.concatenate([outcomes.rank == 0 for outcomes in evidence.outcomes[protocol][name]], axis=1)
        leaked = leaks[: right.shape[1]]
        accuracy = estimate(design, splits)
        standings[name] = Standing(
            accuracy,
            accuracy if metric == "accuracy" else estimate(design, splits, metric),
            scores(design, splits),
            len(right),
            _rounds_of(evidence, protocol, name),
            float(right[:, leaked].mean()) if leaked.any() else None,
            float(right[:, ~leaked].mean()) if not leaked.all() else None,
            float(right.mean()),
        )
    standings = dict(sorted(standings.items(), key=lambda item: -round(item[1].lead.mean, 12)))
    counts = np.bincount(design.truth, design.weights)
    baseline = counts.max() / counts.sum() if metric == "accuracy" else 1 / np.count_nonzero(counts)
    ranked = {name: results[name] for name in standings}
    best = winner(design, ranked, metric, evidence.study.margin) if results and not facts.leaks else None
    return Leaderboard(facts, design, results, float(leaks.mean()), float(baseline), standings, best)
