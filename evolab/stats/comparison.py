"""Paired comparisons of learners that were tested on the same splits, and their verdicts."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from evolab.errors import InputError
from evolab.stats.design import Design, Results
from evolab.stats.evidence import Evidence, gather, image_variance, normal_quantile, t_radius

ALPHA = 0.05
WORTHWHILE_NARROWING = 0.75  # more seeds are advised where they could cut the interval to this share of its width

Verdict = Literal["better", "worse", "equivalent", "undecided"]


@dataclass(frozen=True)
class Comparison:
    difference: float  # a - b, so negative where a has the better log loss
    low: float
    high: float
    level: float  # of this interval, after the correction for the number of questions
    verdict: Verdict  # about a
    within_margin: bool  # the whole interval is
    detectable: float  # the smallest measured gap that would have been called, at this noise
    remedy: Literal["seeds", "images"]  # what would narrow the interval; "seeds" includes repeats of k-fold
    single_seed: bool  # the verdict is about two fitted models, not two methods


@dataclass(frozen=True)
class Winner:
    best: str
    comparisons: dict[str, Comparison]  # the best against each of the others


def compare(
    design: Design, a: Results, b: Results, metric: str = "accuracy", margin: float = 0.01, questions: int = 1
) -> Comparison:
    """Is `a` better than `b`? The intervals of all `questions` hold together 95% of the time (Bonferroni)."""
    return _judge(design, gather(design, a, metric), gather(design, b, metric), metric, margin, questions)


def winner(
    design: Design, results_by_id: Mapping[str, Results], metric: str = "accuracy", margin: float = 0.01
) -> Winner:
    """The best learner, the first of them in a tie. Any pair could have come up, so every pair is a question."""
    if not results_by_id:
        raise InputError("There is no learner to name as the winner.")
    evidence = {name: gather(design, results, metric) for name, results in results_by_id.items()}
    best = (min if metric == "log_loss" else max)(evidence, key=lambda name: evidence[name].value)
    pairs = math.comb(len(evidence), 2)
    others = (name for name in evidence if name != best)
    return Winner(
        best, {name: _judge(design, evidence[best], evidence[name], metric, margin, pairs) for name in others}
    )


def _judge(design: Design, a: Evidence, b: Evidence, metric: str, margin: float, questions: int) -> Comparison:
    if not margin >= 0:
        raise InputError(f"margin must be at least 0, such as 0.01 for one point, not {margin!r}.")
    if questions < 1:
        raise InputError(f"questions must be at least 1, not {questions!r}.")
    level, difference = 1 - ALPHA / questions, a.value - b.value
    radius, lasting = t_radius(design, a, b, level)
    shrinkage, variance = _loss_floor(a, b, design.classes) if metric == "log_loss" else _bonett_price(a, b)
    floor = normal_quantile(level) * math.sqrt(variance)
    limit = math.inf if metric == "log_loss" else 1.0
    low = max(-limit, min(difference - radius, difference * shrinkage - floor))
    high = min(limit, max(difference + radius, difference * shrinkage + floor))

    within_margin = -margin <= low and high <= margin
    verdict: Verdict = "equivalent" if within_margin else "undecided"
    if low > 0 or high < 0:
        verdict = "better" if (low > 0) != (metric == "log_loss") else "worse"
    single_seed = len(design.tests) == 1
    seeds_help = not single_seed and max(lasting, floor) < WORTHWHILE_NARROWING * radius
    detectable = min(limit, max(radius, floor / shrinkage))
    remedy: Literal["seeds", "images"] = "seeds" if seeds_help else "images"
    return Comparison(difference, low, high, level, verdict, within_margin, detectable, remedy, single_seed)


def _bonett_price(a: Evidence, b: Evidence) -> tuple[float, float]:
    """Adds one image that only `a` gets right and one that only `b` does.

    Returns the factor by which that shrinks the difference, and the variance of the result.
    """
    count, gains = a.observations, a.hits - b.hits
    only_a, only_b = ((count * float(side.clip(min=0).sum()) + 1) / (count + 2) for side in (gains, -gains))
    return count / (count + 2), (only_a + only_b - (only_a - only_b) ** 2) / (count + 2)


def _loss_floor(a: Evidence, b: Evidence, classes: int) -> tuple[float, float]:
    """The same for a loss: each side is given one more image, on which only it guesses blindly."""
    count = a.observations
    return count / (count + 2), image_variance(a.influence - b.influence) + 2 * (math.log(classes) / count) ** 2
