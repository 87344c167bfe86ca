"""Knowledge distillation (Hinton et al. 2015): one network learns what an ensemble predicts."""

from dataclasses import dataclass, replace

import numpy as np

from evolab.errors import InputError
from evolab.learners.composite import NO_ROWS, Fit, FitResult, Rounds, check_inner_splits, inner_splits
from evolab.learners.ensembles.ensemble import Ensemble
from evolab.parameters import check_number


@dataclass(kw_only=True, repr=False, eq=False)
class Distilled(Ensemble):
    """The learner "distilled": its last member, the student, trains on the mean probabilities of the others.

    Parameters:
        members (default ()): The teachers, and then the student. A teacher is any learner, ensemble or scikit-learn
            classifier, and the student is a "cnn" or a torch module.
        label_share (default 0.5): The share of each target that comes from the label instead of from the teachers.
        folds (default 3): The number of inner folds. The teachers predict each fold after training on the others.
        random_state (default None): The seed, which the student gets too. With None, each fit draws its own.

    Attributes:
        members_: The fitted student alone.
    """

    needs_images = True

    label_share: float = 0.5
    folds: int = 3

    def check_parameters(self) -> None:
        """Check the teachers, the student and the targets' settings."""
        super().check_parameters()
        check_number("label_share", self.label_share, high=1)
        check_inner_splits(self.folds, None)
        student = self.members[-1]
        # While a study plans, the members are only descriptions of learners.
        if len(self.members) < 2 or (hasattr(student, "fit") and not getattr(student, "learns_targets", False)):
            raise InputError(
                "The members of a distilled network must be its teachers and then the student, which is a cnn or a "
                "torch module without `tune`."
            )

    def plan(self, labels: np.ndarray, groups: np.ndarray | None, seed: int) -> list[Fit]:
        """The teachers' fits on inner folds, and then the student's, which has the seed of that network alone."""
        student, partitions = len(self.members) - 1, inner_splits(labels, groups, self.folds, None, seed)
        fits = [Fit(teacher, *partition, votes=False) for teacher in range(student) for partition in partitions]
        return [*fits, Fit(student, np.arange(len(labels)), NO_ROWS, votes=True, seed=seed)]

    def plan_rounds(self, labels: np.ndarray, groups: np.ndarray | None, seed: int, metric: str) -> Rounds:
        """One round for the teachers, and one for the student."""
        *teachers, student = self.plan(labels, groups, seed)
        results = yield teachers
        classes = np.unique(labels)
        targets = self.label_share * (labels[:, None] == classes).astype(np.float32)
        for fit, result in zip(teachers, results, strict=True):
            if not result.problem:  # else this is a candidate of a search, and is lost whatever the student learns
                targets[fit.held_out] += (1 - self.label_share) / student.member * result.probabilities[:, classes]
        yield [replace(student, targets=targets)]

    def most_fits(self) -> int:
        """Each teacher in each inner fold, and the student."""
        return (len(self.members) - 1) * self.folds + 1

    def assemble(self, fits: list[Fit], results: list[FitResult], labels: np.ndarray, seed: int, metric: str) -> None:
        """Only the student predicts, but its training includes the teachers'."""
        self.weights_, self.tables_ = np.ones(1), {}
        self._count(fits, results)
