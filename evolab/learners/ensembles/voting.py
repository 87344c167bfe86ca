"""Soft, hard and weighted votes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evolab.errors import InputError
from evolab.learners.composite import Fit
from evolab.learners.ensembles.ensemble import Ensemble, HeldOutPredictions, LearnedEnsemble, best_mixture
from evolab.parameters import check_choice, check_number

TIE_BREAK = 1e-3


@dataclass(kw_only=True, repr=False, eq=False)
class Voting(LearnedEnsemble):
    """The learner "voting": a soft, hard or weighted vote of its members.

    Parameters:
        members (default ()): A list of learners or scikit-learn classifiers. The ensemble seeds them, and gives equal
            ones different seeds.
        vote (default 'soft'): "soft" averages the probabilities. "hard" counts votes, and the surer side wins a tie.
            "weighted" learns the mixture with the least held-out log loss.
        weights (default None): One weight for each member, instead of equal or learned ones.
        folds (default 3): The number of inner folds on which the weights are learned.
        validation_fraction (default None): Learn the weights on one held-out share of the training rows instead, which
            is cheaper.
        prefit (default False): The members are fitted already and stay as they are. Give `fit` rows that they have not
            seen.
        random_state (default None): The seed. With None, each fit draws its own.

    Attributes:
        members_: The fitted members, with None for one whose weight is 0.
        weights_: The weight of each member.
    """

    vote: str = "soft"
    weights: Sequence[float] | None = None

    def check_parameters(self) -> None:
        """Check the members, the kind of vote and any given weights."""
        super().check_parameters()
        check_choice("vote", self.vote, ("soft", "hard", "weighted"))
        if self.weights is not None:
            if np.shape(self.weights) != (len(self.members),) or not any(self.weights):
                raise InputError(f"weights must be {len(self.members)} numbers, one a member, and not all zero.")
            for weight in self.weights:
                check_number("each weight", weight)

    def plan(self, labels: np.ndarray, groups: np.ndarray | None, seed: int) -> list[Fit]:
        """One fit for each member, and fits on inner splits if the weights are to be learned."""
        return (LearnedEnsemble if self._learns() else Ensemble).plan(self, labels, groups, seed)

    def learn(self, held_out: HeldOutPredictions) -> None:
        """Take the given weights, equal ones, or those with the least held-out log loss."""
        super().learn(held_out)
        if self.weights is not None:
            self.weights_ = np.asarray(self.weights) / np.sum(self.weights)
        elif self._learns():
            self.weights_ = best_mixture(held_out.true_class, held_out.row_weights)

    def combine(self, probabilities: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The weighted mean of the members' probabilities, or of their ballots in a hard vote."""
        if self.vote == "hard":
            ballots = probabilities.argmax(axis=2)[..., None] == np.arange(probabilities.shape[2])
            # A trace of the probabilities settles ties, which would otherwise go to the first class.
            probabilities = (1 - TIE_BREAK) * ballots + TIE_BREAK * probabilities
        return super().combine(probabilities, weights)

    def _learns(self) -> bool:
        return self.vote == "weighted" and self.weights is None
