"""A score taken apart by split and by test unit, and the t interval that follows from those parts."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

from evolab.errors import unknown
from evolab.stats.design import Design, Results
from evolab.stats.metrics import METRICS, Tally, replica_scores, tally


@dataclass(frozen=True)
class Evidence:
    """A unit is an image with its copies, or a group: one independent observation."""

    value: float
    by_split: np.ndarray  # each split's score
    influence: np.ndarray  # how far each unit moves `value`; sums to 0
    weight: np.ndarray  # each unit's share of the score; sums to 1
    hits: np.ndarray  # the part of its weight that each unit got right

    @property
    def observations(self) -> float:
        """The number of units; fewer where they weigh unequally (Kish's effective sample size)."""
        return float(1 / np.sum(self.weight**2))


def gather(design: Design, results: Results, metric: str) -> Evidence:
    if metric not in METRICS:
        raise unknown("metric", metric, METRICS)
    pooled = design.pooled(results)
    counts = tally(design, pooled)
    by_replica = replica_scores(design, pooled, counts)[metric]
    value = float(by_replica.mean())

    right = (pooled.predicted == design.truth).mean(axis=0)
    weight = np.full(len(right), 1 / len(right))
    if metric in ("balanced_accuracy", "macro_f1"):
        weight = 1 / (counts.true[design.truth] * np.count_nonzero(counts.true))
    if metric == "macro_f1":
        influence = _f1_influence(design.truth, pooled.predicted, counts)
    else:
        by_row = pooled.loss.astype(np.float64).mean(axis=0) if metric == "log_loss" else right
        influence = weight * (by_row - value)

    splits = len(design.tests)
    if design.fixed:
        by_split = by_replica.reshape(splits, -1).mean(axis=1)
    else:
        # For accuracy on equal folds this is each fold's own accuracy; unlike that, it needs no class in any fold.
        split_of = np.repeat(np.arange(splits), [len(test) for test in design.tests])
        by_split = value + splits * np.bincount(split_of, influence)
    return Evidence(value, by_split, *(design.sum_by_unit(part) for part in (influence, weight, weight * right)))


def _f1_influence(truth: np.ndarray, predicted: np.ndarray, counts: Tally) -> np.ndarray:
    """The derivative of macro F1 by each row's count, with the spread between classes added.

    Without that spread, classes of one or two test images would seem to be known exactly.
    """
    f1, size = counts.f1, (counts.called + counts.true).clip(min=1)
    own = (2 * (predicted == truth) - f1[:, truth]) / size[:, truth]
    called = np.take_along_axis(f1 / size, predicted, axis=1)
    between = (f1[:, truth] - counts.macro(f1)[:, None]) / counts.true[truth]
    return (own - called + between).mean(axis=0) / np.count_nonzero(counts.true)


def image_variance(influence: np.ndarray) -> float:
    """The variance of a score over draws of its test units."""
    return float(np.sum(influence**2)) * len(influence) / max(1, len(influence) - 1)


def normal_quantile(level: float) -> float:
    return float(ndtri((1 + level) / 2))


def t_radius(design: Design, a: Evidence, b: Evidence | None, level: float) -> tuple[float, float]:
    """Half the width of the t interval for `a`, or `a` - `b`; and what endless seeds or repeats would leave of it."""
    splits = len(design.tests)

    def radius(variance: float, freedom: float) -> float:
        return float(stdtrit(freedom, (1 + level) / 2)) * math.sqrt(variance)

    if not design.fixed and splits > 1:
        # Nadeau-Bengio: training sets overlap, so part of the spread between splits never averages out.
        spread = float(np.var(a.by_split - (b.by_split if b else 0), ddof=1))
        lasting = spread * len(design.rows) / sum(design.train_sizes)
        return radius(spread / splits + lasting, splits - 1), radius(lasting, math.inf)

    images = radius(image_variance(a.influence - (b.influence if b else 0)), max(1, len(a.influence) - 1))
    variances = [float(side.by_split.var(ddof=1)) / splits for side in (a, b) if side and splits > 1]
    total = sum(variances)
    if total == 0:
        return images, images
    seeds = radius(total, (splits - 1) / sum((part / total) ** 2 for part in variances))  # Welch-Satterthwaite
    # Each source keeps its own quantile (Banerjee). Pooled with the images' many degrees of freedom, three seeds
    # that happen to agree would pass for certainty, and the interval would cover too seldom.
    return math.hypot(images, seeds), images
