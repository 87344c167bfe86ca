"""How sure each stage of a cascade must be, so that stopping there gives up no more than a tolerated accuracy.

Counting the held-out rows that stopping would get wrong is too noisy: the threshold then settles wherever the early
answers happened to be lucky. So a row is charged what stopping is expected to lose, which is never negative: the
calibrated probability of the last stage's class, less that of the early class.
"""

import numpy as np
from scipy.special import softmax

from evolab.learners.ensembles.ensemble import HeldOutPredictions
from evolab.stats.temperature import best_temperature, floor_of, logits_of

NEVER = 1.0  # no margin is above it
SPENT = 1 / 3  # of the tolerance; the rest covers errors of calibration, and the change from inner to whole fits


def margins(probabilities: np.ndarray) -> np.ndarray:
    """The lead of each row's best class over its second best."""
    second, best = np.partition(probabilities, -2, axis=1)[:, -2:].T
    return (best - second).clip(max=NEVER)


def exit_thresholds(
    answers: list[np.ndarray], held_out: HeldOutPredictions, costs: np.ndarray, tolerance: float
) -> np.ndarray:
    """For each stage but the last, the margin above which it answers, from all stages' `answers` (rows, classes)."""
    counted = held_out.row_weights.astype(np.float64)
    logits = logits_of(answers[-1], floor_of(answers[-1]))
    chances = softmax(logits / best_temperature(logits, held_out.labels, counted), axis=1)
    # The loss of one whole row is set aside for what these rows cannot show, as in conformal risk control.
    one_row = np.mean(counted**2)
    budget = SPENT * (tolerance * (counted.sum() + one_row) - one_row)
    # A stage gets a share of the budget in proportion to what stopping there saves, and passes on what it leaves.
    savings = costs.sum() - costs.cumsum()[:-1]
    rows, charged, thresholds = np.arange(len(counted)), 0.0, []
    for answer, share in zip(answers[:-1], savings.cumsum() / max(1, savings.sum()), strict=True):
        leads = margins(answer)
        rows = rows[np.argsort(-leads[rows], kind="stable")]
        losses = counted[rows] * (chances[rows].max(axis=1) - chances[rows, answer[rows].argmax(axis=1)])
        affordable = charged + losses.cumsum() <= share * budget
        # A threshold lies halfway between two rows, so that rounding cannot move rows that tie across it.
        below = np.r_[leads[rows], 0.0][1:]
        cuts = np.flatnonzero(affordable & (leads[rows] - below > 1e-6))
        stopped = cuts[-1] + 1 if len(cuts) else 0
        thresholds.append((leads[rows[stopped - 1]] + below[stopped - 1]) / 2 if stopped else NEVER)
        charged, rows = charged + losses[:stopped].sum(), rows[stopped:]
    return np.array(thresholds)
