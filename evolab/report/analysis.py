"""Scores, intervals and verdicts, computed from a report's evidence."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np

from evolab.report.markup import digits_for, listing
from evolab.report.record import Evidence, ProtocolFacts
from evolab.stats.comparison import Comparison, Winner, compare, winner
from evolab.stats.design import Design, Results
from evolab.stats.intervals import Interval, estimate
from evolab.stats.metrics import scores
from evolab.study.definition.schema import Question, table_of
from evolab.study.identity.revisions import BALANCING
from evolab.study.protocols.kinds import ROUNDS
from evolab.study.protocols.seal import CONFIRM

SCHEMES: dict[str, Literal["seeds", "draws", "folds"]] = {"kfold": "folds", "duplicated": "folds", "draws": "draws"}
STATED = ("difference", "low", "high", "level", "verdict", "within_margin", "single_seed")
CHEAPER = 0.7  # share of the operations at which a near tie goes to the cheaper learner


@dataclass(frozen=True)
class Standing:
    accuracy: Interval
    lead: Interval  # of the metric that the report leads with
    scores: dict[str, float]
    runs: int  # seeds a split
    rounds: int  # the repeats, seeds or draws that it ran
    seen: float | None  # accuracy on leaked test rows, where there are any
    unseen: float | None
    overall: float


@dataclass(frozen=True)
class Answer:
    question: Question
    protocol: str
    a: str
    metric: str
    margin: float
    comparison: Comparison | None  # None where a side has no result


@dataclass(frozen=True)
class Leaderboard:
    """One protocol's results, best learner first."""

    facts: ProtocolFacts
    design: Design
    results: dict[str, Results]
    leaked_fraction: float
    baseline: float  # of always naming the commonest class
    standings: dict[str, Standing]
    winner: Winner | None

    @property
    def leaks(self) -> bool:
        return self.facts.kind == "duplicated"

    @property
    def digits(self) -> int:
        """The decimals that a score in per cent deserves."""
        return digits_for(len(np.unique(self.design.rows)))

    def beats_baseline(self, learner: str) -> bool:
        return self.standings[learner].lead.low > self.baseline


@dataclass(frozen=True)
class Analysis:
    evidence: Evidence
    metric: str
    protocols: dict[str, Leaderboard]
    answers: list[Answer]

    @property
    def points(self) -> dict[str, list[str]]:
        """The reported protocols of each `[protocols.NAME]` table. A learning curve has several, smallest first."""
        points: dict[str, list[str]] = {}
        for protocol in self.protocols:
            points.setdefault(table_of(protocol), []).append(protocol)
        return points

    @property
    def contests(self) -> list[str]:
        """The protocols under which a study without questions asks for its best learner: of a curve, the largest."""
        largest = [points[-1] for points in self.points.values()]
        return [] if self.answers else [protocol for protocol in largest if self.protocols[protocol].winner]

    @property
    def noun(self) -> str:
        """What the samples are called."""
        return self.evidence.noun

    def size_of(self, protocol: str) -> int:
        """The training images a class at a point of a learning curve, and 0 for any other protocol."""
        return 0 if protocol == table_of(protocol) else int(self.protocols[protocol].facts.settings["per_class"])

    def per_class(self, sizes: list[int]) -> str:
        """Such as "5 and 10 images a class"."""
        return f"{listing((f'{size:,}' for size in sizes), most=99)} {self.noun}{'' if sizes == [1] else 's'} a class"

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
                "comparisons": [
                    {"a": answer.a, "b": answer.question.b, "metric": answer.metric} | _stated(answer.comparison)
                    for answer in self.answers
                    if answer.protocol == protocol and answer.comparison
                ],
            }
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

    def _figures(self, standing: Standing) -> dict[str, Any]:
        figures = standing.scores | {"accuracy": asdict(standing.accuracy), "runs": standing.runs}
        figures["rounds"] = standing.rounds
        figures[self.metric] = asdict(standing.lead)
        if standing.seen is not None:
            figures |= {"accuracy_on_leaked": standing.seen, "accuracy_without_leaked": standing.unseen}
        return figures


def _stated(comparison: Comparison) -> dict[str, Any]:
    return {name: getattr(comparison, name) for name in STATED}


def analyse(evidence: Evidence) -> Analysis:
    study = evidence.study
    metric = lead_metric(evidence)
    protocols = {name: _leaderboard(evidence, name, metric) for name in evidence.record.protocols}
    asked = [(question, *pair) for question in study.questions for pair in study.pairs(question)]
    if evidence.record.options.confirm:
        asked = [(question, CONFIRM, a) for question, _, a in asked if question.primary]
    answers = []
    for question, protocol, a in asked:
        results, asked_metric = protocols[protocol].results, question.metric or metric
        margin = study.margin if question.margin is None else question.margin
        # The primary question was named beforehand and stands alone; the others share their 5%.
        family = sum(other.primary == question.primary for other, _, _ in asked)
        comparison = None
        if a in results and question.b in results:
            design = protocols[protocol].design
            comparison = compare(design, results[a], results[question.b], asked_metric, margin, family)
        answers.append(Answer(question, protocol, a, asked_metric, margin, comparison))
    return Analysis(evidence, metric, protocols, answers)


def rounds_of(evidence: Evidence, protocol: str, learner: str) -> int:
    """The repeats, seeds or draws that a learner ran."""
    facts = evidence.record.protocols[protocol]
    common = int(facts.settings[ROUNDS.get(facts.kind, "seeds")])
    table = evidence.study.protocols.get(table_of(protocol))
    return max(common, table.extended.get(learner, 0)) if table and facts.kind != "sealed" else common


def lead_metric(evidence: Evidence) -> str:
    return evidence.study.metric_for(evidence.record.data.imbalanced)


def aim(evidence: Evidence) -> str:
    """What the learners aimed at. In older reports that was accuracy, whichever metric led."""
    return "balanced_accuracy" if BALANCING in evidence.record.revisions else "accuracy"


def scored(evidence: Evidence, protocol: str) -> tuple[Design, dict[str, Results]]:
    """What verdicts rest on. Test rows that the data's own split has leaked are left out."""
    facts, layout = evidence.record.protocols[protocol], evidence.layout
    tests, results = evidence.tests[protocol], evidence.outcomes[protocol]
    if facts.kind == "fixed":
        kept = ~evidence.leaks[protocol][0]
        tests = [test[kept] for test in tests]
        results = {name: [outcomes.where(kept) for outcomes in splits] for name, splits in results.items()}
    scheme = SCHEMES.get(facts.kind, "seeds")
    design = Design(scheme, layout.labels, layout.units, len(layout.classes), tuple(tests), tuple(facts.train_sizes))
    return design, dict(results)


def _leaderboard(evidence: Evidence, protocol: str, metric: str) -> Leaderboard:
    facts = evidence.record.protocols[protocol]
    design, results = scored(evidence, protocol)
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
            rounds_of(evidence, protocol, name),
            float(right[:, leaked].mean()) if leaked.any() else None,
            float(right[:, ~leaked].mean()) if not leaked.all() else None,
            float(right.mean()),
        )
    standings = dict(sorted(standings.items(), key=lambda item: -round(item[1].lead.mean, 12)))
    counts = np.bincount(design.truth)
    baseline = counts.max() / counts.sum() if metric == "accuracy" else 1 / np.count_nonzero(counts)
    ranked = {name: results[name] for name in standings}
    best = winner(design, ranked, metric, evidence.study.margin) if results and facts.kind != "duplicated" else None
    return Leaderboard(facts, design, results, float(leaks.mean()), float(baseline), standings, best)
