import pickle
import random

import numpy as np
import pytest
import sklearn
from packaging.version import Version
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

import evolab
from evolab.data.rows import take
from evolab.learners.base import Learner
from evolab.learners.registry import LEARNERS
from tests.small import small

NAMES = np.array(["zebra", "ant", "猫"])
FOREST = evolab.learner("random_forest", n_estimators=3, n_jobs=1)


@parametrize_with_checks(
    [
        evolab.learner("mlp", steps=100, learning_rate=0.5),
        evolab.learner("es_mlp", steps=100, learning_rate=0.5, generations=2, mu=6, offspring=4),
        evolab.learner("neuroevolution", hidden=8, generations=60, offspring=8),
        FOREST,
        evolab.learner("xgboost", n_estimators=6, colsample_bytree=1.0, n_jobs=1),
        evolab.learner("sklearn.naive_bayes:GaussianNB"),
        evolab.learner("voting", members=[FOREST] * 2),
    ]
)
def test_scikit_learn_checks(estimator, check):
    if check.func.__name__ == "check_class_weight_classifiers" and Version(sklearn.__version__) < Version("1.9"):
        pytest.skip("before 1.9 this check needs min_weight_fraction_leaf, which the forest takes only in a grid")
    check(estimator)


@pytest.mark.parametrize("kind", LEARNERS)
def test_every_learner_keeps_the_contract(kind, stripes, tiny_backbone, tmp_path):
    images, labels = stripes
    names, model = NAMES[labels], small(kind, tiny_backbone).set_params(random_state=3)
    with pytest.raises(NotFittedError):
        model.predict(images)
    streams = random.getstate(), np.random.get_state()[1].tolist()  # noqa: NPY002

    assert model.fit(images[:45], names[:45]) is model
    probabilities = model.predict_proba(images[45:])

    assert streams == (random.getstate(), np.random.get_state()[1].tolist())  # noqa: NPY002
    assert model.classes_.tolist() == sorted(NAMES)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert model.score(images[45:], names[45:]) > 0.6
    assert model.size_.operations > 0
    again = clone(model).fit(take(images, np.arange(45)), names[:45])
    np.testing.assert_array_equal(again.predict_proba(images[45:]), probabilities)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(images[45:]), probabilities)
    evolab.save_model(model, tmp_path / "model")
    np.testing.assert_array_equal(evolab.load_model(tmp_path / "model").predict_proba(images[45:]), probabilities)
    with pytest.raises(evolab.InputError, match="fitted on samples of shape"):
        model.predict(images[:, :8])


def test_learners_work_in_pipelines_and_searches(stripes):
    images, labels = stripes
    pipeline = make_pipeline(FunctionTransformer(lambda pixels: pixels / 255), small("cnn").set_params(random_state=0))
    assert cross_val_score(pipeline, images, labels, cv=2).mean() > 0.6
    search = GridSearchCV(small("mlp").set_params(random_state=0), {"steps": [0, 60]}, cv=2).fit(images, labels)
    assert search.best_params_ == {"steps": 60}


@pytest.mark.parametrize("kind", ["random_forest", "xgboost", "mlp", "neuroevolution"])
@pytest.mark.parametrize("features", ["pixels", "pooled", "backbone"])
def test_trees_and_mlps_take_each_kind_of_features(kind, features, stripes, tiny_backbone):
    images, labels = stripes
    features = tiny_backbone if features == "backbone" else features
    model = small(kind).set_params(features=features, size=16, random_state=0).fit(images[:45], labels[:45])
    assert model.score(images[45:], labels[45:]) > 0.6


@pytest.mark.parametrize("pooling", ["max", "min", "mean"])
def test_pooling_equals_a_plain_loop(pooling, stripes):
    from evolab.learners.features import Features

    grey = stripes[0][:2, :, :, :1]
    padded = np.pad(grey[..., 0] / 255, [(0, 0), (1, 1), (1, 1)], mode="edge")
    starts = range(0, 15, 2)
    plain = [[getattr(i[y : y + 4, x : x + 4], pooling)() for y in starts for x in starts] for i in padded]
    features = Features("pooled", pooling=pooling, kernel=4, stride=2, padding=1).fit(grey)
    np.testing.assert_allclose(features.transform(grey), plain, rtol=1e-5)


@pytest.mark.parametrize(
    ("kind", "parameters", "message"),
    [
        ("es_mpl", {}, "Did you mean 'es_mlp'"),
        ("mlp", {"step": 3}, "Did you mean 'steps'"),
        ("no.such:Thing", {}, "Cannot import"),
        ("pathlib:PurePath", {}, "neither a scikit-learn classifier"),
    ],
)
def test_unknown_names_are_refused(kind, parameters, message):
    with pytest.raises(evolab.InputError, match=message):
        evolab.learner(kind, **parameters)


def test_pixels_outside_their_range_are_refused(stripes):
    with pytest.raises(evolab.InputError, match="floats from 0 to 1"):
        FOREST.fit(stripes[0].astype(float), stripes[1])


class Commonest(Learner):
    def _fit(self, training):
        self.shares_ = np.bincount(training.labels) / len(training.labels)

    def _predict_proba(self, samples):
        return np.tile(self.shares_, (len(samples), 1))


class OverridesFit(Commonest):
    def fit(self, X, y):
        return self


class Unseeded(Commonest):
    def __init__(self, depth=1):
        self.depth = depth


def test_two_methods_make_a_learner(stripes):
    model = evolab.learner(f"{__name__}:Commonest", random_state=1).fit(stripes[0][:4], NAMES[stripes[1][:4]])
    assert model.predict(stripes[0][:2]).tolist() == ["zebra", "zebra"]


@pytest.mark.parametrize(("maker", "advice"), [(OverridesFit, r"Write _fit\(self"), (Unseeded, "random_state=None")])
def test_a_subclass_that_breaks_the_contract_is_told_the_right_way(maker, advice, stripes):
    with pytest.raises(evolab.InputError, match=advice):
        evolab.learner(f"{__name__}:{maker.__name__}")
    with pytest.raises(evolab.InputError, match=advice):
        evolab.learner("voting", members=[maker()]).fit(*stripes)
