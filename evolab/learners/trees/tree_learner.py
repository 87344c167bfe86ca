"""What the forest and the boosted trees share: a table of features, and a grid search on it."""

from dataclasses import dataclass

import numpy as np

from evolab.learners.base import Learner, Training
from evolab.learners.features import Features
from evolab.learners.tuning.grid import Grid
from evolab.parameters import check_count, check_jobs, check_text


@dataclass(kw_only=True, repr=False, eq=False)
class TreeLearner(Learner):
    """A learner of trees, which holds its whole feature table in memory."""

    grid: Grid | None = None
    folds: int = 5
    features: str = "pixels"
    size: int | None = None
    n_jobs: int = -1
    device: str = "auto"

    def check_parameters(self) -> None:
        """Check the settings that all tree learners share."""
        check_count("folds", self.folds, least=2)
        check_count("size", self.size, optional=True)
        check_jobs(self.n_jobs)
        check_text("features", self.features)

    def _fitted_table(self, training: Training) -> np.ndarray:
        self.features_ = Features(self.features, self.size, device=self.device).fit(training.samples)
        return self.features_.transform(training.samples)
