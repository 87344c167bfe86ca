"""Bootstrap aggregation, with the out-of-bag score."""

from dataclasses import dataclass

import numpy as np

from evolab.data.balancing import score_of
from evolab.learners.bootstrap import bootstrap
from evolab.learners.composite import Fit
from evolab.learners.ensembles.ensemble import Ensemble, HeldOutPredictions
from evolab.parameters import check_number


@dataclass(kw_only=True, repr=False, eq=False)
class Bagging(Ensemble):
    """The learner "bagging": the mean of members that are each fitted on a bootstrap sample.

    Parameters:
        members (default ()): A list of learners or scikit-learn classifiers. The ensemble seeds them, and gives equal
            ones different seeds.
        sample_fraction (default 1.0): The share of every class that each member draws, with replacement and in whole
            groups.
        random_state (default None): The seed. With None, each fit draws its own.

    Attributes:
        members_: The fitted members.
        oob_score_: The score of each row by the members that drew nothing of its group.
    """

    sample_fraction: float = 1.0

    def check_parameters(self) -> None:
        """Check the members and the size of the samples."""
        super().check_parameters()
        check_number("sample_fraction", self.sample_fraction, 0.01, 1)

    def plan(self, labels: np.ndarray, groups: np.ndarray | None, seed: int) -> list[Fit]:
        """One fit for each member, on a bootstrap sample. The rows outside that sample are held out."""
        groups = np.arange(len(labels)) if groups is None else groups
        fits = []
        for member in range(len(self.members)):
            bag = bootstrap(labels, groups, self.sample_fraction, np.random.default_rng([seed, member]))
            # A copy of a drawn picture is not out of the bag.
            fits.append(Fit(member, bag, np.flatnonzero(~np.isin(groups, groups[bag])), votes=True))
        return fits

    def learn(self, held_out: HeldOutPredictions) -> None:
        """Weigh the members equally, and score their vote on the rows that they did not see."""
        super().learn(held_out)
        predicted = np.nansum(held_out.probabilities, axis=0).argmax(axis=1)
        self.oob_score_ = score_of(predicted, held_out.labels, held_out.metric) if len(predicted) else None
        self.tables_["out_of_bag"] = {"out_of_bag_accuracy": [self.oob_score_]}
