"""A score taken apart into what each split and each test unit contributes to it."""

from dataclasses import dataclass

import numpy as np

from evolab.errors import InputError, unknown
from evolab.stats.design import Design, Results
from evolab.stats.metrics import METRICS, NOTHING, Tally, replica_scores, tally
from evolab.stats.outcomes import SET_METRICS
from evolab.stats.set_scores import set_score


@dataclass(frozen=True)
class Contributions:
    """One learner's score and its parts. A unit is an image with its copies, or a group: one observation."""

    value: float
    cells: np.ndarray  # how far each unit moves `value` in each split that tests it; see `Design.cells`
    weight: np.ndarray  # each unit's share of the score; sums to 1

    @property
    def observations(self) -> float:
        """The number of units; fewer where they weigh unequally (Kish's effective sample size)."""
        return float(1 / np.sum(self.weight**2))


def contributions(design: Design, results: Results, metric: str) -> Contributions:
    """The parts of one learner's `metric`. Balanced accuracy, macro F1 and ROC AUC are linearised."""
    if metric not in METRICS:
        raise unknown("metric", metric, METRICS)
    pooled = design.pooled(results)
    counts = tally(design, pooled)
    by_replica = replica_scores(design, pooled, counts)[metric]
    if np.isnan(by_replica).any():
        raise InputError(f"{metric} is not recorded for these test rows.")

    weight = design.weights / len(design.rows)
    if metric in ("balanced_accuracy", "macro_f1", "roc_auc"):
        weight = design.balanced_weights
    if metric == "macro_f1":
        influence = design.weights * _f1_influence(design.truth, pooled.predicted, counts)
    elif metric in SET_METRICS:
        by_row = set_score(pooled, metric)[1]
        influence = weight * (by_row - (by_row @ weight)[:, None])
    else:
        by_row = pooled.loss.astype(np.float64) if metric == "log_loss" else pooled.predicted == design.truth
        influence = weight * (by_row - by_replica[:, None])
    value = float(by_replica.mean())
    influence += weight * (by_replica[:, None] - value)
    return Contributions(value, design.sum_by_cell(influence), design.sum_by_unit(weight))


def _f1_influence(truth: np.ndarray, predicted: np.ndarray, counts: Tally) -> np.ndarray:
    """The derivative of each replica's macro F1 by each row's count, with the spread between classes added.

    Without that spread, classes of one or two test images would seem to be known exactly.
    """
    f1, size = counts.f1, (counts.called + counts.true).clip(min=NOTHING)
    own = (2 * (predicted == truth) - f1[:, truth]) / size[:, truth]
    called = np.take_along_axis(f1 / size, predicted, axis=1)
    between = (f1[:, truth] - counts.macro(f1)[:, None]) / counts.true[truth]
    return (own - called + between) / np.count_nonzero(counts.true)
