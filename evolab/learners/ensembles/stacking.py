"""Stacked generalisation (Wolpert 1992)."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from evolab.learners.ensembles.ensemble import HeldOutPredictions, LearnedEnsemble
from evolab.parameters import check_number

FLOOR = 1e-3  # keeps one member's certainty from vetoing a class


@dataclass(kw_only=True, repr=False, eq=False)
class Stacking(LearnedEnsemble):
    """The learner "stacking": multinomial logistic regression on the log probabilities of its members.

    Each member has one coefficient, which each class may adjust. A free coefficient for every pair of classes would
    outnumber the rows of a small dataset.

    Parameters:
        members (default ()): A list of learners or scikit-learn classifiers. The ensemble seeds them, and gives equal
            ones different seeds.
        regularization (default 30.0): The L2 penalty on the adjustments of the classes.
        folds (default 3): The number of inner folds on which the weights are learned.
        validation_fraction (default None): Learn the weights on one held-out share of the training rows instead, which
            is cheaper.
        prefit (default False): The members are fitted already and stay as they are. Give `fit` rows that they have not
            seen.
        random_state (default None): The seed. With None, each fit draws its own.

    Attributes:
        members_: The fitted members.
        coefficients_: One row for each member and a last one for the intercept, with a column for each class.
    """

    combines_subsets = False

    regularization: float = 30.0

    def check_parameters(self) -> None:
        """Check the members and the strength of the regularisation."""
        super().check_parameters()
        check_number("regularization", self.regularization)

    def learn(self, held_out: HeldOutPredictions) -> None:
        """Fit the logistic regression to the members' held-out predictions."""
        super().learn(held_out)
        inputs = _inputs(held_out.probabilities)
        members, rows, classes = held_out.probabilities.shape
        targets, counted = np.eye(classes)[held_out.labels], held_out.row_weights[:, None]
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
        """Apply the logistic regression to the members' predictions."""
        return softmax(np.einsum("mk,mik->ik", self.coefficients_, _inputs(probabilities)), axis=1)

    def member_weights(self) -> np.ndarray:
        """Each member's mean coefficient."""
        return self.coefficients_[:-1].mean(axis=1)


def _inputs(probabilities: np.ndarray) -> np.ndarray:
    logs = np.log(probabilities.astype(np.float64) + FLOOR)
    return np.concatenate([logs - logs.mean(axis=2, keepdims=True), np.ones_like(logs[:1])])
