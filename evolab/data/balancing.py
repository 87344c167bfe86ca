"""Aiming at balanced accuracy, under which every class counts the same however rare it is.

A classifier learns how common each class is along with what it looks like. Dividing its probabilities by those priors
gives the decision with the best balanced accuracy. The priors are read off the model and not off the labels, because
label smoothing, class weights and a short training all leave it with others.
"""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from evolab.data.splits import stratified_folds

ACCURACY, BALANCED_ACCURACY = "accuracy", "balanced_accuracy"
AIMS = (ACCURACY, BALANCED_ACCURACY)
REFERENCE_ROWS, LEAST_OF_A_CLASS = 2000, 20
FOLDS = 3
TINY = 1e-30  # keeps a probability of exactly zero out of divisors and logarithms
MOST_SHIFT = 8  # in log odds; without a limit, a few rows that are all right or all wrong would ask for any amount


def row_weights(labels: np.ndarray, metric: str) -> np.ndarray:
    """How much each row counts under `metric`, with a mean of 1. As float32, so that ones change no result's type."""
    if metric != BALANCED_ACCURACY:
        return np.ones(len(labels), np.float32)
    _, inverse, counts = np.unique(labels, return_inverse=True, return_counts=True)
    return (len(labels) / (len(counts) * counts[inverse])).astype(np.float32)


def score_of(predicted: np.ndarray, labels: np.ndarray, metric: str) -> float:
    """`metric` of the predicted classes. Balanced accuracy averages over the classes that `labels` holds."""
    right = predicted == labels
    if metric != BALANCED_ACCURACY:
        return float(right.mean())
    return float(np.mean([right[labels == label].mean() for label in np.unique(labels)]))


def loss_of(probabilities: np.ndarray, labels: np.ndarray, metric: str) -> float:
    """The log loss, with the rows counted as `metric` counts them."""
    likelihoods = probabilities[np.arange(len(labels)), labels].astype(np.float64).clip(min=1e-7)
    return float(-(row_weights(labels, metric) * np.log(likelihoods)).mean())


def divided(probabilities: np.ndarray, priors: np.ndarray) -> np.ndarray:
    """The probabilities (rows, classes) if all classes were equally common."""
    odds = probabilities / priors.clip(min=TINY)
    return odds / odds.sum(axis=1, keepdims=True)


def reference_rows(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Training rows from every class, and weights that sum to 1.

    The weighted mean of a model's probabilities for them gives the priors that it has learned.
    """
    by_class = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    most = max(LEAST_OF_A_CLASS, REFERENCE_ROWS // len(by_class))
    chosen = [rows[np.linspace(0, len(rows) - 1, min(most, len(rows))).astype(int)] for rows in by_class]
    weights = [np.full(len(some), len(rows) / len(some)) for some, rows in zip(chosen, by_class, strict=True)]
    return np.concatenate(chosen), np.concatenate(weights) / len(labels)


def fitted_priors(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The divisors with the least balanced log loss on rows that the model has not seen.

    They come out equal for a model that already treats the classes alike, so that it is not corrected twice.
    """
    from scipy.optimize import minimize
    from scipy.special import log_softmax

    priors = probabilities.mean(axis=0, dtype=np.float64).clip(min=TINY)
    present, labels = np.unique(labels, return_inverse=True)
    logs = np.log(probabilities[:, present].astype(np.float64).clip(min=TINY)) - np.log(priors[present])
    weights, rows = row_weights(labels, BALANCED_ACCURACY) / len(labels), np.arange(len(labels))

    def loss(shifts: np.ndarray) -> tuple[float, np.ndarray]:
        shifted = log_softmax(logs - shifts, axis=1)
        return -weights @ shifted[rows, labels], 1 / len(present) - weights @ np.exp(shifted)

    bounds = [(-MOST_SHIFT, MOST_SHIFT)] * len(present)
    priors[present] *= np.exp(minimize(loss, np.zeros(len(present)), jac=True, method="L-BFGS-B", bounds=bounds).x)
    return priors / priors.sum()


def cross_fitted_priors(
    predict: Callable[[np.ndarray, np.ndarray], np.ndarray], labels: np.ndarray, groups: np.ndarray | None, seed: int
) -> np.ndarray | None:
    """`fitted_priors` on inner folds, or None where the rows are too few for any.

    `predict(train, held_out)` fits a new model, and gives one column for each class of its training rows.
    """
    if groups is not None and len(np.unique(groups)) < 2:
        return None
    probabilities, predicted = np.zeros((len(labels), labels.max() + 1)), np.zeros(len(labels), bool)
    for train, held_out in stratified_folds(labels, groups, FOLDS, seed):
        known = np.unique(labels[train])
        held_out = held_out[np.isin(labels[held_out], known)]
        with suppress(ValueError):  # scikit-learn's way of refusing too few rows or classes
            probabilities[np.ix_(held_out, known)] = predict(train, held_out)
            predicted[held_out] = True
    if len(np.unique(labels[predicted])) < 2:
        return None
    return fitted_priors(probabilities[predicted], labels[predicted])


def held_out_score(probabilities: np.ndarray, labels: np.ndarray, metric: str) -> float:
    """`metric` for the decisions that would follow from a model's undivided probabilities (or summed votes)."""
    if metric == BALANCED_ACCURACY:
        probabilities = divided(probabilities, fitted_priors(probabilities, labels))
    return score_of(probabilities.argmax(axis=1), labels, metric)
