"""Ensemble selection with replacement (Caruana et al. 2004)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from evolab.learners.ensemble import Evidence, LearnedEnsemble
from evolab.learners.parameters import check_count


class GreedyEnsemble(LearnedEnsemble):
    """Each of `rounds` adds the member that most lowers the held-out log loss; the best round is kept."""

    def __init__(
        self,
        members: Sequence[Any] = (),
        rounds: int = 25,
        folds: int = 3,
        validation_fraction: float | None = None,
        prefit: bool = False,
        random_state: int | None = None,
    ) -> None:
        self.members = members
        self.rounds = rounds
        self.folds = folds
        self.validation_fraction = validation_fraction
        self.prefit = prefit
        self.random_state = random_state

    def check_parameters(self) -> None:
        super().check_parameters()
        check_count("rounds", self.rounds)

    def learn(self, evidence: Evidence) -> None:
        likelihoods, counted = evidence.true_class, evidence.row_weights
        picks, least = np.zeros(len(likelihoods)), np.inf
        for size in range(1, self.rounds + 1):
            losses = -(counted * np.log((picks @ likelihoods + likelihoods) / size)).mean(axis=1)
            picks[losses.argmin()] += 1
            if losses.min() < least:
                least, self.weights_ = losses.min(), picks / size
