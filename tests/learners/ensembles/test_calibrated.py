import numpy as np
import onnxruntime
import pytest
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss
from sklearn.naive_bayes import GaussianNB

import evolab
from evolab.learners.ensembles.calibrated import Calibrated
from tests.small import small, write_study

TABLE, LABELS = make_classification(
    1500, 30, n_informative=5, n_redundant=20, n_classes=3, weights=[0.7, 0.2], random_state=0
)


def forest():
    return evolab.learner("random_forest", n_estimators=6, n_jobs=1)


@pytest.mark.parametrize("metric", ["accuracy", "balanced_accuracy"])
@pytest.mark.parametrize(
    "member",
    [
        forest,
        lambda: evolab.learner("sklearn.naive_bayes:GaussianNB"),
        lambda: evolab.learner("voting", members=[forest()] * 3, vote="hard"),
        lambda: evolab.learner("tuned", learner=forest(), space={"max_depth": [1, 20]}, folds=2),
    ],
    ids=["forest", "plug-in", "vote", "tuned"],
)
def test_it_lowers_the_loss_of_any_learner_and_keeps_its_decisions(member, metric):
    models = member().set_params(random_state=1), Calibrated([member()], random_state=1)
    plain, scaled = (model.fit(TABLE[:600], LABELS[:600], metric=metric).predict_proba(TABLE[600:]) for model in models)
    np.testing.assert_array_equal(scaled.argmax(axis=1), plain.astype(np.float32).argmax(axis=1))
    weights = 1 / np.bincount(LABELS)[LABELS[600:]] if metric == "balanced_accuracy" else None
    before, after = (log_loss(LABELS[600:], own, sample_weight=weights) for own in (plain, scaled))
    assert after < before


def test_copies_in_one_group_do_not_pass_for_skill():
    rng, groups = np.random.default_rng(0), np.arange(400) // 5
    noise, labels = rng.normal(size=(80, 5))[groups], rng.integers(2, size=80)[groups]
    together, apart = (Calibrated([forest()], random_state=0).fit(noise, labels, own) for own in (groups, None))
    assert apart.temperature_ < 1 < 5 < together.temperature_


def test_a_fitted_member_keeps_its_decisions_under_balanced_accuracy():
    member = GaussianNB().fit(TABLE[:600], LABELS[:600])
    model = Calibrated([member], prefit=True).fit(TABLE[600:], LABELS[600:], metric="balanced_accuracy")
    assert model.temperature_ > 2
    np.testing.assert_array_equal(model.predict(TABLE), member.predict(TABLE))


def test_it_is_saved_and_exported(project, cli, stripes):
    images, labels = stripes
    model = Calibrated([small("mlp")] * 2, random_state=0).fit(images, labels, metric="balanced_accuracy")
    assert abs(np.log(model.temperature_)) > 0.1  # or an export without it would pass
    evolab.save_model(model, "m")
    np.testing.assert_array_equal(evolab.load_model("m").predict_proba(images), model.predict_proba(images))
    assert cli("export", "m", "m.onnx")[0] == 0
    (found,) = onnxruntime.InferenceSession("m.onnx").run(None, {"samples": images})
    np.testing.assert_allclose(found, model.predict_proba(images), atol=1e-4)


def test_the_command_line_fits_and_evaluates_it(project, cli, stripes):
    images, labels = stripes
    np.savez("split.npz", x_train=images[:45], y_train=labels[:45], x_test=images[45:], y_test=labels[45:])
    assert cli("fit", "split.npz", "--learner", "calibrated(random_forest)", "--out", "m")[0] == 0
    assert evolab.load_model("m").temperature_ < 1
    printed = cli("evaluate", "m", "split.npz", "--metric", "roc_auc")[1]
    assert "the ROC AUC is" in printed
    assert "| Calibrated log loss |" in printed


def test_a_study_shares_its_fits(project, in_process):
    stacked = '[learners.stack]\nkind = "stacking"\nmembers = ["forest", "stump"]\n'
    evolab.run(write_study(stacked))
    trained = len(in_process)
    report = evolab.run(write_study(stacked + '[learners.scaled]\nkind = "calibrated"\nmembers = ["forest"]'))
    learners = report.results["protocols"]["cv"]["learners"]
    assert len(in_process) == trained
    assert learners["scaled"]["accuracy"] == learners["forest"]["accuracy"]
    assert learners["scaled"]["log_loss"] != learners["forest"]["log_loss"]
    assert "Temperature chosen" in report.markdown
