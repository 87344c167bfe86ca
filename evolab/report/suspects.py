"""Labels that are likely wrong, by the predictions of models that never saw them.

A mislabelled image looks like any other of its true class, whereas a model's own mistakes are mostly near misses.
"""

from dataclasses import dataclass

import numpy as np

from evolab.report.analysis import lead_metric, scored
from evolab.report.record import Evidence
from evolab.stats.design import Design, Results
from evolab.stats.metrics import scores
from evolab.stats.outcomes import FULL_CONFIDENCE, LEAST_PROBABILITY

TRUSTED = 0.8  # below this score, or this recall in a class, mistakes say more about the learner than about the labels
LABEL_PROBABILITY = 0.1
# A suspect must be called more surely than a share of the images that the learner rightly gives to that class.
# The more mistakes the learner makes, the larger that share.
SHARE_PER_ERROR, LARGEST_SHARE = 7, 0.75
LEAST_OF_MISSES = 0.05  # fewer suspects than this among a class's misses are only the tail of its near misses
MOST = 20


@dataclass(frozen=True)
class Suspect:
    """A row whose label a learner disputes."""

    row: int
    predicted: int
    confidence: float
    learner: str


def suspects(evidence: Evidence) -> list[Suspect]:
    """Those of the learner that is best by the study's metric, surest first."""
    judges = []
    for protocol, facts in evidence.record.protocols.items():
        if not facts.leaks:
            design, learners = scored(evidence, protocol)
            judges += [
                (scores(design, own)[lead_metric(evidence)], name, design, own) for name, own in learners.items()
            ]
    if not judges:
        return []
    score, learner, design, results = max(judges, key=lambda judge: judge[:2])
    if score < TRUSTED:
        return []
    return suspects_of(learner, design, results, share=min(LARGEST_SHARE, SHARE_PER_ERROR * (1 - score)))


def suspects_of(learner: str, design: Design, results: Results, share: float) -> list[Suspect]:
    """Rows that every fit gives to one other class, more surely than `share` of that class's own images."""
    design = design.first(len(results))
    pooled = design.pooled(results)
    rows, inverse = np.unique(design.rows, return_inverse=True)
    labels = design.labels[rows]

    def by_row(values: np.ndarray) -> np.ndarray:
        return np.bincount(inverse, values.mean(axis=0, dtype=np.float64)) / np.bincount(inverse)

    called = by_row(pooled.predicted).round().astype(np.intp)
    unanimous = by_row(pooled.predicted != called[inverse]) == 0
    right, confidence = by_row(pooled.rank == 0), by_row(pooled.confidence) / FULL_CONFIDENCE
    for_label = by_row(np.exp(-pooled.loss.astype(np.float64)))

    sure = np.zeros(len(rows), bool)
    for label in np.unique(labels[right == 1]):
        own = (labels == label) & (right == 1)
        # Stored confidences are too coarse for an overconfident network, but the label's probability is not.
        doubt = min(LABEL_PROBABILITY, 1 - np.quantile(for_label[own], share) + 2 * LEAST_PROBABILITY)
        sure |= (called == label) & (confidence >= np.quantile(confidence[own], share)) & (for_label < doubt)
    sure &= unanimous & (called != labels)
    for label in np.unique(labels[sure]):
        own = labels == label
        if right[own].mean() < TRUSTED or sure[own].sum() < LEAST_OF_MISSES * (1 - right[own]).sum():
            sure[own] = False
    found = np.flatnonzero(sure)
    found = found[np.lexsort((for_label[found], -confidence[found]))][:MOST]
    return [Suspect(int(rows[index]), int(called[index]), float(confidence[index]), learner) for index in found]
