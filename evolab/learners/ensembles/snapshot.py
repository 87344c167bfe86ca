"""Snapshot ensembles (Huang et al. 2017): many votes for the price of one training."""

import numpy as np

from evolab.errors import InputError
from evolab.learners.composite import NO_ROWS, Fit
from evolab.learners.ensembles.ensemble import Ensemble


class Snapshot(Ensemble):
    """The learner "snapshot": the mean of one network at the ends of its cosine cycles.

    Parameters:
        members (default ()): One "cnn", listed once for each snapshot. Its epochs are split into that many cycles.
        random_state (default None): The seed. With None, each fit draws its own.
    """

    def check_parameters(self) -> None:
        """Raise `InputError` unless the members are copies of one network that can take snapshots."""
        super().check_parameters()
        # While a study plans, the members are only descriptions of learners.
        settings = [member.get_params() for member in self.members if hasattr(member, "get_params")]
        if any("snapshots" not in own or own != settings[0] for own in settings):
            raise InputError("The members of a snapshot ensemble must be one cnn, listed once for each snapshot.")

    def plan(self, labels: np.ndarray, groups: np.ndarray | None, seed: int) -> list[Fit]:
        """One fit, with a learning-rate cycle for each member."""
        return [Fit(0, np.arange(len(labels)), NO_ROWS, votes=True, overrides={"snapshots": len(self.members)})]
