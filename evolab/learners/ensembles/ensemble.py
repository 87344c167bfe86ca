"""What all ensembles share. One needs a single round of fits (`plan`), from which it `learn`s its weights."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from evolab.data.balancing import ACCURACY, fitted_priors, row_weights
from evolab.data.rows import Samples
from evolab.errors import InputError
from evolab.learners.base import Training
from evolab.learners.composite import NO_ROWS, Composite, Fit, FitResult, Rounds, check_inner_splits, inner_splits
from evolab.learners.networks.trained_module import TrainedModule
from evolab.learners.registry import is_torch_module

MIXTURE_STEPS = 200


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


def best_mixture(likelihoods: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """The weights with the least log loss, from each member's probability of the right class (members, rows)."""
    weights = np.full(len(likelihoods), 1 / len(likelihoods))
    for _ in range(MIXTURE_STEPS):  # expectation-maximisation, which has no step size to tune
        weights = weights * (counted * likelihoods / (weights @ likelihoods)).mean(axis=1)
    return weights


@dataclass(repr=False, eq=False)
class Ensemble(Composite):
    """A weighted mean of its members' probabilities, unless a subclass says otherwise."""

    members: Sequence[Any] = ()

    def check_parameters(self) -> None:
        """Raise `InputError` unless the members are a list of classifiers."""
        if not isinstance(self.members, list | tuple) or not self.members:
            raise InputError(f"members must be a list of at least one learner, not {self.members!r}.")
        for member in self.members:
            if isinstance(member, str):
                raise InputError(f"members must be classifiers, not names: write evolab.learner({member!r}).")
            if isinstance(member, Mapping):
                raise InputError("A member is a dict. Load a state_dict into its module, and give the module.")

    def plan(self, labels: np.ndarray, groups: np.ndarray | None, seed: int) -> list[Fit]:
        """The fits that this ensemble needs for training rows with these labels and groups."""
        return [Fit(member, np.arange(len(labels)), NO_ROWS, votes=True) for member in range(len(self.members))]

    def learn(self, held_out: HeldOutPredictions) -> None:
        """Set `weights_`, with one weight for each member."""
        self.weights_ = np.full(len(held_out.operations), 1 / len(held_out.operations))

    def plan_rounds(self, labels: np.ndarray, groups: np.ndarray | None, seed: int, metric: str) -> Rounds:
        """The whole `plan` at once."""
        yield self.plan(labels, groups, seed)

    def workload(self, labels: np.ndarray, groups: np.ndarray) -> list[tuple[Any, dict[str, Any], float]]:
        """Each fit of the `plan`, counted by its share of the rows."""
        fits = self.plan(np.unique(labels, return_inverse=True)[1], groups, 0)
        return [(self.members[fit.member], fit.overrides, len(fit.rows) / len(labels)) for fit in fits]

    def assemble(self, fits: list[Fit], results: list[FitResult], labels: np.ndarray, seed: int, metric: str) -> None:
        """Learn the weights from the fits' predictions of held-out rows."""
        operations = np.array([result.size.operations for fit, result in zip(fits, results, strict=True) if fit.votes])
        seen = np.unique(np.concatenate([fit.held_out for fit in fits]))
        held_out = np.full((len(operations), len(seen), results[0].probabilities.shape[1]), np.nan, np.float32)
        for fit, result in zip(fits, results, strict=True):
            held_out[fit.member, np.searchsorted(seen, fit.held_out)] = result.probabilities
        self.tables_ = {}
        self.learn(HeldOutPredictions(held_out, labels[seen], operations, seed, metric))
        self._count(fits, results)

    def _fit(self, training: Training) -> None:
        members = [self._as_prefit(model, training) for model in self.members] if self.prefit else self.members
        voters = self._fit_voters(training, members)
        self.members_: list[Any] = [m if weight else None for m, weight in zip(voters, self.weights_, strict=True)]

    def _predict_proba(self, samples: Samples) -> np.ndarray:
        kept = np.flatnonzero(self.weights_)
        return self.combine(np.stack([self._ask(self.members_[m], samples) for m in kept]), self.weights_[kept])

    def _learned_priors(self, training: Training) -> np.ndarray | None:
        """Members that were fitted here have divided by their own. Those given fitted have not seen these rows."""
        return fitted_priors(self._predict_proba(training.samples), training.labels) if self.prefit else None

    def _as_prefit(self, model: Any, training: Training) -> Any:
        """The checked member. A trained torch module is checked on these rows, and learns nothing from them."""
        if is_torch_module(model):
            model = TrainedModule(model)
        if isinstance(model, TrainedModule) and not hasattr(model, "classes_"):
            return copy(model).fit(training.samples, self.classes_[training.labels])
        check_is_fitted(model)
        if extra := set(model.classes_.tolist()) - set(self.classes_.tolist()):
            raise InputError(f"A fitted member knows classes that these labels lack: {sorted(extra)}.")
        return model

    def __sklearn_clone__(self) -> Self:
        """Cloning would unfit members that were given fitted."""
        return type(self)(**self.get_params(deep=False)) if self.prefit else super().__sklearn_clone__()


@dataclass(kw_only=True, repr=False, eq=False)
class LearnedEnsemble(Ensemble):
    """Learns its weights on inner folds, or on one held-out `validation_fraction`, of the training rows."""

    folds: int = 3
    validation_fraction: float | None = None
    prefit: bool = False

    def check_parameters(self) -> None:
        """Check the members and the way in which rows are held out."""
        super().check_parameters()
        check_inner_splits(self.folds, self.validation_fraction)

    def plan(self, labels: np.ndarray, groups: np.ndarray | None, seed: int) -> list[Fit]:
        """The fits that vote, and further ones that predict held-out rows."""
        partitions = inner_splits(labels, groups, self.folds, self.validation_fraction, seed)
        voters = super().plan(labels, groups, seed)
        return voters + [Fit(voter.member, *partition, votes=False) for voter in voters for partition in partitions]
