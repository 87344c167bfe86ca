import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from PIL import Image

import evolab
from evolab.data.dataset import Form
from evolab.data.load import load_unlabelled
from evolab.learners.ensembles.thresholds import margins
from evolab.learners.networks.cnn import CNN
from evolab.models.export import export_onnx
from tests.small import small

STORED = Path(__file__).parents[1] / "formats/1/models"


def run(path, samples):
    return onnxruntime.InferenceSession(path).run(None, {"samples": samples})[0]


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("cnn.small.flip_average", "colour"),
        ("mlp.min.grey", "grey"),
        ("mlp.table", "table"),
        ("mlp.backbone", "colour"),
        ("transfer.logistic", "colour"),
        ("transfer.logistic.grey", "grey"),
        ("resnet_boosting.early_exit", "colour"),
    ],
)
def test_an_export_resizes_and_predicts_as_the_model_does(tmp_path, name, kind):
    model, samples = evolab.load_model(STORED / f"{name}.evolab"), np.load(STORED / "samples.npz")[kind]
    assert export_onnx(model, tmp_path / "m.onnx") < 1e-4
    np.testing.assert_allclose(run(tmp_path / "m.onnx", samples), model.predict_proba(samples), atol=1e-4)


def test_a_program_that_follows_the_stored_recipe_gets_the_pixels_of_predict(project, cli, stripes):
    images, labels = stripes
    evolab.save_model(small("mlp").fit(images[:, :12], labels), "m", pixel_range=(0, 4095))
    assert cli("export", "m", "m.onnx")[0] == 0
    steps = json.loads(onnxruntime.InferenceSession("m.onnx").get_modelmeta().custom_metadata_map["preprocessing"])
    Image.fromarray(images[0]).resize((50, 70)).save("photo.png")
    photo = Image.open("photo.png").convert(steps["mode"])
    photo = photo.resize((steps["width"], steps["height"]), Image.Resampling[steps["resize"].upper()])
    assert np.array_equal(photo, load_unlabelled("photo.png", Form((12, 16, 3))).images[0])
    assert steps["pixel_range"] == [0, 4095]


def test_a_vote_of_networks_runs_the_same_in_onnxruntime(stripes, tiny_backbone, tmp_path):
    images, labels = stripes
    members = [small("cnn"), small("es_mlp"), small("transfer", tiny_backbone), small("neuroevolution")]
    members.append(evolab.learner("neuroevolution", architecture="small", width=2, generations=3))
    model = evolab.learner("voting", members=members, weights=[3, 2, 1, 2, 2], random_state=0).fit(images, labels)
    export_onnx(model, tmp_path / "m.onnx")
    np.testing.assert_allclose(run(tmp_path / "m.onnx", images), model.predict_proba(images), atol=1e-4)
    metadata = onnxruntime.InferenceSession(tmp_path / "m.onnx").get_modelmeta().custom_metadata_map
    assert json.loads(metadata["classes"]) == [0, 1, 2]
    with pytest.raises(evolab.InputError, match="holds a RandomForest"):
        export_onnx(small("voting").fit(images, labels), tmp_path / "trees.onnx")


def test_an_export_that_differs_from_predict_proba_is_not_written(tmp_path, monkeypatch):
    model, predict = evolab.load_model(STORED / "cnn.small.evolab"), CNN._predict_proba
    monkeypatch.setattr(CNN, "_predict_proba", lambda self, samples: predict(self, np.roll(samples, 1, axis=1)))
    with pytest.raises(evolab.InputError, match="nothing was written"):
        export_onnx(model, tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("prefit", [False, True])
def test_an_exported_cascade_stops_where_the_model_does(stripes, tiny_backbone, tmp_path, prefit):
    images, labels = stripes
    members = [small("mlp"), small("cnn"), small("transfer", tiny_backbone)] if prefit else [small("cnn")] * 2
    if prefit:
        members = [member.set_params(random_state=0).fit(images[:30], labels[:30]) for member in members]
    model = evolab.learner("cascade", members=members, prefit=prefit, folds=2, random_state=0)
    model.fit(images[30:], labels[30:], metric="balanced_accuracy")
    # Whatever it has learned, every member now answers some of the images.
    model.members_ = members if prefit else model.members_
    model.order_ = np.arange(len(members))
    model.mixtures_ = [np.arange(1, count + 2) / np.arange(1, count + 2).sum() for count in model.order_]
    leads = np.sort(margins(model._aimed(model.members_[0].predict_proba(images))))
    model.thresholds_ = np.array([leads[39:41].mean(), leads[9:11].mean()][: len(members) - 1])
    export_onnx(model, tmp_path / "m.onnx")
    np.testing.assert_allclose(run(tmp_path / "m.onnx", images), model.predict_proba(images), atol=1e-4)

    options = onnxruntime.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")

    def nodes_run(image):
        session = onnxruntime.InferenceSession(tmp_path / "m.onnx", options)
        found = session.run(None, {"samples": image[None]})[0]
        np.testing.assert_allclose(found, model.predict_proba(image[None]), atol=1e-4)
        return sum(event["cat"] == "Node" for event in json.loads(Path(session.end_profiling()).read_text()))

    order = np.argsort(margins(model._aimed(model.members_[0].predict_proba(images))))
    assert nodes_run(images[order[-1]]) < nodes_run(images[order[0]])


def test_an_exported_distilled_network_is_its_student(stripes, tmp_path):
    model = small("distilled").set_params(random_state=0).fit(*stripes)  # ONNX could not hold its teacher, a forest
    export_onnx(model, tmp_path / "m.onnx")
    np.testing.assert_allclose(run(tmp_path / "m.onnx", stripes[0]), model.predict_proba(stripes[0]), atol=1e-4)
