"""Paired comparisons of learners that were tested on the same splits, and their verdicts."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

import numpy as np
from scipy.special import ndtr, ndtri

from evolab.errors import InputError
from evolab.stats.contributions import contributions
from evolab.stats.design import Design, Results
from evolab.stats.luck import Luck, luck_of
from evolab.stats.metrics import LOSSES, SEARCH_LOSS

ALPHA = 0.05

Verdict = Literal["better", "worse", "equivalent", "undecided"]


@dataclass(frozen=True)
class Comparison:
    """The difference between two learners, and all that its interval and verdict follow from."""

    difference: float  # a - b, so negative where a has the lower loss
    level: float  # of the interval, after the correction for the number of questions
    margin: float
    metric: str
    luck: Luck
    observations: float  # independent test images or groups
    single_seed: bool  # the verdict is about two fitted models, not two methods

    @property
    def radius(self) -> float:
        """Half the width of the interval, apart from the shift toward zero that few images call for."""
        return self.luck.radius(self.level)

    @property
    def low(self) -> float:
        """The interval's lower end."""
        return max(-self._limit, self._centre - self.radius)

    @property
    def high(self) -> float:
        """The interval's upper end."""
        return min(self._limit, self._centre + self.radius)

    @property
    def within_margin(self) -> bool:
        """Whether the whole interval is."""
        return -self.margin <= self.low and self.high <= self.margin

    @property
    def verdict(self) -> Verdict:
        """About the first learner."""
        if self.low > 0 or self.high < 0:
            return "better" if (self.low > 0) != (self.metric in LOSSES) else "worse"
        return "equivalent" if self.within_margin else "undecided"

    @property
    def _centre(self) -> float:
        return self.difference * centring(self.observations)

    @property
    def _limit(self) -> float:
        return math.inf if self.metric in LOSSES else 1.0


@dataclass(frozen=True)
class Winner:
    """The learner with the best score, and how it compares with each of the others."""

    best: str
    comparisons: dict[str, Comparison]


def compare(
    design: Design, a: Results, b: Results, metric: str = "accuracy", margin: float = 0.01, questions: int = 1
) -> Comparison:
    """Is `a` better than `b`, on the splits that both have?

    The intervals of all `questions` hold together 95% of the time (Bonferroni).
    """
    if questions < 1:
        raise InputError(f"questions must be at least 1, not {questions!r}.")
    return _compare(design, a, b, metric, margin, 1 - ALPHA / questions)


def compare_searches(a: Sequence[float], b: Sequence[float], margin: float = 0.01, questions: int = 1) -> Comparison:
    """The paired t interval of two searches' final losses, on the splits that both have. It takes two or more."""
    gaps = np.array([first - second for first, second in zip(a, b, strict=False)])
    freedom = len(gaps) - 1
    luck = Luck(0.0, 0.0, float(gaps.var(ddof=1)) / len(gaps), 0.0, freedom, freedom)
    return Comparison(float(gaps.mean()), 1 - ALPHA / questions, margin, SEARCH_LOSS, luck, math.inf, False)


def winner(
    design: Design, results_by_id: Mapping[str, Results], metric: str = "accuracy", margin: float = 0.01
) -> Winner:
    """The best learner, the first of them in a tie, by Hsu's multiple comparisons with the best.

    A learner that is called worse than the winner is not truly the best. All such calls hold together 95% of the time.
    """
    if not results_by_id:
        raise InputError("There is no learner to name as the winner.")
    scores = {name: contributions(design.first(len(own)), own, metric).value for name, own in results_by_id.items()}
    best = (min if metric in LOSSES else max)(scores, key=scores.__getitem__)
    level = hsu_level(len(scores))
    others = {name: own for name, own in results_by_id.items() if name != best}
    ahead = results_by_id[best]
    return Winner(best, {name: _compare(design, ahead, own, metric, margin, level) for name, own in others.items()})


@cache
def hsu_level(learners: int) -> float:
    """The two-sided level of an interval that is as wide as Dunnett's one-sided bound for `learners` - 1 rivals.

    It is never under 95%, so that of two equal learners neither is called better more often than a question would.
    """
    points, weights = np.polynomial.hermite_e.hermegauss(64)
    bounds = np.linspace(1.5, 6, 451)
    covered = ndtr(points + math.sqrt(2) * bounds[:, None]) ** max(1, learners - 1) @ (weights / weights.sum())
    bound = max(float(np.interp(1 - ALPHA, covered, bounds)), float(ndtri(1 - ALPHA / 2)))
    return round(2 * float(ndtr(bound)) - 1, 4)


def _compare(design: Design, a: Results, b: Results, metric: str, margin: float, level: float) -> Comparison:
    if not margin >= 0:
        raise InputError(f"margin must be at least 0, such as 0.01 for one point, not {margin!r}.")
    splits = min(len(a), len(b))
    design = design.first(splits)
    first, second = (contributions(design, results[:splits], metric) for results in (a, b))
    luck = luck_of(design, first.cells, second.cells)
    worst = math.log(design.classes) if metric in LOSSES else 1.0
    unseen = unseen_variance(np.bincount(design.cells[1], first.cells - second.cells), worst / (first.observations + 2))
    luck = replace(luck, images=luck.images + unseen)
    return Comparison(first.value - second.value, level, margin, metric, luck, first.observations, splits == 1)


def centring(observations: float) -> float:
    """The factor by which the two images of `unseen_variance` move an interval toward zero."""
    return 1 - 2 / (observations + 2)


def unseen_variance(by_unit: np.ndarray, whole: float) -> float:
    """The variance of two more images, one in favour of each learner (Bonett and Price).

    Learners that agree on a few images have not shown that they agree everywhere. The two weigh as much as the
    typical disagreement, among which one of a `whole` image is counted.
    """
    return 2 * float(np.sum(by_unit**4) + whole**4) / float(np.sum(by_unit**2) + whole**2)
