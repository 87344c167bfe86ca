"""Scores of one learner. Class averages run over the classes that have test images."""

from typing import NamedTuple

import numpy as np

from evolab.stats.design import Design, Results
from evolab.stats.outcomes import FULL_CONFIDENCE, SET_METRICS, Outcomes
from evolab.stats.set_scores import set_score

METRICS = ("accuracy", "balanced_accuracy", "macro_f1", "log_loss", *SET_METRICS)
"""The scores that have intervals, so that a question can name them."""
SEARCH_LOSS = "search_loss"
"""A question can name it too. It is the training loss at which a search ends, so no test image takes part in it."""
LOSSES = ("log_loss", "calibrated_log_loss", SEARCH_LOSS)
"""They are in nats, and lower is better."""

BINS = 10
NOTHING = 1e-12  # stands in for a count of zero below a fraction's line


class PerClass(NamedTuple):
    """Arrays (classes,). A ratio with nothing to count is 0."""

    precision: np.ndarray
    recall: np.ndarray
    f1: np.ndarray
    support: np.ndarray  # distinct test images


class Reliability(NamedTuple):
    """The confidence bins that hold an image, from low to high."""

    confidence: np.ndarray
    accuracy: np.ndarray
    share: np.ndarray


class Tally(NamedTuple):
    """Weighted counts by class: `true` is (classes,), the others are (replicas, classes)."""

    hits: np.ndarray
    called: np.ndarray
    true: np.ndarray

    @property
    def precision(self) -> np.ndarray:
        """The share of each class's predictions that are right."""
        return self.hits / self.called.clip(min=NOTHING)

    @property
    def recall(self) -> np.ndarray:
        """The share of each class's images that are found."""
        return self.hits / self.true.clip(min=NOTHING)

    @property
    def f1(self) -> np.ndarray:
        """The harmonic mean of each class's precision and recall."""
        return 2 * self.hits / (self.called + self.true).clip(min=NOTHING)

    def macro(self, by_class: np.ndarray) -> np.ndarray:
        """Each replica's mean of `by_class`, over the classes that have test images."""
        return by_class[:, self.true > 0].mean(axis=1)


def tally(design: Design, pooled: Outcomes) -> Tally:
    """Count the outcomes that `design.pooled` gives, class by class."""
    return Tally(
        hits=_binned(pooled.predicted, design.classes, design.weights * (pooled.predicted == design.truth)),
        called=_binned(pooled.predicted, design.classes, design.weights),
        true=np.bincount(design.truth, design.weights, design.classes),
    )


def replica_scores(design: Design, pooled: Outcomes, counts: Tally) -> dict[str, np.ndarray]:
    """Each of `METRICS` for each replica, or NaN where the outcomes do not hold it."""
    return {
        "accuracy": counts.hits.sum(axis=1) / len(design.rows),
        "balanced_accuracy": counts.macro(counts.recall),
        "macro_f1": counts.macro(counts.f1),
        "log_loss": (design.weights * pooled.loss).mean(axis=1),
    } | {metric: set_score(pooled, metric)[0] for metric in SET_METRICS}


def scores(design: Design, results: Results) -> dict[str, float]:
    """`METRICS`, top-5 accuracy, macro precision and recall, and the expected calibration error, by name."""
    design = design.first(len(results))
    pooled = design.pooled(results)
    counts = tally(design, pooled)
    confidence, hits, _ = _confidence_bins(design, pooled)
    by_replica = replica_scores(design, pooled, counts) | {
        "top5": (design.weights * (pooled.rank < 5)).mean(axis=1),
        "macro_precision": counts.macro(counts.precision),
        "macro_recall": counts.macro(counts.recall),
        "calibration_error": np.abs(confidence - hits).sum(axis=1) / len(design.rows),
    }
    return {name: float(values.mean()) for name, values in by_replica.items()}


def confusion(design: Design, results: Results) -> np.ndarray:
    """Mean counts (true, predicted) for one pass over the distinct test images."""
    design = design.first(len(results))
    cells = design.truth * design.classes + design.pooled(results).predicted
    counts = np.bincount(cells.ravel(), minlength=design.classes**2).reshape(design.classes, -1)
    return counts * len(np.unique(design.rows)) / cells.size


def per_class(design: Design, results: Results) -> PerClass:
    """Each class's precision, recall and F1, as means over the replicas."""
    design = design.first(len(results))
    counts = tally(design, design.pooled(results))
    support = np.bincount(design.labels[np.unique(design.rows)], minlength=design.classes)
    return PerClass(counts.precision.mean(axis=0), counts.recall.mean(axis=0), counts.f1.mean(axis=0), support)


def reliability(design: Design, results: Results) -> Reliability:
    """How often the learner is right at each level of its confidence."""
    design = design.first(len(results))
    confidence, hits, images = (sums.sum(axis=0) for sums in _confidence_bins(design, design.pooled(results)))
    held = images > 0
    return Reliability(confidence[held] / images[held], hits[held] / images[held], images[held] / images.sum())


def _confidence_bins(design: Design, pooled: Outcomes) -> list[np.ndarray]:
    """Summed confidence, hits and images, each (replicas, BINS)."""
    bins = (pooled.confidence.astype(np.intp) * BINS // FULL_CONFIDENCE).clip(max=BINS - 1)
    summed = (pooled.confidence / FULL_CONFIDENCE, pooled.predicted == design.truth, 1)
    return [_binned(bins, BINS, design.weights * values) for values in summed]


def _binned(bins: np.ndarray, length: int, weights: np.ndarray) -> np.ndarray:
    """`np.bincount` along each row."""
    cells = bins + length * np.arange(len(bins))[:, None]
    flat = np.broadcast_to(weights, bins.shape).ravel()
    return np.bincount(cells.ravel(), flat, minlength=length * len(bins)).reshape(len(bins), length)
