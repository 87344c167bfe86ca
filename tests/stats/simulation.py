"""Simulated learners, whose true scores are known. `benchmarks/statistics` does the same with real ones.

A simulated model gets an image right when a normal score is positive. The score adds the learner's skill, the
image's difficulty for all learners, its difficulty for this learner, the luck of the fit and noise. Under k-fold
the luck of a fit is partly a sum over its training images, so overlapping folds are correlated as real ones are.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import expit, ndtr, ndtri

from evolab.stats.comparison import compare
from evolab.stats.design import Design
from evolab.stats.intervals import estimate
from evolab.stats.outcomes import Outcomes

CLASSES, FOLDS, REPEATS, SEEDS = 10, 5, 2, 3
SHARED, OWN, NOISE = np.sqrt([0.6, 0.2, 0.2])  # standard deviations of the parts of an image's score
SEED_LUCK = 0.04  # moves 70% accuracy by 1.4 points from seed to seed
TRAINING_LUCK = 0.25  # over the root of the training size; adds 30% to the variance of images, as real learners do


@dataclass(frozen=True)
class Scenario:
    fixed: bool
    images: int
    accuracy: float

    @property
    def gap(self) -> float:
        """The loss of accuracy at which power is measured."""
        return 0.15 if self.images < 1000 else 0.05 if self.accuracy < 0.9 else 0.01


@dataclass(frozen=True)
class Rates:
    false_alarms: float  # two equally good learners are called different
    steady_false_alarms: float  # the same, where one of them has no luck of the seed
    coverage: float  # of one learner's true score
    gap_coverage: float  # of the true difference between unequal learners
    power: float  # the better of those is called better


SCENARIOS = [Scenario(*values) for values in product((False, True), (100, 10_000), (0.7, 0.99))]


def draw_design(scenario: Scenario, rng: np.random.Generator) -> Design:
    rows = np.arange(scenario.images)
    if scenario.fixed:
        return Design("seeds", rows % CLASSES, rows, CLASSES, (rows,) * SEEDS, (scenario.images,) * SEEDS)
    by_class = rows.reshape(-1, CLASSES)
    tests = [fold.ravel() for _ in range(REPEATS) for fold in np.split(rng.permuted(by_class, axis=0), FOLDS)]
    return Design("folds", rows % CLASSES, rows, CLASSES, tuple(tests), tuple(len(rows) - len(test) for test in tests))


def draw_results(
    design: Design, accuracy: float, difficulty: np.ndarray, rng: np.random.Generator, seed_luck: float = SEED_LUCK
) -> list[Outcomes]:
    """A learner whose accuracy is `accuracy`, on average over images, training sets and seeds."""
    ease = SHARED * difficulty + OWN * rng.standard_normal(len(difficulty))
    lessons = rng.standard_normal(len(difficulty)) * TRAINING_LUCK
    results = []
    for test, trained in zip(design.tests, design.train_sizes, strict=True):
        luck, variance = seed_luck * rng.standard_normal(), 1 + seed_luck**2
        if not design.fixed:
            luck += (lessons.sum() - lessons[test].sum()) / trained
            variance += TRAINING_LUCK**2 / trained
        score = ndtri(accuracy) + (ease[test] + luck + NOISE * rng.standard_normal(len(test))) / np.sqrt(variance)
        results.append(_outcomes(score, design.labels[test], rng))
    return results


def _outcomes(score: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> Outcomes:
    """The model splits its belief between the true class and one rival."""
    wrong, belief = score < 0, expit(4 * score)
    predicted = (labels + wrong * rng.integers(1, CLASSES, len(labels))) % CLASSES
    columns = (predicted, np.rint(255 * np.maximum(belief, 1 - belief)), -np.log(belief), wrong)
    kinds = (np.uint16, np.uint8, np.float16, np.uint8)
    return Outcomes.without_sets(*(column.astype(kind)[None] for column, kind in zip(columns, kinds, strict=True)))


def true_score(accuracy: float, metric: str) -> float:
    """Classes are alike, so on endless images balanced accuracy and macro F1 equal the accuracy."""
    if metric != "log_loss":
        return accuracy
    edges = np.linspace(-8, 8, 4001)
    score = ndtri(accuracy) + (edges[1:] + edges[:-1]) / 2
    return float(np.sum(np.diff(ndtr(edges)) * np.logaddexp(0, -4 * score)))


def simulate(scenario: Scenario, studies: int, metric: str = "accuracy", seed: int = 0) -> Rates:
    rng = np.random.default_rng(seed)
    accuracies = (scenario.accuracy, scenario.accuracy, scenario.accuracy - scenario.gap)
    truth = true_score(accuracies[0], metric)
    gap = truth - true_score(accuracies[2], metric)
    events = []
    for _ in range(studies):
        design, difficulty = draw_design(scenario, rng), rng.standard_normal(scenario.images)
        a, twin, weaker = (draw_results(design, accuracy, difficulty, rng) for accuracy in accuracies)
        steady = draw_results(design, scenario.accuracy, difficulty, rng, seed_luck=0)
        interval, unequal = estimate(design, a, metric), compare(design, a, weaker, metric)
        events.append(
            (
                compare(design, a, twin, metric).verdict in ("better", "worse"),
                compare(design, a, steady, metric).verdict in ("better", "worse"),
                interval.low <= truth <= interval.high,
                unequal.low <= gap <= unequal.high,
                unequal.verdict == "better",
            )
        )
    return Rates(*np.mean(events, axis=0).tolist())
