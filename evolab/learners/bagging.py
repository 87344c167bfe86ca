"""Bootstrap aggregation, with the out-of-bag score."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from evolab.learners.ensemble import Ensemble, Evidence, Fit
from evolab.learners.parameters import check_number


class Bagging(Ensemble):
    """Each member draws `sample_fraction` of every class with replacement. Leaves `oob_score_`."""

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
        by_class = [np.flatnonzero(labels == label) for label in np.unique(labels)]
        fits = []
        for member in range(len(self.members)):
            rng = np.random.default_rng([seed, member])
            draws = [rng.choice(rows, max(1, round(self.sample_fraction * len(rows)))) for rows in by_class]
            bag = np.sort(np.concatenate(draws))
            # A copy of a drawn picture is not out of the bag.
            fits.append(Fit(member, bag, np.flatnonzero(~np.isin(groups, groups[bag])), votes=True))
        return fits

    def learn(self, evidence: Evidence) -> None:
        super().learn(evidence)
        right = np.nansum(evidence.probabilities, axis=0).argmax(axis=1) == evidence.labels
        self.oob_score_ = float(right.mean()) if len(right) else None
        self.tables_["out_of_bag"] = {"out_of_bag_accuracy": [self.oob_score_]}
