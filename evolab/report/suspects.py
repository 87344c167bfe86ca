"""Labels that are likely wrong, by the predictions of models that never saw them."""

from dataclasses import dataclass

import numpy as np

from evolab.report.record import Evidence
from evolab.stats.outcomes import FULL_CONFIDENCE

TRUSTED_ACCURACY = 0.8  # a weaker learner's mistakes say more about it than about the labels
CONFIDENCE = 0.7
LABEL_PROBABILITY = 0.1
MOST = 20


@dataclass(frozen=True)
class Suspect:
    row: int
    predicted: int
    confidence: float
    learner: str


def suspects(evidence: Evidence) -> list[Suspect]:
    """Rows that the most accurate learner confidently gives to one other class every time, surest first."""
    judges = [
        (float(np.mean([np.mean(outcomes.rank == 0) for outcomes in results])), protocol, learner)
        for protocol, learners in evidence.outcomes.items()
        if evidence.record.protocols[protocol].kind != "duplicated"
        for learner, results in learners.items()
    ]
    if not judges or max(judges)[0] < TRUSTED_ACCURACY:
        return []
    _, protocol, learner = max(judges)
    results = evidence.outcomes[protocol][learner]
    rows = np.concatenate(
        [np.tile(test, len(o.rank)) for test, o in zip(evidence.tests[protocol], results, strict=True)]
    )
    predicted, confidence, loss = (
        np.concatenate([getattr(outcomes, field).ravel() for outcomes in results]).astype(np.float64)
        for field in ("predicted", "confidence", "loss")
    )
    times = np.bincount(rows).clip(min=1)
    called, sure = np.bincount(rows, predicted) / times, np.bincount(rows, confidence) / times / FULL_CONFIDENCE
    unanimous = np.bincount(rows, predicted != called[rows]) == 0
    doubted = np.bincount(rows, np.exp(-loss)) / times < LABEL_PROBABILITY
    found = np.flatnonzero(unanimous & doubted & (sure >= CONFIDENCE))
    found = found[np.argsort(-sure[found], kind="stable")][:MOST]
    return [Suspect(int(row), int(called[row]), float(sure[row]), learner) for row in found]
