"""The scores at the points of a study's sweeps, and the verdicts between points that cost the same."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any

from evolab.report.record import LearnerFacts
from evolab.stats.comparison import Comparison
from evolab.stats.intervals import Interval
from evolab.study.definition.schema import Study
from evolab.study.definition.sweeps import Sweep

SAME_COST = 1.2  # two costs within this factor count as equal
TRAINING_COST, PREDICTION_COST = "training_operations", "operations"
MEASURES = (TRAINING_COST, PREDICTION_COST, "parameters")


@dataclass(frozen=True)
class Point:
    """A learner's result at one value of a sweep."""

    id: str
    value: Any
    score: Interval  # in the metric that the report leads with
    costs: dict[str, int]  # by each of MEASURES; 0 where it is unknown


@dataclass(frozen=True)
class Rivalry:
    """Two swept learners, and their pairs of points that cost the same, cheapest first."""

    a: str
    b: str
    measures: list[str]  # those in which every pair is equal
    pairs: list[tuple[Point, Point]]


@dataclass(frozen=True)
class CostCurve:
    """The sweeps of one protocol."""

    sweeps: dict[str, Sweep]
    lines: dict[str, list[Point]]  # by learner, the points that have a result
    rivalries: list[Rivalry]
    comparisons: dict[tuple[str, str], Comparison]  # by the ids of a pair

    def figures(self) -> dict[str, Any]:
        """The points by learner, for results.json."""
        return {
            name: [
                {"id": point.id, "setting": self.sweeps[name].setting, "value": point.value}
                | {"score": asdict(point.score)}
                | point.costs
                for point in line
            ]
            for name, line in self.lines.items()
        }


def line_of(sweep: Sweep, scores: Mapping[str, Interval], facts: Mapping[str, LearnerFacts]) -> list[Point]:
    """The sweep's points that are among `scores`."""
    return [
        Point(point, value, scores[point], {measure: getattr(facts[point], measure) for measure in MEASURES})
        for point, value in zip(sweep.ids, sweep.values, strict=True)
        if point in scores
    ]


def rivalries_of(study: Study, sweeps: dict[str, Sweep], lines: dict[str, list[Point]]) -> Iterator[Rivalry]:
    """Each learner with a sweep of its own, ensembles first, against the later ones and against the controls.

    Points are paired in the measure of cost that gives the most pairs. No score has a say in it.
    """
    order = sorted(lines, key=lambda name: (sweeps[name].leader != name, not study.learners[name].members))
    for index, a in enumerate(order):
        for b in order[index + 1 :] if sweeps[a].leader == a else ():
            if pairs := max((_pairs(lines[a], lines[b], measure) for measure in MEASURES), key=len):
                equal = [each for each in MEASURES if all(cost_ratio(*pair, each) <= SAME_COST for pair in pairs)]
                yield Rivalry(a, b, equal, pairs)


def cost_ratio(one: Point, other: Point, measure: str) -> float:
    """The larger cost over the smaller, which is infinite if either is unknown."""
    low, high = sorted((one.costs[measure], other.costs[measure]))
    return high / low if low else float("inf")


def varies(line: list[Point], measure: str) -> bool:
    """Whether the points have known costs that differ, as those of a learning rate do not."""
    costs = [point.costs[measure] for point in line]
    return 0 < SAME_COST * min(costs, default=0) < max(costs, default=0)


def _pairs(line: list[Point], rival: list[Point], measure: str) -> list[tuple[Point, Point]]:
    if not (varies(line, measure) and varies(rival, measure)):
        return []
    ordered = sorted(line, key=lambda point: point.costs[measure])
    nearest = [(point, min(rival, key=lambda other: cost_ratio(point, other, measure))) for point in ordered]
    return [(a, b) for a, b in nearest if a.id != b.id and cost_ratio(a, b, measure) <= SAME_COST]
