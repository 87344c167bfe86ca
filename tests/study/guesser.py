import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin


class Guesser(ClassifierMixin, BaseEstimator):
    """Reads the label from the first column, and gets it right by the chance `skill`.

    The second column is a number in [0, 1). A `steady` guesser takes it in place of chance, and so has no luck.
    """

    def __init__(self, skill=0.7, steady=False, salt=0, fails_after=None, random_state=None):
        self.skill, self.steady, self.salt, self.random_state = skill, steady, salt, random_state
        self.fails_after = fails_after

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        if self.fails_after is not None and self.random_state not in self.fails_after:
            raise RuntimeError("an unlucky seed")
        return self

    def predict_proba(self, X):
        chance = np.random.default_rng([self.random_state, self.salt]).random(len(X))
        if self.steady:
            chance = X[:, 1] * (1 + 12 * self.salt) % 1
        return 0.1 + 0.8 * np.eye(2)[X[:, 0].astype(int) ^ (chance >= self.skill)]

    def predict(self, X):
        return self.predict_proba(X).argmax(axis=1)
