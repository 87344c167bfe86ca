"""Any scikit-learn classifier as a learner of images."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.base import clone

from evolab.data.balancing import cross_fitted_priors
from evolab.data.rows import Samples
from evolab.errors import InputError
from evolab.learners.base import Learner, Training
from evolab.learners.features import Features
from evolab.learners.registry import is_torch_module
from evolab.parameters import check_count, check_text


@dataclass(repr=False, eq=False)
class Adapter(Learner):
    """A scikit-learn classifier as a learner of images. `evolab.learner("package.module:Class")` makes one.

    Parameters:
        classifier: The classifier, which is copied before it is fitted.
        features (default 'pixels'): "pixels", "pooled" grey pixels, or the name or path of a pretrained backbone. A
            feature table is used as it is.
        size (default None): Larger images are shrunk to this longer side. None means 32 for "pixels", 121 for "pooled",
            and a backbone's own size.
        device (default 'auto'): Where a backbone runs: "cpu", "cuda" or "mps"; "auto" takes a GPU if there is one.
        random_state (default None): The seed for every `random_state` inside the classifier. With None, each fit draws
            its own.

    Attributes:
        classifier_: The fitted copy.
    """

    classifier: Any
    features: str = "pixels"
    size: int | None = None
    device: str = "auto"

    def check_parameters(self) -> None:
        """Check the features, and let a scikit-learn classifier check its own parameters."""
        check_text("features", self.features)
        check_count("size", self.size, optional=True)
        if hasattr(self.classifier, "_parameter_constraints"):
            try:
                self.classifier._validate_params()
            except ValueError as error:
                raise InputError(str(error)) from error

    def _fit(self, training: Training) -> None:
        self.features_ = Features(self.features, self.size, device=self.device).fit(training.samples)
        self.size_ = self.features_.size_
        self.classifier_ = self._fitted(self.features_.transform(training.samples), training.labels, training.seed)

    def _predict_proba(self, samples: Samples) -> np.ndarray:
        return _probabilities(self.classifier_, self.features_.transform(samples), len(self.classes_))

    def _learned_priors(self, training: Training) -> np.ndarray | None:
        """A foreign classifier may weigh or resample the classes itself, which only unseen rows can show."""
        table = self.features_.transform(training.samples)

        def predict(train: np.ndarray, held_out: np.ndarray) -> np.ndarray:
            known, labels = np.unique(training.labels[train], return_inverse=True)
            return _probabilities(self._fitted(table[train], labels, training.seed), table[held_out], len(known))

        return cross_fitted_priors(predict, training.labels, training.groups, training.seed)

    def _fitted(self, table: np.ndarray, labels: np.ndarray, seed: int) -> Any:
        classifier = clone(self.classifier, safe=False)
        if hasattr(classifier, "get_params"):
            seeds = [name for name in classifier.get_params() if name.split("__")[-1] == "random_state"]
            classifier.set_params(**dict.fromkeys(seeds, seed))
        classifier.fit(table, labels)
        return classifier


def _probabilities(classifier: Any, table: np.ndarray, classes: int) -> np.ndarray:
    if hasattr(classifier, "predict_proba"):
        return classifier.predict_proba(table)
    if hasattr(classifier, "decision_function"):
        scores = classifier.decision_function(table)
        return softmax(np.c_[np.zeros_like(scores), scores] if scores.ndim == 1 else scores, axis=1)
    return np.eye(classes)[classifier.predict(table)]


def as_learner(estimator: Any) -> Learner:
    """An unfitted copy that takes images."""
    if isinstance(estimator, Learner):
        estimator.check_contract()
        return clone(estimator)
    if is_torch_module(estimator):
        raise InputError(
            f"{type(estimator).__name__} is a torch module. If it is trained, give the ensemble prefit=True. "
            "To have it trained, write evolab.learner('package.module:Class')."
        )
    if not hasattr(estimator, "fit"):
        raise InputError(f"Expected a classifier, such as evolab.learner('cnn'), not {estimator!r}.")
    return Adapter(estimator)
