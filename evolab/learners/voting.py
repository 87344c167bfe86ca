"""Soft, hard and weighted votes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from evolab.errors import InputError
from evolab.learners.ensemble import Ensemble, Evidence, Fit, LearnedEnsemble
from evolab.learners.parameters import check_choice, check_number

MIXTURE_STEPS = 200
TIE_BREAK = 1e-3


class Voting(LearnedEnsemble):
    """ "soft" averages probabilities and "hard" counts votes; "weighted" learns its weights unless they are given."""

    def __init__(
        self,
        members: Sequence[Any] = (),
        vote: str = "soft",
        weights: Sequence[float] | None = None,
        folds: int = 3,
        validation_fraction: float | None = None,
        prefit: bool = False,
        random_state: int | None = None,
    ) -> None:
        self.members = members
        self.vote = vote
        self.weights = weights
        self.folds = folds
        self.validation_fraction = validation_fraction
        self.prefit = prefit
        self.random_state = random_state

    def check_parameters(self) -> None:
        super().check_parameters()
        check_choice("vote", self.vote, ("soft", "hard", "weighted"))
        if self.weights is not None:
            if np.shape(self.weights) != (len(self.members),) or not any(self.weights):
                raise InputError(f"weights must be {len(self.members)} numbers, one a member, and not all zero.")
            for weight in self.weights:
                check_number("each weight", weight)

    def plan(self, labels: np.ndarray, groups: np.ndarray | None, seed: int) -> list[Fit]:
        return (LearnedEnsemble if self._learns() else Ensemble).plan(self, labels, groups, seed)

    def learn(self, evidence: Evidence) -> None:
        super().learn(evidence)
        if self.weights is not None:
            self.weights_ = np.asarray(self.weights) / np.sum(self.weights)
        elif self._learns():
            # Expectation-maximisation finds the mixture of least log loss, and has no step size to tune.
            likelihoods, counted = evidence.true_class, evidence.row_weights
            for _ in range(MIXTURE_STEPS):
                self.weights_ = self.weights_ * (counted * likelihoods / (self.weights_ @ likelihoods)).mean(axis=1)

    def combine(self, probabilities: np.ndarray, weights: np.ndarray) -> np.ndarray:
        if self.vote == "hard":
            ballots = probabilities.argmax(axis=2)[..., None] == np.arange(probabilities.shape[2])
            # A trace of the probabilities settles ties, which would otherwise go to the first class.
            probabilities = (1 - TIE_BREAK) * ballots + TIE_BREAK * probabilities
        return super().combine(probabilities, weights)

    def _learns(self) -> bool:
        return self.vote == "weighted" and self.weights is None
