"""Simulated probabilities, for the error rates of calibrated log loss and ROC AUC. Run it to print them.

A logit adds the learner's skill for the true class, what the image suggests to all learners, what it suggests to this
one, and the noise of the fit. The learners are twice as sure as they should be.
"""

from functools import cache
from itertools import product

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn.metrics import roc_auc_score

from evolab.stats.comparison import compare
from evolab.stats.design import Design
from evolab.stats.intervals import estimate
from evolab.stats.set_scores import full_outcomes

SKILL, WEAKER, SEED_LUCK, FITS = 2.0, 1.6, 0.03, 3
SHARED, OWN, NOISE = np.sqrt([0.6, 0.2, 0.2])


def shares(scheme, classes):
    """Under draws the data is imbalanced, though the test rows are not."""
    sizes = np.arange(1, classes + 1) ** 2 if scheme == "draws" else np.ones(classes)
    return sizes / sizes.sum()


@cache
def true_scores(scheme, classes, skill):
    rng = np.random.default_rng(1)
    labels = rng.choice(classes, 400_000, p=shares(scheme, classes))
    logits = skill * np.eye(classes)[labels] + rng.standard_normal((len(labels), classes))
    found = softmax(2 * SKILL * logits, axis=1)
    loss = minimize_scalar(
        lambda sharpness: -log_softmax(sharpness * logits, axis=1)[np.arange(len(labels)), labels].mean(),
        bounds=(1, 3),
        options={"xatol": 0.01},
    )
    area = roc_auc_score(labels, found[:, 1] if classes == 2 else found, multi_class="ovr")
    return {"calibrated_log_loss": loss.fun, "roc_auc": area}


def error_rates(scheme, classes, images, studies):
    """By metric: coverage of a score, coverage of a gap, false alarms between twins, and power."""
    rng, rows = np.random.default_rng(0), np.arange(images)
    units = rows // 2  # pairs of images that show the same
    labels = units % classes
    tests = [rows[units // classes % FITS == fold] for fold in range(FITS)] if scheme == "folds" else [rows] * FITS
    sizes = shares(scheme, classes) if scheme == "draws" else None
    design = Design(scheme, labels, units, classes, tuple(tests), (images,) * FITS, sizes)

    def learner(skill, shared):
        lasting = SHARED * shared + OWN * rng.standard_normal((images, classes))[units]
        fits = []
        for test in tests:
            merit = (skill + SEED_LUCK * rng.standard_normal()) * np.eye(classes)[labels]
            logits = merit + lasting + NOISE * rng.standard_normal((images, classes))
            fits.append(softmax(2 * SKILL * logits[None, test], axis=2))
        return full_outcomes(design, fits, tests)

    truth, lower = true_scores(scheme, classes, SKILL), true_scores(scheme, classes, WEAKER)
    events = {metric: [] for metric in truth}
    for _ in range(studies):
        shared = rng.standard_normal((images, classes))[units]
        a, twin, weaker = (learner(skill, shared) for skill in (SKILL, SKILL, WEAKER))
        for metric, found in events.items():
            interval, gap = estimate(design, a, metric), compare(design, a, weaker, metric)
            covered = interval.low <= truth[metric] <= interval.high
            alarm = compare(design, a, twin, metric).verdict in ("better", "worse")
            found.append(
                (covered, gap.low <= truth[metric] - lower[metric] <= gap.high, alarm, gap.verdict == "better")
            )
    return {metric: np.mean(found, axis=0).round(3).tolist() for metric, found in events.items()}


if __name__ == "__main__":
    for case in product(("seeds", "draws", "folds"), (2, 5), (120, 600)):
        print(case, error_rates(*case, studies=200), flush=True)
