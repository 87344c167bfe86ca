"""Temperature scaling of any learner (Guo et al. 2017)."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from evolab.learners.base import Training
from evolab.learners.ensembles.ensemble import HeldOutPredictions, LearnedEnsemble
from evolab.stats.temperature import best_temperature, floor_of, logits_of

LEAD = 1e-6  # keeps the predicted class ahead where rounding would tie it with the next


@dataclass(kw_only=True, repr=False, eq=False)
class Calibrated(LearnedEnsemble):
    """The learner "calibrated": its member's predictions, with probabilities that are as sure as they deserve to be.

    It divides the log probabilities by the temperature that has the least log loss on held-out training rows. That
    never changes the predicted class.

    Parameters:
        members (default ()): A list with the learner or scikit-learn classifier to calibrate. Several are joined in a
            soft vote first.
        folds (default 3): The number of inner folds on which the temperature is chosen.
        validation_fraction (default None): Choose it on one held-out share of the training rows instead, which is
            cheaper.
        prefit (default False): The members are fitted already and stay as they are. Give `fit` rows that they have not
            seen.
        random_state (default None): The seed. With None, each fit draws its own.

    Attributes:
        members_: The fitted members.
        temperature_: Above 1 it softens the probabilities, and below 1 it sharpens them.
        floor_: What a probability of zero counts as.
    """

    combines_subsets = False

    def learn(self, held_out: HeldOutPredictions) -> None:
        """Choose the temperature."""
        super().learn(held_out)
        vote = super().combine(held_out.probabilities, self.weights_)
        self.floor_ = floor_of(vote)
        self.temperature_ = best_temperature(logits_of(vote, self.floor_), held_out.labels, held_out.row_weights)
        self.tables_["temperature"] = {"temperature": [self.temperature_]}

    def combine(self, probabilities: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The members' mean at the chosen temperature."""
        vote = super().combine(probabilities, weights)
        logits = logits_of(vote, self.floor_) / self.temperature_
        logits[np.arange(len(vote)), vote.astype(np.float32).argmax(axis=1)] += LEAD  # a trial holds float32
        return softmax(logits, axis=1)

    def _learned_priors(self, training: Training) -> None:
        """Even members that were given fitted keep their own decisions."""
