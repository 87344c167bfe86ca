"""A user's learner that holds built-in ones. Its model file names their classes with their modules."""

import evolab
from evolab.learners.base import Learner


class ForestAndMLP(Learner):
    def __init__(self, random_state=None):
        self.random_state = random_state

    def _fit(self, training):
        self.parts_ = [
            evolab.learner("random_forest", n_estimators=3, size=4, n_jobs=1, random_state=training.seed),
            evolab.learner("mlp", size=6, hidden=2, steps=20, random_state=training.seed),
        ]
        for part in self.parts_:
            part.fit(training.samples, training.labels)

    def _predict_proba(self, samples):
        return sum(part.predict_proba(samples) for part in self.parts_) / 2
