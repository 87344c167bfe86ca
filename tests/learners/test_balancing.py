import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score

import evolab
from evolab.data.balancing import divided, fitted_priors, reference_rows, score_of
from evolab.learners.ensembles.ensemble import HeldOutPredictions
from evolab.learners.registry import LEARNERS
from tests.small import small

BALANCED = "balanced_accuracy"
LINEAR = "sklearn.linear_model:LogisticRegression"


def overlapping(counts, seed=0):
    """Two normal classes two standard deviations apart, whose best balanced accuracy is 84%."""
    labels = np.repeat([0, 1], counts)
    table = np.random.default_rng(seed).normal(size=(len(labels), 3))
    table[:, 0] += 2 * labels
    return table, labels


TRAIN, TEST = overlapping([950, 50]), overlapping([1000, 1000], seed=1)
FOREST = evolab.learner("random_forest", n_estimators=40, min_samples_leaf=5, n_jobs=1, random_state=0)
MODELS = {
    "forest": FOREST,
    "weighted forest": evolab.learner("random_forest", **FOREST.get_params() | {"class_weight": "balanced"}),
    "xgboost": evolab.learner("xgboost", max_depth=2, colsample_bytree=1.0, n_jobs=1, random_state=0),
    "mlp": evolab.learner("mlp", steps=300, learning_rate=0.5, random_state=0),
    "linear": evolab.learner(LINEAR, random_state=0),
    "weighted linear": evolab.learner(LINEAR, class_weight="balanced", random_state=0),
    "margins only": evolab.learner("sklearn.svm:LinearSVC", random_state=0),
    "tuned": evolab.learner("tuned", learner=FOREST, space={"class_weight": [None, "balanced"]}, random_state=0),
    "vote of votes": evolab.learner("voting", members=[evolab.learner("voting", members=[FOREST])], random_state=0),
    **{
        kind: evolab.learner(kind, members=[FOREST, evolab.learner(LINEAR)], random_state=0)
        for kind in ("bagging", "stacking", "greedy_ensemble", "evolved_ensemble")
    },
}


def recalls(model):
    right = model.predict(TEST[0]) == TEST[1]
    return right[:1000].mean(), right[1000:].mean()


@pytest.mark.parametrize("name", MODELS)
def test_each_class_is_found_about_as_often_which_correcting_twice_would_spoil(name):
    common, rare = recalls(MODELS[name].fit(*TRAIN, metric=BALANCED))
    assert (common + rare) / 2 > 0.77
    assert abs(common - rare) < 0.17


def test_without_being_asked_a_learner_aims_at_accuracy():
    model = MODELS["linear"].fit(*TRAIN, metric=BALANCED).fit(*TRAIN)
    assert model.priors_ is None
    assert recalls(model)[1] < 0.45


@pytest.mark.parametrize("metric", ["accuracy", BALANCED])
def test_members_that_were_given_fitted_are_corrected_once(metric):
    member = MODELS["linear"].fit(*TRAIN, metric=metric)
    vote = evolab.learner("voting", members=[member], prefit=True).fit(*overlapping([950, 50], 2), metric=BALANCED)
    common, rare = recalls(vote)
    assert abs(common - rare) < 0.1


def test_the_priors_of_a_calibrated_model_are_the_class_shares():
    table, labels = overlapping([45_000, 5000])
    rare = 1 / (1 + 9 * np.exp(2 - 2 * table[:, 0]))
    exact, (rows, weights) = np.c_[1 - rare, rare], reference_rows(labels)
    np.testing.assert_allclose(weights @ exact[rows], [0.9, 0.1], atol=0.01)
    np.testing.assert_allclose(fitted_priors(exact, labels), [0.9, 0.1], atol=0.01)
    np.testing.assert_allclose(fitted_priors(divided(exact, np.array([0.9, 0.1])), labels), [0.5, 0.5], atol=0.01)
    predicted = exact.argmax(axis=1)
    assert score_of(predicted, labels, BALANCED) == pytest.approx(balanced_accuracy_score(labels, predicted))


@pytest.mark.parametrize("name", ["random_forest", "xgboost", "tuned"])
def test_searches_score_settings_by_the_metric(name):
    grid = {"max_depth": [2, 3]}
    model = MODELS["tuned"] if name == "tuned" else evolab.learner(name, n_estimators=20, grid=grid, random_state=0)
    assert model.fit(*TRAIN).best_score_ > 0.94
    assert 0.75 < model.fit(*TRAIN, metric=BALANCED).best_score_ < 0.9


@pytest.mark.parametrize("kind", ["greedy_ensemble", "evolved_ensemble"])
def test_selected_members_find_the_rare_class_only_for_balanced_accuracy(kind):
    labels = (np.arange(1000) < 50).astype(int)
    alarms = labels | (np.arange(1000) % 4 == 0)  # all of the rare class, and a quarter of the other
    members = np.stack([np.tile([0.7, 0.3], (1000, 1)), 0.3 + 0.4 * np.eye(2)[alarms]])
    for metric, expected in (("accuracy", 0 * labels), (BALANCED, alarms)):
        ensemble = evolab.learner(kind, members=[None] * 2)
        ensemble.tables_ = {}
        ensemble.learn(HeldOutPredictions(members, labels, np.ones(2), 0, metric))
        assert np.array_equal(ensemble.combine(members, ensemble.weights_).argmax(axis=1), expected)


@pytest.mark.parametrize("kind", ["voting", "stacking"])
def test_ensemble_weights_count_the_rare_class_as_much(kind):
    labels = TRAIN[1]
    members = np.stack([np.tile([0.99, 0.01], (len(labels), 1)), 0.3 + 0.4 * np.eye(2)[labels]])
    ensemble = evolab.learner(kind, members=[None] * 2, **({"vote": "weighted"} if kind == "voting" else {}))
    chances = {}
    for metric in ("accuracy", BALANCED):
        ensemble.tables_ = {}
        ensemble.learn(HeldOutPredictions(members, labels, np.ones(2), 0, metric))
        chances[metric] = ensemble.combine(members, ensemble.weights_)[-1, 1]
    assert chances[BALANCED] > max(0.69, chances["accuracy"])


@pytest.mark.parametrize("kind", [*LEARNERS, LINEAR])
def test_a_saved_model_keeps_its_aim_and_a_class_of_one_image_does_no_harm(kind, stripes, tiny_backbone, tmp_path):
    images, labels = stripes
    rows = np.r_[np.flatnonzero(labels == 0), np.flatnonzero(labels == 1)[:8], 2]
    model = evolab.learner(kind) if kind == LINEAR else small(kind, tiny_backbone)
    probabilities = (
        model.set_params(random_state=0).fit(images[rows], labels[rows], metric=BALANCED).predict_proba(images)
    )
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    evolab.save_model(model, tmp_path / "model")
    np.testing.assert_array_equal(evolab.load_model(tmp_path / "model").predict_proba(images), probabilities)


def test_another_metric_is_refused():
    with pytest.raises(evolab.InputError, match="balanced_accuracy"):
        FOREST.fit(*TRAIN, metric="balanced_acuracy")
