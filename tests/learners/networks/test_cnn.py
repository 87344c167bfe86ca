import subprocess
import sys

import numpy as np
import pytest
import torch

from evolab.errors import InputError
from evolab.learners.networks.cnn import CNN
from evolab.nets import state
from evolab.nets.monitor import Monitor
from evolab.nets.recipes import RECIPES
from evolab.nets.size import Size
from tests.small import small

PLUG_IN = """
from torch import nn

class Net(nn.Module):
    def __init__(self, channels, classes, width=4):
        super().__init__()
        self.conv, self.out, self.unused = nn.Conv2d(channels, width, 3), nn.LazyLinear(classes), nn.Linear(2, 2)

    def forward(self, x):
        return self.out(self.conv(x).relu().view(len(x), -1))

class Plain(nn.Sequential):
    def __init__(self, channels, classes):
        layers = nn.Conv2d(channels, 2, 3), nn.BatchNorm2d(2), nn.Dropout(0.1), nn.Flatten(), nn.LazyLinear(classes)
        super().__init__(*layers)

def SoftmaxLayer(*sizes):
    return Plain(*sizes).append(nn.Softmax(1))

def LogSoftmaxLayer(*sizes):
    return Plain(*sizes).append(nn.LogSoftmax(1))

class SoftmaxCall(Plain):
    def forward(self, x):
        return nn.functional.softmax(super().forward(x), 1)

class SoftmaxInEvalMode(Plain):
    def forward(self, x):
        return super().forward(x) if self.training else super().forward(x).softmax(1)
"""


def cnn(**parameters):
    return CNN(**{"width": 4, "epochs": 12, "device": "cpu", "random_state": 0} | parameters)


def monitor(images, labels):
    def score(probabilities):
        losses = -np.log(probabilities[np.arange(len(labels)), labels])
        return {"test_accuracy": np.mean(probabilities.argmax(1) == labels), "test_loss": losses.mean()}

    return Monitor(images, score)


@pytest.mark.parametrize(("architecture", "width"), [("small", 8), ("lenet5", None), ("lenet5_simple", None)])
def test_learns_stripes(stripes, architecture, width):
    images, labels = stripes
    model = cnn(architecture=architecture, width=width, epochs=20).fit(images[:45], labels[:45])
    assert model.score(images[45:], labels[45:]) > 0.9


@pytest.mark.parametrize("recipe", RECIPES)
def test_every_recipe_lowers_the_loss(stripes, recipe):
    architecture = "airbench" if recipe == "airbench" else "small"
    losses = (
        cnn(architecture=architecture, recipe=recipe, epochs=5, batch_size=12)
        .fit(*stripes)
        .tables_["training"]["train_loss"]
    )
    assert losses[-1] < 0.95 * losses[0]


def test_the_last_watched_epoch_is_the_fitted_model(stripes):
    watching = monitor(stripes[0][:9], stripes[1][:9])
    model = cnn(size=12, flip_average=True).fit(*stripes, monitor=watching)
    table = model.tables_["training"]
    assert list(table) == ["epoch", "train_loss", "train_accuracy", "seconds", "test_loss", "test_accuracy"]
    assert table["test_loss"][-1] == pytest.approx(
        watching.score(model.predict_proba(watching.samples))["test_loss"], 1e-4
    )


def test_flip_averaging_makes_mirror_images_equal(stripes):
    images, model = stripes[0], cnn(flip_average=True, epochs=3).fit(*stripes)
    np.testing.assert_allclose(model.predict_proba(images), model.predict_proba(images[:, :, ::-1]), atol=1e-6)
    model.set_params(flip_average=False)
    assert not np.allclose(model.predict_proba(images), model.predict_proba(images[:, :, ::-1]), atol=1e-6)


def test_snapshots_predict_the_mean_of_their_members(stripes):
    model = cnn(snapshots=3, epochs=6).fit(*stripes, monitor=monitor(*stripes))
    votes = model.snapshot_probabilities(stripes[0])
    assert not np.allclose(votes[0], votes[2], atol=1e-3)
    np.testing.assert_allclose(np.mean(votes, axis=0), model.predict_proba(stripes[0]), atol=1e-6)
    together, members = model.predict_proba(stripes[0]), []
    for weights in list(model.weights_):
        model.weights_ = [weights]
        members.append(model.predict_proba(stripes[0]))
    assert not np.allclose(members[0], members[2], atol=1e-3)
    np.testing.assert_allclose(together, np.mean(members, axis=0), atol=1e-6)


def test_planned_size_is_the_fitted_size(stripes):
    model = cnn(snapshots=2, epochs=2, flip_average=True, size=8)
    assert model.planned_size((16, 16, 3), 60, 3) == model.fit(*stripes).size_


@pytest.mark.parametrize("parameters", [1, 5000, 40_000])
def test_matching_parameters_picks_the_closest_width(parameters):
    counts = {width: cnn(width=width).planned_size((8, 8, 3), 60, 3).parameters for width in range(1, 16)}
    best = min(counts, key=lambda width: abs(counts[width] - parameters))
    assert cnn().matching(Size(parameters), "parameters", (8, 8, 3), 60, 3) == {"width": best}


def test_matching_the_compute_of_five_networks_trains_five_times_as_long():
    one = cnn().planned_size((8, 8, 3), 60, 3)
    target = Size(training_operations=5 * one.training_operations)
    assert cnn().matching(target, "compute", (8, 8, 3), 60, 3) == {"epochs": 60}


def test_matching_refuses_what_it_cannot_do():
    with pytest.raises(InputError, match="no width"):
        CNN("lenet5").matching(Size(100), "parameters", (8, 8, 3), 60, 3)
    with pytest.raises(InputError, match="no count"):
        CNN().matching(Size(100), "compute", (8, 8, 3), 60, 3)


@pytest.mark.parametrize("size", [None, 10])
def test_torch_module_predicts_as_the_learner_does(stripes, size):
    model = cnn(size=size, snapshots=2, flip_average=True, epochs=4).fit(*stripes)
    found = model.torch_module()(torch.tensor(stripes[0])).detach()
    np.testing.assert_allclose(found, model.predict_proba(stripes[0]), atol=1e-5)


@pytest.mark.parametrize(
    ("device", "version", "expected"),
    [("mps", "2.11.0", True), ("mps", "2.13.1", True), ("mps", "2.14.0", False), ("cuda", "2.11.0+cu130", False)],
)
def test_only_apples_gpus_under_an_older_torch_avoid_channels_last(monkeypatch, device, version, expected):
    monkeypatch.setattr(torch, "__version__", torch.torch_version.TorchVersion(version))
    assert state.mishandles_channels_last(device) == expected


@pytest.mark.parametrize("kind", ["cnn", "resnet_boosting", "transfer"])
@pytest.mark.parametrize("avoided", [False, True])
def test_no_batch_norm_gets_channels_last_where_it_is_avoided(stripes, tiny_backbone, monkeypatch, kind, avoided):
    plain, batch_norm = [], torch.nn.functional.batch_norm

    def recording(inputs, *arguments, **options):
        if len(inputs) > 1:  # one image is what counts a network's operations, on the CPU
            plain.append(inputs.is_contiguous())
        return batch_norm(inputs, *arguments, **options)

    model = small(kind, tiny_backbone).set_params(epochs=1, size=32, random_state=0)
    if kind == "transfer":
        model.set_params(head="fine_tune")
    monkeypatch.setattr(state, "mishandles_channels_last", lambda device: avoided)
    monkeypatch.setattr(torch.nn.functional, "batch_norm", recording)
    model.fit(*stripes).predict(stripes[0])
    assert plain and all(plain) == avoided


def test_activation_maps_shrink_with_depth(stripes):
    maps = cnn(epochs=1).fit(*stripes).activation_maps(stripes[0][:2])
    assert list(maps) == ["early", "middle", "late"]
    assert maps["early"].shape[1] > maps["late"].shape[1] > 1


def test_a_users_module_trains_by_import_path(stripes, tmp_path, monkeypatch):
    (tmp_path / "my_cnn_plug_in.py").write_text(PLUG_IN)
    monkeypatch.syspath_prepend(tmp_path)
    model = cnn(architecture="my_cnn_plug_in:Net", width=2).fit(*stripes)
    assert model.score(*stripes) > 0.9
    assert model.size_.parameters == 2 * 28 + 3 * (2 * 14 * 14 + 1) + 6


@pytest.mark.parametrize("name", ["SoftmaxLayer", "LogSoftmaxLayer", "SoftmaxCall", "SoftmaxInEvalMode"])
def test_a_module_that_ends_in_a_softmax_gives_what_its_logits_would(stripes, tmp_path, monkeypatch, name):
    (tmp_path / "my_cnn_plug_in.py").write_text(PLUG_IN)
    monkeypatch.syspath_prepend(tmp_path)
    plain, ending = (
        cnn(architecture=f"my_cnn_plug_in:{own}", width=None, epochs=3, mixed_precision=False).fit(*stripes)
        for own in ("Plain", name)
    )
    assert plain.predict_proba(stripes[0]).max() > 0.8  # a second softmax would leave at most 0.58
    np.testing.assert_allclose(ending.predict_proba(stripes[0]), plain.predict_proba(stripes[0]), atol=1e-3)
    assert ending.weights_[0]["network.network.1.num_batches_tracked"] == 3 * 4


def test_running_out_of_memory_is_not_blamed_on_a_users_module(stripes, tmp_path, monkeypatch):
    (tmp_path / "my_cnn_plug_in.py").write_text(PLUG_IN)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(RuntimeError, match="allocate"):
        cnn(architecture="my_cnn_plug_in:Net", width=2**50).fit(*stripes)


def test_divergence_stops_early_and_predicts_nan(stripes):
    model = cnn(architecture="lenet5_simple", width=None, recipe="fashion_vgg", learning_rate=1e30)
    model.fit(*stripes, monitor=monitor(*stripes))
    assert len(model.tables_["training"]["epoch"]) < 12
    assert np.isnan(model.predict_proba(stripes[0])).all()


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"architecture": "resnet19"}, "Did you mean"),
        ({"architecture": "lenet5", "width": 8}, "fixed layers"),
        ({"recipe": "modren"}, "'modern'"),
        ({"batch_size": 1}, "at least 2"),
        ({"snapshots": 5, "epochs": 3}, "as many epochs"),
        ({"flip": "yes"}, "true or false"),
    ],
)
def test_bad_parameters_are_named(parameters, message):
    with pytest.raises(InputError, match=message):
        CNN(**parameters).check_parameters()


def test_checking_needs_no_torch_and_training_no_compiler():
    script = """
import sys, numpy
from evolab.learners.networks.cnn import CNN
from evolab.learners.networks.resnet_boosting import ResNetBoosting
CNN().check_parameters(), ResNetBoosting().check_parameters()
assert "torch" not in sys.modules
CNN(width=2, epochs=1, device="cpu").fit(numpy.zeros((2, 8, 8), "uint8"), [0, 1])
assert not {"torch._dynamo", "torchvision", "timm"} & set(sys.modules)
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.mark.cuda
def test_a_model_fitted_on_cuda_predicts_the_same_on_the_cpu(stripes):
    model = cnn(width=8, epochs=20, device="cuda").fit(*stripes)
    on_gpu = model.predict_proba(stripes[0])
    assert model.score(*stripes) > 0.9
    np.testing.assert_allclose(model.set_params(device="cpu").predict_proba(stripes[0]), on_gpu, atol=1e-4)


@pytest.mark.parametrize("depth", range(3, 9))
def test_depth_counts_the_convolutions(depth, stripes):
    model = CNN(width=2, depth=depth, epochs=1, flip=False).fit(*stripes)
    assert sum(weights.ndim == 4 for weights in model.weights_[0].values()) == depth
    with pytest.raises(InputError, match="fixed depth"):
        model.set_params(architecture="resnet18").check_parameters()


@pytest.mark.parametrize(
    ("name", "usual", "other"),
    [
        ("weight_decay", 0.05, 0),
        ("label_smoothing", 0.1, 0),
        ("shift", 2, 0),
        ("smallest_crop", 1, 0.5),
        ("jitter", 0, 1),
    ],
)
def test_a_parameter_replaces_the_recipes_value(name, usual, other, stripes):
    def predicted(value):
        model = CNN(width=2, epochs=1, flip=False, random_state=0, **{name: value})
        return model.fit(*stripes).predict_proba(stripes[0])

    np.testing.assert_array_equal(predicted(usual), predicted(None))
    assert not np.array_equal(predicted(other), predicted(None))
