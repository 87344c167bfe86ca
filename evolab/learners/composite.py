"""Learners that are made of other learners' fits: ensembles and searches.

A composite asks for fits in rounds (`plan_rounds`), and joins the last ones (`assemble`, `combine`). Standing alone,
`fit` runs those fits here. A study runs the same rounds through its store.
"""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from evolab.data.rows import Samples, take
from evolab.data.splits import Partition, hold_out, stratified_folds
from evolab.errors import InputError, problem_of
from evolab.learners.adapter import as_learner
from evolab.learners.base import Learner, Training, on_all_classes
from evolab.learners.overriding import with_settings
from evolab.learners.seeds import replica_seeds
from evolab.nets.size import Size
from evolab.parameters import check_count, check_number
from evolab.progress_bar import advance, stage

NO_ROWS = np.empty(0, np.int64)


@dataclass(frozen=True)
class Fit:
    """One fit of a member. Rows count within the composite's own training rows."""

    member: int
    rows: np.ndarray
    held_out: np.ndarray  # rows that it predicts for the composite to learn from
    votes: bool  # whether it is a fit that predicts new images
    overrides: dict[str, Any] = field(default_factory=dict)
    seed: int | None = None  # if not the member's own
    may_fail: bool = False  # whether an error is a result, instead of the end of the composite's fit
    targets: np.ndarray | None = None  # the probabilities that it learns instead of its rows' labels


@dataclass(frozen=True)
class FitResult:
    """What a composite is told of a `Fit`."""

    probabilities: np.ndarray  # float32 (held-out rows, classes)
    size: Size
    problem: str = ""  # why it has neither


Rounds = Generator[list[Fit], list[FitResult], None]
"""Yields fits that can run at the same time, and is sent their results. The round that holds the voters is the last."""


class Composite(Learner):
    """A weighted mean of the fits that vote, unless a subclass says otherwise."""

    prefit = False
    combines_subsets = True  # whether `combine` takes any of the voters, and needs nothing learned but their weights
    weights_: np.ndarray

    def plan_rounds(self, labels: np.ndarray, groups: np.ndarray | None, seed: int, metric: str) -> Rounds:
        """The fits that it needs for training rows with these labels and groups."""
        raise NotImplementedError

    def most_fits(self) -> int:
        """How many fits all of its rounds can hold, where there is more than one round."""
        return 0

    def workload(self, labels: np.ndarray, groups: np.ndarray) -> list[tuple[Any, dict[str, Any], float]]:
        """The learners that it fits, each with its overrides and about how many whole fits on all rows that makes."""
        raise NotImplementedError

    def assemble(self, fits: list[Fit], results: list[FitResult], labels: np.ndarray, seed: int, metric: str) -> None:
        """Set `weights_`, with one weight for each voter, and `size_`, from the fits of all rounds."""
        raise NotImplementedError

    def combine(self, probabilities: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(members, images, classes) to (images, classes)."""
        return np.einsum("m,mik->ik", weights / weights.sum(), probabilities)

    def member_weights(self) -> np.ndarray:
        """The weight that a report shows for each voter."""
        return self.weights_

    def run_shares(self) -> np.ndarray:
        """For each voter, the share of the images that it is run on."""
        return (self.weights_ != 0).astype(float)

    def measure(self, probabilities: np.ndarray) -> None:
        """Where the cost depends on the image, set `size_` to the mean over the images that these votes are for."""

    def _count(self, fits: list[Fit], results: list[FitResult]) -> None:
        """Set `size_`. Only the voters that have a weight predict, but every fit was trained."""
        voters = [result.size for fit, result in zip(fits, results, strict=True) if fit.votes]
        kept = [size for size, weight in zip(voters, self.weights_, strict=True) if weight]
        trained = [result.size.training_operations for result in results if not result.problem]
        counts = [size.parameters for size in kept], [size.operations for size in kept], trained
        # With one count unknown the total is too: a partial sum would make the whole look cheap.
        self.size_ = Size(*(sum(each) if all(each) else 0 for each in counts))

    def _fit_voters(self, training: Training, members: Sequence[Any]) -> list[Any]:
        """Run all rounds in this process, and assemble them."""
        names = self.classes_[training.labels]
        groups = np.arange(len(names)) if training.groups is None else training.groups
        seeds = replica_seeds(training.seed, [*map(settings_of, members)], [isinstance(m, Composite) for m in members])
        rounds = self.plan_rounds(training.labels, groups, training.seed, training.metric)
        voters: list[Any] = []

        def result_of(fit: Fit, watched: bool) -> FitResult:
            model, monitor = members[fit.member], training.monitor if watched else None
            if not self.prefit:
                model = with_settings(as_learner(model), fit.overrides)
                model.set_params(random_state=seeds[fit.member] if fit.seed is None else fit.seed)
                samples = take(training.samples, fit.rows)
                model.fit(samples, names[fit.rows], groups[fit.rows], monitor, training.metric, fit.targets)
            if fit.votes:
                voters.append(model)
            return FitResult(self._ask(model, take(training.samples, fit.held_out)), getattr(model, "size_", Size()))

        fits: list[Fit] = []
        results: list[FitResult] = []
        latest = next(rounds)
        with stage("fits", self.most_fits() or len(latest)):
            while True:
                fits += latest
                for fit in latest:
                    try:
                        results.append(result_of(fit, watched=fit.votes and len(latest) == 1))
                    except Exception as error:
                        if not fit.may_fail:
                            raise
                        results.append(FitResult(NO_ROWS, Size(), problem_of(error)))
                    advance()
                if voters:
                    break
                latest = rounds.send(results[-len(latest) :])
        self.assemble(fits, results, training.labels, training.seed, training.metric)
        return voters

    def _ask(self, model: Any, samples: Samples) -> np.ndarray:
        if not len(samples):
            return np.empty((0, len(self.classes_)), np.float32)
        probabilities = model.predict_proba(samples if isinstance(model, Learner) else np.asarray(samples))
        if not np.isfinite(probabilities).all():
            raise InputError(f"The member {model!r} has diverged. Lower its learning rate, or leave it out.")
        return on_all_classes(probabilities, np.searchsorted(self.classes_, model.classes_), len(self.classes_))


def inner_splits(
    labels: np.ndarray, groups: np.ndarray | None, folds: int, validation_fraction: float | None, seed: int
) -> list[Partition]:
    """That many inner folds, or one held-out part if there is a `validation_fraction`."""
    if validation_fraction is None:
        return stratified_folds(labels, groups, folds, seed)
    return [hold_out(labels, groups, validation_fraction, seed)]


def check_inner_splits(folds: object, validation_fraction: object) -> None:
    """Raise `InputError` unless `inner_splits` can take these."""
    check_count("folds", folds, least=2)
    check_number("validation_fraction", validation_fraction, 0.01, 0.5, optional=True)


def settings_of(member: Any) -> str:
    """What makes two members the same method. Their own seeds do not count, since the ensemble replaces them."""
    parameters = member.get_params() if hasattr(member, "get_params") else {}
    kept = {name: value for name, value in parameters.items() if not name.endswith("random_state")}
    return repr([type(member), {name: type(v) if hasattr(v, "fit") else v for name, v in kept.items()}])
