"""Stacked generalisation (Wolpert 1992)."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from evolab.learners.base import Table
from evolab.learners.ensemble import Evidence, LearnedEnsemble
from evolab.learners.parameters import check_number

FLOOR = 1e-3  # keeps one member's certainty from vetoing a class


class Stacking(LearnedEnsemble):
    """Multinomial logistic regression on the members' log probabilities.

    A member has one coefficient, which each class may adjust at a price of `regularization`. A free coefficient
    for every pair of classes would outnumber the rows of a small dataset.
    """

    def __init__(
        self,
        members: Sequence[Any] = (),
        regularization: float = 30.0,
        folds: int = 3,
        validation_fraction: float | None = None,
        prefit: bool = False,
        random_state: int | None = None,
    ) -> None:
        self.members = members
        self.regularization = regularization
        self.folds = folds
        self.validation_fraction = validation_fraction
        self.prefit = prefit
        self.random_state = random_state

    def check_parameters(self) -> None:
        super().check_parameters()
        check_number("regularization", self.regularization)

    def learn(self, evidence: Evidence) -> None:
        super().learn(evidence)
        inputs = _inputs(evidence.probabilities)
        members, rows, classes = evidence.probabilities.shape
        targets, counted = np.eye(classes)[evidence.labels], evidence.row_weights[:, None]
        # Column 0 is the shared coefficient, and the last row the intercept.
        start = np.zeros((members + 1, classes + 1))
        start[:-1, 0] = 1 / members
        penalty = np.r_[1.0, np.full(classes, self.regularization)]

        def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
            values = flat.reshape(start.shape)
            logs = log_softmax(np.einsum("mk,mik->ik", values[:, :1] + values[:, 1:], inputs), axis=1)
            slope = np.einsum("ik,mik->mk", counted * (np.exp(logs) - targets), inputs)
            pull = penalty * (values - start)
            total = 0.5 * (pull * (values - start)).sum() - (counted * logs * targets).sum()
            return total / rows, (np.c_[slope.sum(axis=1), slope] + pull).ravel() / rows

        values = minimize(loss, start.ravel(), jac=True, method="L-BFGS-B").x.reshape(start.shape)
        self.coefficients_ = values[:, :1] + values[:, 1:]

    def combine(self, probabilities: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return softmax(np.einsum("mk,mik->ik", self.coefficients_, _inputs(probabilities)), axis=1)

    def describe(self, probabilities: np.ndarray, accuracy: Callable[[np.ndarray], float]) -> dict[str, Table]:
        """The regression needs all of its members, so there is no curve by size."""
        return {"members": self._member_table(probabilities, accuracy, self.coefficients_[:-1].mean(axis=1))}


def _inputs(probabilities: np.ndarray) -> np.ndarray:
    logs = np.log(probabilities.astype(np.float64) + FLOOR)
    return np.concatenate([logs - logs.mean(axis=2, keepdims=True), np.ones_like(logs[:1])])
