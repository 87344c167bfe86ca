import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy

from evolab.errors import InputError
from evolab.learners.networks import resnet_boosting
from evolab.learners.networks.cnn import CNN
from evolab.learners.networks.head_weights import learned_weights
from evolab.learners.networks.resnet_boosting import ResNetBoosting
from evolab.nets import training
from evolab.nets.architectures.blueprint import Blueprint
from evolab.nets.architectures.staged import StagedResNet, heads_loss
from evolab.nets.counting import OperationCounter
from evolab.nets.inference import as_inputs
from evolab.nets.monitor import Monitor
from evolab.nets.state import seeded


def boosted(**parameters):
    return ResNetBoosting(**{"width": 4, "epochs": 8, "device": "cpu", "random_state": 0} | parameters)


def staged(depth=18, flat=True):
    with seeded(0):
        return StagedResNet(Blueprint((16, 16), 3, 3, 2), depth, flat, centred=True).eval()


def monitor(images, labels):
    return Monitor(images, lambda found: {"test_accuracy": np.mean(found.argmax(1) == labels), "test_loss": 0.0})


@pytest.mark.parametrize("depth", [18, 34, 50, 101, 152])
def test_the_prediction_is_the_argmax_of_five_summed_heads(stripes, depth):
    network, inputs = staged(depth), as_inputs(torch.tensor(stripes[0][:4]))
    logits = network.head_logits(inputs)
    assert logits.shape == (4, 5, 3)
    torch.testing.assert_close(5 * network(inputs), logits.sum(1))


@pytest.mark.parametrize(("flat", "features"), [(True, [512, 256, 128, 64]), (False, [2, 4, 8, 16])])
def test_heads_read_whole_or_pooled_maps(flat, features):
    assert [head.in_features for head in staged(flat=flat).heads] == features


@pytest.mark.parametrize("boosting", [False, True])
def test_the_loss_equals_a_head_by_head_sum(stripes, boosting):
    network, inputs, labels = staged().train(), as_inputs(torch.tensor(stripes[0])), torch.tensor(stripes[1])
    logits, expected = network.head_logits(inputs), 0
    for head in range(5):
        weights = torch.ones(60)
        if boosting and head:
            weights = 1 - 0.9 * logits[:, :head].mean(1).softmax(1)[range(60), labels]
        losses = cross_entropy(logits[:, head], labels, label_smoothing=0.1, reduction="none")
        expected += (weights * losses).sum() / weights.sum()
    torch.testing.assert_close(heads_loss(network, inputs, labels, 0.1, boosting)[0], expected)


def test_it_starts_from_the_trunk_of_its_plain_control(stripes):
    still = {"width": 4, "epochs": 1, "learning_rate": 0, "device": "cpu", "random_state": 3}
    plain, with_heads = (kind.fit(*stripes).weights_[0] for kind in (CNN("resnet18", **still), ResNetBoosting(**still)))
    assert all(np.array_equal(array, with_heads[name]) for name, array in plain.items())


@pytest.mark.parametrize("parameters", [{}, {"heads": "pooled", "boosting": True}, {"combine": "learned"}])
def test_learns_stripes_and_reports_each_head(stripes, parameters):
    images, labels = stripes
    model = boosted(epochs=15, **parameters).fit(images[:45], labels[:45], monitor=monitor(images[45:], labels[45:]))
    heads, exits = model.tables_["heads"], model.tables_["early_exit"]
    assert model.score(images[45:], labels[45:]) == exits["test_accuracy"][-1] > 0.9
    assert exits["test_accuracy"][0] == heads["test_accuracy"][0]
    assert exits["operations"] == sorted(exits["operations"])
    assert exits["operations"][0] < exits["operations"][-1] == model.size_.operations
    assert sum(heads["weight"]) == pytest.approx(1, abs=1e-5)
    assert (len(set(heads["weight"])) > 1) == ("combine" in parameters)


def test_early_exit_skips_work_and_equals_computing_everything(stripes):
    network, inputs = staged().train(), as_inputs(torch.tensor(stripes[0]))
    with torch.no_grad():
        for _ in range(20):  # settles the batch norms, so that the heads' confidence varies
            network(inputs)
        network.eval().head_weights *= 20
        network.exit_confidence = 0.55
        expected, exits = network.joined(network.head_logits(inputs), 0.55)
        with OperationCounter() as counter:
            found = network.exit_early(inputs)
    assert len(exits.unique()) > 2
    torch.testing.assert_close(found, expected)
    assert counter.total == sum(network.exit_operations[stage] for stage in exits)


def test_early_exit_lowers_the_size_and_survives_export(stripes):
    model = boosted(exit_confidence=0.6, flip_average=True, size=12)
    full = model.planned_size((16, 16, 3), 60, 3)
    assert model.fit(*stripes).size_.operations < full.operations
    found = model.torch_module()(torch.tensor(stripes[0])).detach()
    assert np.median(np.abs(found.numpy() - model.predict_proba(stripes[0]))) < 0.01


def test_learned_weights_favour_the_head_that_is_right():
    labels = np.arange(300) % 3
    logits = torch.tensor(np.random.default_rng(0).normal(0, 3, (300, 5, 3)))
    logits[range(300), 2, labels] += 8
    weights = learned_weights(logits, labels)
    assert weights[2] > 0.6 * weights.sum()


def test_weights_are_learned_on_whole_groups_that_the_network_never_saw(stripes, monkeypatch):
    rows, train, head_logits = {}, training.train, ResNetBoosting._head_logits

    def noting(name, function, position):
        return lambda *args, **options: (rows.update({name: args[position].index}), function(*args, **options))[1]

    monkeypatch.setattr(training, "train", noting("trained", train, 1))
    monkeypatch.setattr(resnet_boosting.ResNetBoosting, "_head_logits", noting("weighed", head_logits, 2))
    groups = np.arange(60) % 30
    boosted(combine="learned", epochs=1).fit(*stripes, groups=groups)
    assert len(rows["weighed"]) == 12
    assert not set(groups[rows["trained"]]) & set(groups[rows["weighed"]])


@pytest.mark.parametrize("parameters", [{"depth": 20}, {"heads": "flatt"}, {"combine": "mean"}, {"exit_confidence": 2}])
def test_bad_parameters_are_named(parameters):
    with pytest.raises(InputError, match=next(iter(parameters))):
        ResNetBoosting(**parameters).check_parameters()


@pytest.mark.cuda
def test_a_model_fitted_on_cuda_predicts_the_same_on_the_cpu(stripes):
    model = boosted(epochs=20, boosting=True, combine="learned", exit_confidence=0.9, device="cuda")
    on_gpu = model.fit(*stripes, monitor=monitor(*stripes)).predict_proba(stripes[0])
    assert model.score(*stripes) > 0.9
    np.testing.assert_allclose(model.set_params(device="cpu").predict_proba(stripes[0]), on_gpu, atol=1e-4)
