"""What every learner shares: input checks, the class map, and the facts that it leaves for a report."""

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from evolab.data.rows import Rows, Samples, take
from evolab.errors import InputError
from evolab.learners.balancing import ACCURACY, AIMS, BALANCED_ACCURACY, divided, reference_rows
from evolab.learners.parameters import check_choice
from evolab.learners.precision import backbone_precision

Table = dict[str, list[Any]]
"""Named columns of equal length, holding plain numbers or text."""


@dataclass(frozen=True)
class Size:
    """What a fitted model costs, in counts that do not vary between runs. 0 where there is no such count."""

    parameters: int = 0
    operations: int = 0  # multiply-adds (or comparisons, in a tree) to classify one image
    training_operations: int = 0

    def __add__(self, other: "Size") -> "Size":
        return Size(*(mine + theirs for mine, theirs in zip(astuple(self), astuple(other), strict=True)))


@dataclass(frozen=True)
class Monitor:
    """Lets a study watch a fit. Nothing that it returns may steer the fit: it scores the test images."""

    samples: Samples
    score: Callable[[np.ndarray], dict[str, float]]  # (len(samples), len(classes_)) -> test_accuracy, test_loss
    checkpoint: Path | None = None  # where a long training keeps its last epoch


@dataclass(frozen=True)
class Training:
    """Checked training data. Labels run from 0 to `classes` - 1 without gaps."""

    samples: Samples
    labels: np.ndarray
    classes: int
    groups: np.ndarray | None  # rows of one group stay on one side of any inner split
    seed: int
    monitor: Monitor | None
    metric: str = ACCURACY  # what any choice made on held-out rows aims at


class Learner(ClassifierMixin, BaseEstimator):
    """A classifier of uint8 images (N, H, W, C) and, unless `needs_images`, of feature tables (N, F).

    A subclass gives `_fit` and `_predict_proba`. `_fit` sets `size_`, and may add to `tables_`.
    """

    needs_images: ClassVar[bool] = False
    random_state: Any
    _in_study = False

    def fit(self, X: Any, y: Any, groups: Any = None, monitor: Monitor | None = None, metric: str = ACCURACY) -> Self:
        """Rows that share a value of `groups` stay on one side of any inner split.

        With `metric="balanced_accuracy"`, tuning, stopping and ensemble weights count every class the same, and
        `predict_proba` answers as if all classes were equally common, by dividing by `priors_`.
        """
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
        self.size_ = Size()
        self.tables_: dict[str, Table] = {}
        groups = None if groups is None else np.asarray(groups)
        self._in_study = monitor is not None
        training = Training(samples, labels, len(self.classes_), groups, self._seed(), monitor, metric)
        with backbone_precision(bfloat16=True):
            self._fit(training)
            self.priors_ = self._learned_priors(training) if metric == BALANCED_ACCURACY else None
        if (features := getattr(self, "features_", None)) and hasattr(features, "input_shape") and samples.ndim == 4:
            self.tables_["input"] = input_table(features.input_shape(samples.shape[1:]))
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        with backbone_precision(bfloat16=self._in_study):
            probabilities = np.asarray(self._predict_proba(self._checked(X, reset=False)), np.float64)
        if (priors := getattr(self, "priors_", None)) is not None:  # older model files have none
            return divided(probabilities, priors)
        return probabilities / probabilities.sum(axis=1, keepdims=True)

    def predict(self, X: Any) -> np.ndarray:
        probabilities = self.predict_proba(X)
        if np.isnan(probabilities).any():
            raise InputError("This model diverged in training, so it has no predictions. Try a lower learning rate.")
        return self.classes_[probabilities.argmax(axis=1)]

    def check_parameters(self) -> None:
        """Raise `InputError` for a bad value. A study calls this before it trains anything."""

    def _fit(self, training: Training) -> None:
        raise NotImplementedError

    def _predict_proba(self, samples: Samples) -> np.ndarray:
        raise NotImplementedError

    def _learned_priors(self, training: Training) -> np.ndarray | None:
        """What to divide the fitted model's probabilities by for balanced accuracy; None if its parts already do."""
        rows, weights = reference_rows(training.labels)
        probabilities = np.asarray(self._predict_proba(take(training.samples, rows)), np.float64)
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
