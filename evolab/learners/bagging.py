"""Bootstrap aggregation, with the out-of-bag score."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from evolab.learners.balancing import score_of
from evolab.learners.bootstrap import bootstrap
from evolab.learners.ensemble import Ensemble, Evidence, Fit
from evolab.learners.parameters import check_number


class Bagging(Ensemble):
    """Each member draws `sample_fraction` of every class with replacement, in whole groups. Leaves `oob_score_`."""

    def __init__(
        self, members: Sequence[Any] = (), sample_fraction: float = 1.0, random_state: int | None = None
    ) -> None:
        self.members = members
        self.sample_fraction = sample_fraction
        self.random_state = random_state

    def check_parameters(self) -> None:
        super().check_parameters()
        check_number("sample_fraction", self.sample_fraction, 0.01, 1)

    def plan(self, labels: np.ndarray, groups: np.ndarray | None, seed: int) -> list[Fit]:
        groups = np.arange(len(labels)) if groups is None else groups
        fits = []
        for member in range(len(self.members)):
            bag = bootstrap(labels, groups, self.sample_fraction, np.random.default_rng([seed, member]))
            # A copy of a drawn picture is not out of the bag.
            fits.append(Fit(member, bag, np.flatnonzero(~np.isin(groups, groups[bag])), votes=True))
        return fits

    def learn(self, evidence: Evidence) -> None:
        super().learn(evidence)
        predicted = np.nansum(evidence.probabilities, axis=0).argmax(axis=1)
        self.oob_score_ = score_of(predicted, evidence.labels, evidence.metric) if len(predicted) else None
        self.tables_["out_of_bag"] = {"out_of_bag_accuracy": [self.oob_score_]}
