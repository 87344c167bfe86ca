"""Ensemble selection with replacement (Caruana et al. 2004)."""

from dataclasses import dataclass

import numpy as np

from evolab.learners.ensembles.ensemble import HeldOutPredictions
from evolab.learners.ensembles.selection import Selection
from evolab.parameters import check_count


@dataclass(kw_only=True, repr=False, eq=False)
class GreedyEnsemble(Selection):
    """The learner "greedy_ensemble": forward selection of members, with replacement.

    Parameters:
        members (default ()): A list of learners or scikit-learn classifiers. The ensemble seeds them, and gives equal
            ones different seeds.
        rounds (default 25): Each round adds the member that improves the objective most. The best round is kept.
        objective (default None): "accuracy", "balanced_accuracy", "macro_f1" or "log_loss". None takes the metric of
            the study or of `fit`. The first three are smoothed, so that the search does not fit the luck of a few rows.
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

    rounds: int = 25

    def check_parameters(self) -> None:
        """Check the members and the number of rounds."""
        super().check_parameters()
        check_count("rounds", self.rounds)

    def learn(self, held_out: HeldOutPredictions) -> None:
        """In each round, add the member that lowers the held-out loss most. Keep the best round."""
        loss, additions = self._loss(held_out), np.eye(len(held_out.operations))
        picks, least = np.zeros(len(additions)), np.inf
        for size in range(1, self.rounds + 1):
            losses = np.array([loss(picks + addition) for addition in additions])
            picks[losses.argmin()] += 1
            if losses.min() < least:
                least, self.weights_ = losses.min(), picks / size
