"""The fast head for frozen features: logistic regression whose penalty and temperature come from inner folds."""

import warnings
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from evolab.data.balancing import ACCURACY, BALANCED_ACCURACY, row_weights
from evolab.data.splits import Partition, stratified_folds

STRENGTHS = (1.0, 10.0, 100.0, 1000.0)  # scikit-learn's C, for features of unit length on average
UNTUNED_STRENGTH = 100.0
FOLDS = 5
ENOUGH_HELD_OUT = 400  # rows; further folds would cost more than they tell about two numbers


class Head(NamedTuple):
    """A linear layer from features to logits."""

    weight: np.ndarray  # (classes, features)
    bias: np.ndarray


def logistic_head(
    features: np.ndarray, labels: np.ndarray, groups: np.ndarray | None, seed: int, metric: str = ACCURACY
) -> Head:
    """Fit the head to `features` (N, F), with its penalty and temperature chosen for `metric` on inner folds."""
    centre = features.mean(axis=0)
    table = features - centre
    length = float(np.sqrt(np.square(table).sum(axis=1).mean())) or 1.0
    table /= length
    strength, sharpness = _tuned(table, labels, _inner_folds(labels, groups, seed), metric)
    weight, bias = _fitted(_solver(), strength, table, labels)
    weight = weight * (sharpness / length)
    # Only what the image says is sharpened. The priors go back in as they were, for the learner to divide by.
    priors = _log_priors(labels, metric)
    return Head(weight.astype(np.float32), ((bias - priors) * sharpness + priors - weight @ centre).astype(np.float32))


def _log_priors(labels: np.ndarray, metric: str) -> np.ndarray:
    """The part of the logits that `metric` leaves out of a decision."""
    counts = np.unique(labels, return_counts=True)[1]
    return np.log(counts / counts.mean() if metric == BALANCED_ACCURACY else np.ones(len(counts))).astype(np.float32)


def _inner_folds(labels: np.ndarray, groups: np.ndarray | None, seed: int) -> list[Partition]:
    if groups is not None and len(np.unique(groups)) < 2:
        return []
    folds: list[Partition] = []
    for trained, held in stratified_folds(labels, groups, FOLDS, seed):
        known = np.unique(labels[trained])
        held = held[np.isin(labels[held], known)]  # a class that was not trained on says nothing about the penalty
        if len(known) > 1 and len(held) and sum(len(rows) for _, rows in folds) < ENOUGH_HELD_OUT:
            folds.append((trained, held))
    return folds


def _tuned(table: np.ndarray, labels: np.ndarray, folds: list[Partition], metric: str) -> tuple[float, float]:
    """The strength, and the factor on its logits, with the lowest held-out loss."""
    solvers = [_solver() for _ in folds]
    counted = [row_weights(labels[held], metric) for _, held in folds]
    best = (np.inf, UNTUNED_STRENGTH, 1.0)
    for strength in STRENGTHS if folds else ():
        scored = []
        for solver, (trained, held) in zip(solvers, folds, strict=True):
            weight, bias = _fitted(solver, strength, table[trained], labels[trained])
            logits = table[held] @ weight.T + bias - _log_priors(labels[trained], metric)
            scored.append((logits, np.searchsorted(solver.classes_, labels[held])))
        loss, sharpness = _calibrated(scored, counted)
        if loss >= best[0]:
            break  # weaker penalties take the longest to fit, and the loss has turned
        best = (loss, strength, sharpness)
    return best[1:]


def _calibrated(scored: list[tuple[np.ndarray, np.ndarray]], counted: list[np.ndarray]) -> tuple[float, float]:
    """Temperature scaling of (logits, labels) pairs, rows weighed by `counted`: the least loss, and its factor."""
    rows = sum(len(labels) for _, labels in scored)
    # As in Platt scaling, no mistake among n rows does not mean that none will come.
    doubt = 1 / (rows + 2)
    aimed = sum(
        float((weights * ((1 - doubt) * logits[np.arange(len(labels)), labels] + doubt * logits.mean(axis=1))).sum())
        for (logits, labels), weights in zip(scored, counted, strict=True)
    )

    def loss(log_factor: float) -> float:
        factor = np.exp(log_factor)
        total = sum(
            float((weights * logsumexp(factor * logits, axis=1)).sum())
            for (logits, _), weights in zip(scored, counted, strict=True)
        )
        return (total - factor * aimed) / rows

    found = minimize_scalar(loss, bounds=(-3, 5), method="bounded", options={"xatol": 0.01})
    return float(found.fun), float(np.exp(found.x))


def _solver() -> LogisticRegression:
    return LogisticRegression(max_iter=200, warm_start=True)


def _fitted(solver: LogisticRegression, strength: float, table: np.ndarray, labels: np.ndarray) -> Head:
    # scikit-learn 1.10 brings alpha, the inverse of C, and warns about C; earlier versions have only C.
    penalty = {"alpha": 1 / strength} if hasattr(solver, "alpha") else {"C": strength}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # stopping early is only a little more penalty
        warnings.filterwarnings("ignore", "The number of unique classes")  # few images a class are usual here
        solver.set_params(**penalty).fit(table, labels)
    if len(solver.classes_) == 2:
        return Head(np.vstack([-solver.coef_, solver.coef_]) / 2, np.array([-0.5, 0.5]) * solver.intercept_)
    return Head(solver.coef_, solver.intercept_)
