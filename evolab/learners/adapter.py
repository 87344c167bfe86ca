"""Any scikit-learn classifier as a learner of images."""

from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.base import clone

from evolab.data.rows import Samples
from evolab.errors import InputError
from evolab.learners.base import Learner, Training
from evolab.learners.features import Features
from evolab.learners.parameters import check_count, check_text


class Adapter(Learner):
    """Feeds `classifier` a table of `features`, and seeds each `random_state` inside it."""

    def __init__(
        self,
        classifier: Any,
        features: str = "pixels",
        size: int | None = None,
        device: str = "auto",
        random_state: int | None = None,
    ) -> None:
        self.classifier = classifier
        self.features = features
        self.size = size
        self.device = device
        self.random_state = random_state

    def check_parameters(self) -> None:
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
        self.classifier_ = clone(self.classifier, safe=False)
        if hasattr(self.classifier_, "get_params"):
            seeds = [name for name in self.classifier_.get_params() if name.split("__")[-1] == "random_state"]
            self.classifier_.set_params(**dict.fromkeys(seeds, training.seed))
        self.classifier_.fit(self.features_.transform(training.samples), training.labels)

    def _predict_proba(self, samples: Samples) -> np.ndarray:
        table = self.features_.transform(samples)
        if hasattr(self.classifier_, "predict_proba"):
            return self.classifier_.predict_proba(table)
        if hasattr(self.classifier_, "decision_function"):
            scores = self.classifier_.decision_function(table)
            return softmax(np.c_[np.zeros_like(scores), scores] if scores.ndim == 1 else scores, axis=1)
        return np.eye(len(self.classes_))[self.classifier_.predict(table)]


def as_learner(estimator: Any) -> Learner:
    """An unfitted copy that takes images."""
    if isinstance(estimator, Learner):
        return clone(estimator)
    if not hasattr(estimator, "fit"):
        raise InputError(f"Expected a classifier, such as evolab.learner('cnn'), not {estimator!r}.")
    return Adapter(estimator)
