"""Models as released formats wrote them, from scripts/make_model_fixtures.py. They are never rewritten."""

from pathlib import Path

import numpy as np
import pytest
import sklearn

import evolab
from evolab.learners.networks.transfer import HEADS
from evolab.learners.registry import ADAPTER, LEARNERS
from evolab.models import archive
from evolab.nets.architectures.by_name import ARCHITECTURES
from evolab.nets.recipes import RECIPES

FORMATS = Path(__file__).parent
MODELS = sorted(FORMATS.glob("*/models/*.evolab"))
TRUSTED = [f"own_networks:{name}" for name in ("Logits", "EndsInSoftmax")]


@pytest.fixture(autouse=True)
def own_networks(monkeypatch):
    monkeypatch.syspath_prepend(FORMATS)


def samples_for(model, path):
    with np.load(path.with_name("samples.npz")) as kinds:
        return next(samples for samples in kinds.values() if list(samples.shape[1:]) == model.sample_shape_)


@pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parents[1].name}-{path.stem}")
def test_a_stored_model_predicts_as_it_did_and_so_does_its_copy(path, tmp_path):
    model, expected = evolab.load_model(path, TRUSTED), np.load(path.with_suffix(".npy"))
    assert expected.std(axis=0).max() > 0.02
    assert model.classes_.tolist() == ["a", "b", "猫"]
    evolab.save_model(model, tmp_path / "copy")
    for loaded in (model, evolab.load_model(tmp_path / "copy", TRUSTED)):
        np.testing.assert_allclose(loaded.predict_proba(samples_for(model, path)), expected, atol=1e-4)


def test_a_format_1_network_loses_its_second_softmax_when_it_is_fitted_again(stripes):
    model = evolab.load_model(FORMATS / "1/models/cnn.own.EndsInSoftmax.evolab", TRUSTED)
    assert model.set_params(epochs=6).fit(*stripes).predict_proba(stripes[0]).max() > 0.8


@pytest.mark.parametrize("path", sorted(FORMATS.glob("*/foreign/adapter.*.evolab")), ids=lambda path: path.stem)
def test_an_object_from_another_scikit_learn_works_or_names_the_versions(path):
    version = path.stem.rpartition("-")[2]
    try:
        model = evolab.load_model(path)
    except evolab.InputError as error:
        assert f"saved with scikit-learn {version}." in str(error)
        assert f"does not work with scikit-learn {sklearn.__version__}" in str(error)
    else:
        samples = samples_for(model, FORMATS / "1/models/samples.npz")
        np.testing.assert_allclose(model.predict_proba(samples), np.load(path.with_suffix(".npy")), atol=1e-4)


def test_a_stored_plug_in_finds_evolabs_classes_under_the_names_that_were_trusted_then():
    path = FORMATS / "2/foreign/own_learner.evolab"
    then = ["features.Features", "forest.RandomForest", "mlp.MLP", "tree_nodes.TreeNodes"]
    trusted = ["own_learners.ForestAndMLP", *(f"evolab.learners.{name}" for name in then)]
    model = evolab.load_model(path, trusted)
    samples = samples_for(model, FORMATS / "2/models/samples.npz")
    np.testing.assert_allclose(model.predict_proba(samples), np.load(path.with_suffix(".npy")), atol=1e-4)
    with pytest.raises(evolab.InputError, match=r"add: --trust \S+TreeNodes$"):
        evolab.load_model(path, trusted[:-1])


def test_the_first_stored_vote_of_every_learner_predicts_as_it_did():
    model, expected = evolab.load_model(FORMATS / "1/every_learner.evolab"), np.load(FORMATS / "1/expected.npz")
    assert model.classes_.tolist() == ["a", "b", "猫"]
    for member, probabilities in zip(model.members_, expected["probabilities"], strict=True):
        # This file's backbone was run in bfloat16.
        tolerance = 0.1 if hasattr(member, "backbone_") else 1e-4
        np.testing.assert_allclose(member.predict_proba(expected["images"]), probabilities, atol=tolerance)


def test_every_learner_architecture_recipe_and_head_has_a_fixture():
    models = [evolab.load_model(path, TRUSTED) for path in MODELS]
    classes = {f"{type(model).__module__}:{type(model).__name__}" for model in models}
    assert classes >= {ADAPTER, *(entry.path for entry in LEARNERS.values())}
    for parameter, choices in (("architecture", ARCHITECTURES), ("recipe", RECIPES), ("head", HEADS)):
        assert {getattr(model, parameter, None) for model in models} >= set(choices)


def test_the_current_format_has_fixtures():
    assert str(archive.FORMAT) in {path.parents[1].name for path in MODELS}
