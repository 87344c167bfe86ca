"""What every learner shares: input checks, the class map, and the facts that it leaves for a report."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from inspect import signature
from operator import attrgetter
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils import Tags, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from evolab.backbones.precision import backbone_precision
from evolab.data.balancing import ACCURACY, AIMS, BALANCED_ACCURACY, divided, reference_rows
from evolab.data.rows import Rows, Samples, take
from evolab.errors import InputError
from evolab.learners.declaration import Declaration, Table
from evolab.learners.matching import closest_compute, closest_size
from evolab.learners.registry import declared_by
from evolab.nets.monitor import Monitor
from evolab.nets.size import Size
from evolab.parameters import check_choice, check_count

ROUNDING = 1e-6  # by which a probability may be negative


@dataclass(frozen=True)
class Training:
    """Checked training data, as `Learner._fit` gets them.

    Attributes:
        samples: uint8 images (N, H, W, C) or a float32 table (N, F). They may be read from disk only when they are
            indexed, and `np.asarray` reads all of them.
        labels: Class numbers from 0 to `classes` - 1, without gaps.
        classes: The number of classes.
        groups: Rows that share a value must stay on one side of any inner split. None if there are no groups.
        seed: The seed for all random draws of the fit.
        monitor: In a study, the `Monitor` that scores predictions of the test samples for learning curves. Otherwise
            None.
        metric: "accuracy" or "balanced_accuracy": what any choice that is made on held-out rows aims at.
        targets: The probabilities (N, classes) to learn instead of the labels, or None.
    """

    samples: Samples
    labels: np.ndarray
    classes: int
    groups: np.ndarray | None
    seed: int
    monitor: Monitor | None
    metric: str = ACCURACY
    targets: np.ndarray | None = None


@dataclass(kw_only=True, repr=False, eq=False)
class Learner(ClassifierMixin, BaseEstimator):
    """The base of all learners: a scikit-learn classifier of images and, unless it needs images, of feature tables.

    A subclass stores its parameters, among them `random_state`, and gives two methods. `_fit` gets a checked
    `Training`. `_predict_proba` gets checked samples, and returns one column for each class. `fit`, `predict` and
    `predict_proba` call them, and should not be overridden.

        class Commonest(Learner):
            def _fit(self, training):
                self.shares_ = np.bincount(training.labels) / len(training.labels)

            def _predict_proba(self, samples):
                return np.tile(self.shares_, (len(samples), 1))

    A subclass may also give `check_parameters`, set `size_` and add to `tables_` in `_fit`, and set the class attribute
    `declaration` to a `Declaration`, which tells studies and reports about it.

    Parameters:
        random_state (default None): The seed. With None, each fit draws its own.

    Attributes:
        classes_: The labels, in the order of the probabilities' columns.
        size_: The `Size` of the fitted model.
        tables_: Tables that describe the fit, by name. Each maps its columns' names to lists of equal length.
        priors_: What the probabilities are divided by for balanced accuracy, or None.
    """

    random_state: Any = None
    learns_targets = False  # whether `_fit` heeds `Training.targets`
    _in_study = False

    @property
    def needs_images(self) -> bool:
        """Whether it refuses a feature table, as its `Declaration` says."""
        return declared_by(type(self)).needs_images

    def fit(
        self,
        X: Any,
        y: Any,
        groups: Any = None,
        monitor: Monitor | None = None,
        metric: str = ACCURACY,
        targets: Any = None,
    ) -> Self:
        """Check the input, train, and return the learner. A subclass gives `_fit` instead of overriding this.

        Parameters:
            X: Images (N, H, W) or (N, H, W, C) with 1 or 3 channels, as integers from 0 to 255 or floats from 0 to
                1; or a feature table (N, F), unless the learner needs images.
            y: The label of each row.
            groups (default None): Rows that share a value stay on one side of any inner split.
            monitor (default None): A study's `Monitor`, which scores the test images for learning curves.
            metric (default 'accuracy'): With "balanced_accuracy", tuning, stopping and ensemble weights count every
                class the same. `predict_proba` then answers as if all classes were equally common, by dividing by
                `priors_`.
            targets (default None): The probabilities (N, classes) to learn instead of the labels, with the classes in
                sorted order. Only "cnn" takes them.
        """
        training = self._training(X, y, groups, monitor, metric)
        if targets is not None:
            training = replace(training, targets=self._checked_targets(targets, training))
        self.size_ = Size()
        self.tables_: dict[str, Table] = {}
        self._in_study = monitor is not None
        with backbone_precision(bfloat16=True):
            self._fit(training)
            self.priors_ = self._learned_priors(training) if metric == BALANCED_ACCURACY else None
        features: Any = getattr(self, "features_", None)
        if hasattr(features, "input_shape") and training.samples.ndim == 4:
            self.tables_["input"] = input_table(features.input_shape(training.samples.shape[1:]))
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability (N, classes) of each of `classes_`, for samples of the shape that was fitted."""
        check_is_fitted(self)
        with backbone_precision(bfloat16=self._in_study):
            probabilities = self._probabilities(self._checked(X, reset=False))
        priors = getattr(self, "priors_", None)  # older model files have none
        if priors is not None:
            return divided(probabilities, priors)
        return probabilities / probabilities.sum(axis=1, keepdims=True)

    def predict(self, X: Any) -> np.ndarray:
        """The most probable label of each sample."""
        probabilities = self.predict_proba(X)
        if np.isnan(probabilities).any():
            raise InputError("This model diverged in training, so it has no predictions. Try a lower learning rate.")
        return self.classes_[probabilities.argmax(axis=1)]

    def check_parameters(self) -> None:
        """Raise `InputError` for a bad value. A study calls this before it trains anything."""

    def matching(self, target: Size, on: str, sample_shape: Any, rows: int, classes: int) -> dict[str, int]:
        """The setting that brings this learner closest to the size `target`, on "parameters" or on "compute".

        It changes the declared `size_parameter` or `compute_parameter`, and asks `planned_size` for the effect on a
        fit to `rows` samples of `sample_shape` in that many `classes`.
        """
        check_choice("thing to match", on, ("parameters", "compute"))
        if not (target.parameters if on == "parameters" else target.training_operations):
            raise InputError(f"The learner to match has no count of its {on}. Match a neural network instead.")
        declaration = declared_by(type(self))
        parameter = declaration.size_parameter if on == "parameters" else declaration.compute_parameter
        if parameter is None:
            raise InputError(f"{type(self).__name__} declares no parameter that could match the {on} of another.")

        @cache
        def planned(value: int) -> Size:
            return clone(self).set_params(**{parameter: value}).planned_size(sample_shape, rows, classes)

        start = self._match_start(parameter)
        count = attrgetter("parameters" if on == "parameters" else "training_operations")
        if count(planned(2 * start)) <= count(planned(start)):
            raise InputError(f"Doubling {parameter} does not raise this learner's {on}, so it cannot match another's.")
        closest = closest_size if on == "parameters" else closest_compute
        return {parameter: closest(planned, start, target)}

    def shortened(self, share: float, rows: int) -> dict[str, int]:
        """The setting of the declared `budget_parameter` that trains on `rows` samples for this share of the time."""
        parameter = str(declared_by(type(self)).budget_parameter)
        return {parameter: max(self._match_start(parameter), round(share * self._budget(parameter, rows)))}

    @classmethod
    def check_contract(cls) -> None:
        """Raise `InputError` if a study could not seed or fit this class."""
        try:
            signature(cls.fit).bind("self", "X", "y", "groups", "monitor", "metric", "targets")
        except TypeError:
            raise InputError(
                f"{cls.__name__} overrides fit, which checks the input for every Learner. Write _fit(self, training) "
                "and _predict_proba(self, samples) instead; help(evolab.learners.base.Learner) has an example."
            ) from None
        if "random_state" not in signature(cls).parameters:
            raise InputError(f"{cls.__name__} must take the parameter random_state=None and store it under that name.")
        declaration = getattr(cls, "declaration", Declaration())
        if not isinstance(declaration, Declaration):
            raise InputError(f"{cls.__name__}.declaration must be a Declaration, not a {type(declaration).__name__}.")
        matched = [name for name in (declaration.size_parameter, declaration.compute_parameter) if name]
        for name in filter(None, [*matched, declaration.budget_parameter, *(declaration.space or ())]):
            check_choice(f"parameter in the declaration of {cls.__name__}", name, signature(cls).parameters)
        if matched and not hasattr(cls, "planned_size"):
            raise InputError(f"{cls.__name__} declares {matched[0]!r} for matching, so it must define planned_size.")

    def _fit(self, training: Training) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define _fit(self, training).")

    def _predict_proba(self, samples: Samples) -> np.ndarray:
        raise NotImplementedError(f"{type(self).__name__} must define _predict_proba(self, samples).")

    def _probabilities(self, samples: Samples) -> np.ndarray:
        found, shape = np.asarray(self._predict_proba(samples), np.float64), (len(samples), len(self.classes_))
        method = f"{type(self).__name__}._predict_proba"
        if found.shape != shape:
            raise InputError(f"{method} must return the shape (samples, classes), here {shape}, not {found.shape}.")
        if (found < -ROUNDING).any():
            raise InputError(f"{method} returned negative numbers. Turn logits into probabilities with a softmax.")
        return found

    def _budget(self, parameter: str, rows: int) -> int:
        """The length of a whole training on `rows` samples."""
        check_count(f"To stop a training early, its {parameter}", getattr(self, parameter))
        return getattr(self, parameter)

    def _match_start(self, parameter: str) -> int:
        """The first value that `matching` tries, which for compute is also the least."""
        return 1

    def _training(
        self, X: Any, y: Any, groups: Any = None, monitor: Monitor | None = None, metric: str = ACCURACY
    ) -> Training:
        """The checked arguments of `fit`. Sets `classes_` and `sample_shape_`."""
        self.check_parameters()
        check_choice("metric", metric, AIMS)
        samples = self._checked(X, reset=True)
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        y = column_or_1d(y, warn=True)
        check_classification_targets(y)
        for name, column in (("labels", y), ("groups", groups)):
            if column is not None and len(column) != len(samples):
                raise InputError(f"There are {len(samples)} samples but {len(column)} {name}.")
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("The training rows, or an inner fold of them, hold only one class. Add samples.")
        groups = None if groups is None else np.asarray(groups)
        return Training(samples, labels, len(self.classes_), groups, self._seed(), monitor, metric)

    def _checked_targets(self, targets: Any, training: Training) -> np.ndarray:
        if not self.learns_targets:
            raise InputError(f"{type(self).__name__} learns from labels only, so it takes no targets.")
        targets, shape = np.asarray(targets, np.float32), (len(training.labels), training.classes)
        if targets.shape != shape or not (targets >= -ROUNDING).all() or not np.allclose(targets.sum(1), 1, atol=0.01):
            raise InputError(f"targets must be probabilities of the shape {shape}, and each row must sum to 1.")
        return targets

    def _learned_priors(self, training: Training) -> np.ndarray | None:
        """What to divide the fitted model's probabilities by for balanced accuracy; None if its parts already do."""
        rows, weights = reference_rows(training.labels)
        probabilities = self._probabilities(take(training.samples, rows))
        return weights @ (probabilities / probabilities.sum(axis=1, keepdims=True))

    def _seed(self) -> int:
        if isinstance(self.random_state, int | np.integer):
            if not 0 <= self.random_state < 2**32:
                raise InputError(f"random_state must be from 0 to 2**32 - 1, not {self.random_state}.")
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _checked(self, X: Any, reset: bool) -> Samples:
        dimensions = X.ndim if hasattr(X, "ndim") else np.asarray(X).ndim
        if dimensions > 2:
            samples = _as_images(X)
        elif self.needs_images:
            raise InputError(f"{type(self).__name__} needs images (N, height, width, channels), not a feature table.")
        else:
            table = X[:] if isinstance(X, Rows) else X
            samples = validate_data(self, table, reset=reset, dtype=np.float32)
        shape = [int(length) for length in samples.shape[1:]]
        if reset:
            self.sample_shape_ = shape
        elif shape != self.sample_shape_:
            raise InputError(f"This model was fitted on samples of shape {self.sample_shape_}, but got {shape}.")
        return samples

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = not self.needs_images
        tags.input_tags.three_d_array = True
        return tags


def input_table(shape: Sequence[int], flips: bool = False) -> Table:
    """What a learner really saw of the images: their size, and whether it trained on mirror images too."""
    return {"height": [int(shape[0])], "width": [int(shape[1])], "flips": [float(flips)]}


def on_all_classes(probabilities: np.ndarray, columns: np.ndarray, classes: int) -> np.ndarray:
    """Spread a model's columns over the full class map; a class that it never saw gets zero."""
    spread = np.zeros((len(probabilities), classes), np.float32)
    spread[:, columns] = probabilities
    return spread


def _as_images(X: Any) -> Samples:
    if isinstance(X, Rows) and X.ndim == 4 and X.dtype == np.uint8:
        return X
    images = np.asarray(X)
    if images.ndim == 3:
        images = images[..., None]
    if images.ndim != 4 or images.shape[3] not in (1, 3) or not images.size:
        raise InputError(f"Images must have the shape (N, height, width, 1 or 3 channels), not {images.shape}.")
    if images.dtype == np.uint8:
        return images
    top = 1 if images.dtype.kind in "fb" else 255
    if not 0 <= images.min() <= images.max() <= top:
        raise InputError("Pixels must be integers from 0 to 255 or floats from 0 to 1.")
    return np.rint(images * (255 / top)).astype(np.uint8)
