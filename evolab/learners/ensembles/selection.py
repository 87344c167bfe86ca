"""What the ensembles that search for their members and weights share."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from evolab.learners.ensembles.ensemble import HeldOutPredictions, LearnedEnsemble
from evolab.learners.tuning.ranking import OBJECTIVES, Judge
from evolab.parameters import check_choice


@dataclass(kw_only=True, repr=False, eq=False)
class Selection(LearnedEnsemble):
    """Searches for the weights that do best by its `objective`, or by the metric that it is fitted for."""

    objective: str | None = None

    def check_parameters(self) -> None:
        """Check the members and the objective."""
        super().check_parameters()
        if self.objective is not None:
            check_choice("objective", self.objective, OBJECTIVES)

    def _loss(self, held_out: HeldOutPredictions) -> Callable[[np.ndarray], float]:
        """The held-out loss as a function of the weights."""
        judge = Judge([held_out.labels], self.objective or held_out.metric, held_out.metric)
        return lambda weights: judge.smoothed_loss(self.combine(held_out.probabilities, weights))
