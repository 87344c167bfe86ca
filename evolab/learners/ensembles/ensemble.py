"""What all ensembles share. One says which fits it needs (`plan`) and how to join them (`learn`, `combine`).

Standing alone, `fit` runs those fits here; a study runs the same plan through its store.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from evolab.data.balancing import ACCURACY, fitted_priors, row_weights
from evolab.data.rows import Samples, take
from evolab.data.splits import hold_out, stratified_folds
from evolab.errors import InputError
from evolab.learners.adapter import as_learner
from evolab.learners.base import Learner, Training, on_all_classes
from evolab.learners.declaration import Table
from evolab.learners.seeds import replica_seeds
from evolab.nets.size import Size
from evolab.parameters import check_count, check_number

NO_ROWS = np.empty(0, np.int64)


@dataclass(frozen=True)
class Fit:
    """One fit of a member. Rows count within the ensemble's own training rows."""

    member: int
    rows: np.ndarray
    held_out: np.ndarray  # rows that it predicts for `learn`
    votes: bool  # whether it is the fit that predicts new images
    overrides: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class HeldOutPredictions:
    """What an ensemble may learn from: predictions of training rows by fits that did not see them."""

    probabilities: np.ndarray  # (members, rows, classes); NaN where a member has not predicted a row
    labels: np.ndarray
    operations: np.ndarray  # (members,)
    seed: int
    metric: str = ACCURACY

    @property
    def row_weights(self) -> np.ndarray:
        """How much each row counts under the metric."""
        return row_weights(self.labels, self.metric)

    @property
    def true_class(self) -> np.ndarray:
        """(members, rows): the probability given to the right class, kept above zero."""
        return self.probabilities[:, np.arange(len(self.labels)), self.labels].astype(np.float64).clip(min=1e-7)


@dataclass(repr=False, eq=False)
class Ensemble(Learner):
    """A weighted mean of its members' probabilities, unless a subclass says otherwise."""

    members: Sequence[Any] = ()
    prefit = False

    def check_parameters(self) -> None:
        """Raise `InputError` unless the members are a list of classifiers."""
        if not isinstance(self.members, list | tuple) or not self.members:
            raise InputError(f"members must be a list of at least one learner, not {self.members!r}.")
        for member in self.members:
            if isinstance(member, str):
                raise InputError(f"members must be classifiers, not names: write evolab.learner({member!r}).")

    def plan(self, labels: np.ndarray, groups: np.ndarray | None, seed: int) -> list[Fit]:
        """The fits that this ensemble needs for training rows with these labels and groups."""
        return [Fit(member, np.arange(len(labels)), NO_ROWS, votes=True) for member in range(len(self.members))]

    def learn(self, held_out: HeldOutPredictions) -> None:
        """Set `weights_`, with one weight for each member."""
        self.weights_ = np.full(len(held_out.operations), 1 / len(held_out.operations))

    def combine(self, probabilities: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(members, images, classes) to (images, classes)."""
        return np.einsum("m,mik->ik", weights / weights.sum(), probabilities)

    def assemble(
        self,
        fits: list[Fit],
        predictions: list[np.ndarray],
        sizes: list[Size],
        labels: np.ndarray,
        seed: int,
        metric: str,
    ) -> None:
        """Learn the weights from each fit's predictions (held-out rows, classes) and size."""
        voters = [size for fit, size in zip(fits, sizes, strict=True) if fit.votes]
        seen = np.unique(np.concatenate([fit.held_out for fit in fits]))
        held_out = np.full((len(voters), len(seen), predictions[0].shape[1]), np.nan, np.float32)
        for fit, predicted in zip(fits, predictions, strict=True):
            held_out[fit.member, np.searchsorted(seen, fit.held_out)] = predicted
        self.tables_ = {}
        self.learn(
            HeldOutPredictions(held_out, labels[seen], np.array([size.operations for size in voters]), seed, metric)
        )
        kept = [size for size, weight in zip(voters, self.weights_, strict=True) if weight]
        counts = [s.parameters for s in kept], [s.operations for s in kept], [s.training_operations for s in sizes]
        # With one count unknown the total is too: a partial sum would make the ensemble look cheap.
        self.size_ = Size(*(sum(each) if all(each) else 0 for each in counts))

    def describe(self, probabilities: np.ndarray, accuracy: Callable[[np.ndarray], float]) -> dict[str, Table]:
        """How the members (members, test images, classes) fare alone, against each other and in growing numbers."""
        members = self._member_table(probabilities, accuracy, self.weights_)
        order = np.argsort(-self.weights_, kind="stable")
        # Equal members have no natural order, so each takes a turn at being first.
        orders = [np.roll(order, -start) for start in range(1 if np.ptp(self.weights_) else min(len(order), 10))]
        counts = list(range(1, len(order) + 1))
        curve = [
            float(np.mean([accuracy(self.combine(probabilities[o[:n]], self.weights_[o[:n]])) for o in orders]))
            for n in counts
        ]
        return {"members": members, "ensemble_size": {"members": counts, "test_accuracy": curve}}

    def _member_table(
        self, probabilities: np.ndarray, accuracy: Callable[[np.ndarray], float], weights: np.ndarray
    ) -> Table:
        predicted = probabilities.argmax(axis=2)
        others = max(1, len(predicted) - 1)
        return {
            "member": list(range(1, len(predicted) + 1)),
            "weight": weights.tolist(),
            "test_accuracy": [accuracy(own) for own in probabilities],
            "disagreement": [float((predicted != own).mean(axis=1).sum() / others) for own in predicted],
        }

    def _fit(self, training: Training) -> None:
        samples, labels = training.samples, self.classes_[training.labels]
        groups = np.arange(len(labels)) if training.groups is None else training.groups
        fits = self.plan(training.labels, groups, training.seed)
        if self.prefit:
            self._check_prefit()
        seeds = replica_seeds(
            training.seed, [*map(_settings, self.members)], [isinstance(m, Ensemble) for m in self.members]
        )
        self.members_: list[Any] = []
        predictions, sizes = [], []
        for fit in fits:
            model = self.members[fit.member]
            if not self.prefit:
                model = as_learner(model).set_params(random_state=seeds[fit.member], **fit.overrides)
                model.fit(take(samples, fit.rows), labels[fit.rows], groups[fit.rows], metric=training.metric)
            predictions.append(self._ask(model, take(samples, fit.held_out)))
            sizes.append(getattr(model, "size_", Size()))
            if fit.votes:
                self.members_.append(model)
        self.assemble(fits, predictions, sizes, training.labels, training.seed, training.metric)
        self.members_ = [model if weight else None for model, weight in zip(self.members_, self.weights_, strict=True)]

    def _predict_proba(self, samples: Samples) -> np.ndarray:
        kept = np.flatnonzero(self.weights_)
        return self.combine(np.stack([self._ask(self.members_[m], samples) for m in kept]), self.weights_[kept])

    def _learned_priors(self, training: Training) -> np.ndarray | None:
        """Members that were fitted here have divided by their own. Those given fitted have not seen these rows."""
        return fitted_priors(self._predict_proba(training.samples), training.labels) if self.prefit else None

    def _ask(self, model: Any, samples: Samples) -> np.ndarray:
        if not len(samples):
            return np.empty((0, len(self.classes_)), np.float32)
        probabilities = model.predict_proba(samples if isinstance(model, Learner) else np.asarray(samples))
        if not np.isfinite(probabilities).all():
            raise InputError(f"The member {model!r} has diverged. Lower its learning rate, or leave it out.")
        return on_all_classes(probabilities, np.searchsorted(self.classes_, model.classes_), len(self.classes_))

    def _check_prefit(self) -> None:
        for model in self.members:
            check_is_fitted(model)
            if extra := set(model.classes_.tolist()) - set(self.classes_.tolist()):
                raise InputError(f"A fitted member knows classes that these labels lack: {sorted(extra)}.")

    def __sklearn_clone__(self) -> Self:
        """Cloning would unfit members that were given fitted."""
        return type(self)(**self.get_params(deep=False)) if self.prefit else super().__sklearn_clone__()


def _settings(member: Any) -> str:
    """What makes two members the same method. Their own seeds do not count, since the ensemble replaces them."""
    parameters = member.get_params() if hasattr(member, "get_params") else {}
    kept = {name: value for name, value in parameters.items() if not name.endswith("random_state")}
    return repr([type(member), {name: type(v) if hasattr(v, "fit") else v for name, v in kept.items()}])


@dataclass(kw_only=True, repr=False, eq=False)
class LearnedEnsemble(Ensemble):
    """Learns its weights on inner folds, or on one held-out `validation_fraction`, of the training rows."""

    folds: int = 3
    validation_fraction: float | None = None
    prefit: bool = False

    def check_parameters(self) -> None:
        """Check the members and the way in which rows are held out."""
        super().check_parameters()
        check_count("folds", self.folds, least=2)
        check_number("validation_fraction", self.validation_fraction, 0.01, 0.5, optional=True)

    def plan(self, labels: np.ndarray, groups: np.ndarray | None, seed: int) -> list[Fit]:
        """The fits that vote, and further ones that predict held-out rows."""
        if self.validation_fraction is None:
            partitions = stratified_folds(labels, groups, self.folds, seed)
        else:
            partitions = [hold_out(labels, groups, self.validation_fraction, seed)]
        voters = super().plan(labels, groups, seed)
        return voters + [Fit(voter.member, *partition, votes=False) for voter in voters for partition in partitions]
