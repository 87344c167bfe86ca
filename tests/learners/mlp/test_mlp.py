import math

import numpy as np
import pytest
import torch
from sklearn.datasets import load_wine
from sklearn.metrics import log_loss
from torch.nn.functional import cross_entropy

from evolab.errors import InputError
from evolab.evolve.settings import CHOICES
from evolab.learners.features import Features
from evolab.learners.mlp import feature_rows
from evolab.learners.mlp.es_mlp import EvolvedMLP
from evolab.learners.mlp.mlp import MLP
from evolab.learners.torch_modules import features_module
from evolab.nets.checkpoint import Checkpoint
from evolab.nets.monitor import Monitor

FIXED = {"random_state": 0, "device": "cpu"}
SEARCH = {"generations": 12, "mu": 20, "offspring": 16}


def watching(images, labels, checkpoint=None):
    def score(probabilities):
        chosen = probabilities[np.arange(len(labels)), labels]
        return {"test_accuracy": (probabilities.argmax(1) == labels).mean(), "test_loss": -np.log(chosen).mean()}

    return Monitor(images, score, checkpoint)


def same_weights(a, b):
    return all(np.array_equal(a.weights_[name], b.weights_[name]) for name in a.weights_)


@pytest.mark.parametrize("features", ["pixels", "pooled"], ids=["on the Gram matrix", "on the weights"])
@pytest.mark.parametrize(("activation", "hidden"), [("sigmoid", [9]), ("tanh", [9, 5]), ("relu", [9, 6, 5])])
def test_the_descent_is_autograds(stripes, features, activation, hidden):
    images, labels = stripes
    settings = {"features": features, "activation": activation, "hidden": hidden, "init": "glorot", **FIXED}
    start = MLP(steps=0, **settings).fit(images, labels)
    tensors = {name: torch.tensor(array, requires_grad=True) for name, array in start.weights_.items()}
    losses = []
    for _ in range(20):
        signal = torch.from_numpy(start.features_.transform(images))
        for layer in range(len(hidden) + 1):
            signal = getattr(torch, activation)(signal) if layer else signal
            signal = signal @ tensors[f"weight{layer}"].T + tensors[f"bias{layer}"].T
        loss = cross_entropy(signal, torch.from_numpy(labels))
        losses.append(loss.item())
        for tensor, gradient in zip(tensors.values(), torch.autograd.grad(loss, list(tensors.values())), strict=True):
            tensor.data -= 0.03 * gradient

    model = MLP(steps=20, learning_rate=0.03, **settings).fit(images, labels)
    for name, tensor in tensors.items():
        np.testing.assert_allclose(model.weights_[name], tensor.detach(), atol=1e-5)
    np.testing.assert_allclose(model.tables_["training"]["train_loss"][:-1], losses, rtol=1e-4)
    assert model.start_loss_ == pytest.approx(losses[0])


def test_the_default_network_is_the_papers():
    images = np.random.default_rng(0).integers(0, 256, (20, 121, 121, 3), dtype=np.uint8)
    model = MLP(steps=0, **FIXED).fit(images, np.arange(20) % 10)
    assert [model.weights_[name].shape for name in ("weight0", "weight1")] == [(126, 1600), (10, 126)]
    assert model.weights_["weight0"].std() == pytest.approx(1, abs=0.01)
    np.testing.assert_allclose(model.weights_["bias0"], 0.1)
    assert model.size_.parameters == 1601 * 126 + 127 * 10


@pytest.mark.parametrize("settings", [{}, {"features": "pixels", "hidden": [5, 4], "batch_size": 7}], ids=str)
def test_the_size_is_known_beforehand(settings, stripes):
    model = MLP(steps=3, **settings, **FIXED)
    planned = model.planned_size((16, 16, 3), 60, 3)
    assert planned == model.fit(*stripes).size_
    assert planned.parameters == sum(array.size for array in model.weights_.values())


def test_variants_share_their_hidden_weights(stripes):
    models = [
        MLP(steps=0, **FIXED),
        MLP(steps=0, init="zero", **FIXED),
        EvolvedMLP(steps=0, **SEARCH, **FIXED),
        EvolvedMLP(steps=0, strategy="random", **SEARCH, **FIXED),
    ]
    first, *others = (model.fit(*stripes).weights_ for model in models)
    for other in others:
        np.testing.assert_array_equal(other["weight0"], first["weight0"])
        assert not np.array_equal(other["weight1"], first["weight1"])
    assert models[1].start_loss_ == pytest.approx(math.log(3))


@pytest.mark.parametrize(
    "variant",
    [
        *({"strategy": name} for name in CHOICES["strategy"]),
        {"preset": "paper"},
        {"init": "glorot"},
        {"init": "zero", "strategy": "random"},
        {"evolve": "all", "init": "glorot", "hidden": [6, 5], "activation": "relu"},
    ],
    ids=str,
)
def test_the_descent_starts_from_the_best_weights_found(stripes, variant):
    model = EvolvedMLP(steps=1, **SEARCH, **FIXED, **variant).fit(*stripes)
    search = model.tables_["search"]
    assert model.start_loss_ == pytest.approx(search["best_loss"][-1], abs=1e-4)
    assert search["best_loss"][-1] < search["best_loss"][0]
    assert search["evaluations"][-1] == 20 + 12 * 16


def test_the_default_search_beats_its_controls_and_the_papers_setting_stalls():
    images = np.random.default_rng(0).integers(0, 256, (80, 40, 40, 1), dtype=np.uint8)
    losses = [
        EvolvedMLP(features="pixels", steps=0, **FIXED, **variant).fit(images, np.arange(80) % 10).start_loss_
        for variant in ({}, {"strategy": "random"}, {"preset": "paper"})
    ]
    assert losses[0] < math.log(10) < min(losses[1:])


def test_given_settings_override_the_preset(stripes):
    default = EvolvedMLP(steps=0, **SEARCH, **FIXED)
    paper = EvolvedMLP(steps=0, preset="paper", **SEARCH, **FIXED).fit(*stripes)
    assert not same_weights(paper, default.fit(*stripes))
    before = dict(paper.weights_)
    assert not np.array_equal(paper.set_params(step_size=0.01).fit(*stripes).weights_["weight1"], before["weight1"])


def test_patience_shortens_the_search_and_its_table_still_lines_up_over_seeds(stripes):
    settings = {"steps": 0, "strategy": "random", "mu": 20, "offspring": 10, "generations": 200, "device": "cpu"}
    whole = EvolvedMLP(**settings, random_state=0).fit(*stripes)
    for seed in range(3):
        model = EvolvedMLP(**settings, patience=3, random_state=seed).fit(*stripes)
        assert model.size_.training_operations < whole.size_.training_operations / 4
        assert model.tables_["search"]["evaluations"] == whole.tables_["search"]["evaluations"]
        assert model.tables_["search"]["best_loss"][-1] == pytest.approx(model.start_loss_, rel=1e-4)


def test_a_distribution_starts_with_a_short_step_and_not_with_the_first_sample_s_spread(stripes):
    usual, short = (EvolvedMLP(steps=0, strategy="snes", generations=3, step_size=s, **FIXED) for s in (None, 0.1))
    assert usual.fit(*stripes).tables_["search"] == short.fit(*stripes).tables_["search"]


def test_a_search_on_mini_batches_ends_at_its_real_loss_and_not_at_its_luckiest(stripes):
    model = EvolvedMLP(steps=0, strategy="random", generations=3, search_batch=4, **FIXED).fit(*stripes)
    *lucky, last = model.tables_["search"]["best_loss"]
    assert max(lucky) < last == pytest.approx(log_loss(stripes[1], model.predict_proba(stripes[0])), rel=1e-4)


@pytest.mark.parametrize("strategy", ["plus", "random", "cmaes", "pgpe"])
def test_strategies_with_different_populations_get_the_same_budget(stripes, strategy):
    def last(**budget):
        model = EvolvedMLP(steps=0, hidden=2, strategy=strategy, **budget, **FIXED)
        return model.fit(*stripes).tables_["search"]["evaluations"][-1]

    assert 40_300 < last(patience=2) <= 40_500
    assert 800 < last(evaluations=1000) <= 1000
    assert last(evaluations=1000, generations=1) <= 700


@pytest.mark.parametrize("learner", [MLP, EvolvedMLP])
def test_defaults_learn_a_table_of_any_scale(learner):
    table, labels = load_wine(return_X_y=True)
    table = np.column_stack([table * 1e4 + 1e5, np.full(len(table), 0.1)])
    assert learner(**FIXED).fit(table[::2], labels[::2]).score(table[1::2], labels[1::2]) > 0.9


def test_defaults_learn_wide_features_with_many_classes():
    rng = np.random.default_rng(0)
    labels = np.arange(400) % 40
    table = rng.normal(size=(40, 200))[labels] + 1.5 * rng.normal(size=(400, 200))
    assert MLP(**FIXED).fit(table[:320], labels[:320]).score(table[320:], labels[320:]) > 0.95


@pytest.mark.parametrize("variant", [{"features": "pixels"}, {}, {"batch_size": 16}], ids=str)
def test_a_monitor_sees_the_model_and_does_not_change_it(stripes, variant):
    images, labels = stripes
    monitor = watching(images[45:], labels[45:])
    watched = MLP(steps=200, **FIXED, **variant).fit(images[:45], labels[:45], monitor=monitor)
    assert same_weights(watched, MLP(steps=200, **FIXED, **variant).fit(images[:45], labels[:45]))
    curve = watched.tables_["training"]
    assert curve["step"] == list(range(0, 201, 5))
    for name, value in monitor.score(watched.predict_proba(images[45:])).items():
        assert curve[name][-1] == pytest.approx(value, rel=1e-3)


def test_data_too_large_to_hold_gives_the_same_model(stripes, monkeypatch):
    def fit():
        model = EvolvedMLP(steps=30, batch_size=16, search_batch=16, **SEARCH, **FIXED)
        return model.fit(*stripes, monitor=watching(*stripes))

    held = fit()
    monkeypatch.setattr(feature_rows, "RESIDENT_BYTES", 0)
    monkeypatch.setattr(feature_rows, "CHUNK_BYTES", 2000)
    streamed = fit()
    assert same_weights(held, streamed)
    np.testing.assert_allclose(streamed.tables_["training"]["test_loss"], held.tables_["training"]["test_loss"], 1e-5)


def test_large_data_is_learned_from_mini_batches():
    table = np.random.default_rng(0).normal(size=(5000, 6))
    labels = table[:, :3].argmax(1)
    model = EvolvedMLP(steps=100, generations=60, mu=20, offspring=40, **FIXED).fit(table, labels)
    assert model.start_loss_ < 0.6
    assert model.score(table, labels) > 0.9
    assert model.size_.training_operations == 256 * (3 * model.size_.operations * 100 + (20 + 60 * 60) * 16 * 3)


@pytest.mark.parametrize("saves", [5, 12, 20], ids=["in the search", "between", "in the descent"])
@pytest.mark.parametrize("variant", [{"features": "pixels"}, {"batch_size": 16, "search_batch": 16}], ids=str)
def test_an_interrupted_fit_resumes_to_the_same_bytes(stripes, tmp_path, monkeypatch, saves, variant):
    def fit(checkpoint):
        return EvolvedMLP(steps=18, **SEARCH, **FIXED, **variant).fit(*stripes, monitor=watching(*stripes, checkpoint))

    offers, offer = [], Checkpoint.offer

    def interrupted(self, part, state):
        offer(self, part, state)
        offers.append(part)
        if len(offers) == saves:
            raise KeyboardInterrupt

    undisturbed = fit(None)
    monkeypatch.setattr("evolab.nets.checkpoint.SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(Checkpoint, "offer", interrupted)
    with pytest.raises(KeyboardInterrupt):
        fit(tmp_path / "checkpoint")
    resumed = fit(tmp_path / "checkpoint")
    assert len(offers) == 12 + 18
    assert same_weights(resumed, undisturbed)
    assert resumed.tables_ == undisturbed.tables_


def test_a_cut_checkpoint_is_ignored(stripes, tmp_path):
    (tmp_path / "checkpoint").write_bytes(b"\x40\0\0\0\0\0\0\0{")
    model = MLP(steps=5, **FIXED).fit(*stripes, monitor=watching(*stripes, tmp_path / "checkpoint"))
    assert same_weights(model, MLP(steps=5, **FIXED).fit(*stripes))


def test_a_diverged_fit_predicts_nan(stripes):
    model = MLP(activation="relu", learning_rate=1e30, steps=20, **FIXED).fit(*stripes, monitor=watching(*stripes))
    assert np.isnan(model.predict_proba(stripes[0])).all()


def test_a_search_too_large_for_memory_is_refused(stripes):
    with pytest.raises(InputError, match="Lower mu"):
        EvolvedMLP(mu=10**12, **FIXED).fit(*stripes)


@pytest.mark.parametrize(
    "bad",
    [
        {"hidden": []},
        {"hidden": [4, 0]},
        {"pooling": "median"},
        {"activation": "gelu"},
        {"steps": 1.5},
        {"features": 3},
        {"strategy": "ga"},
        {"preset": "papr"},
        {"evolve": "hidden"},
        {"step_size": "big"},
        {"random_state": -1},
    ],
    ids=str,
)
def test_a_bad_parameter_is_named(bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        EvolvedMLP(**bad).check_parameters()


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(
    "settings",
    [
        {"kind": "pixels"},
        {"kind": "pixels", "size": 9},
        {"kind": "pooled"},
        {"kind": "pooled", "pooling": "min", "padding": 2, "kernel": 4, "stride": 2},
        {"kind": "pooled", "pooling": "mean", "padding": 1, "size": 11},
    ],
    ids=str,
)
def test_the_features_module_is_the_twin_of_features(stripes, channels, settings):
    images = stripes[0][:, :, :13, :channels].copy()
    features = Features(**settings).fit(images)
    twin = features_module(features, images.shape[1:])(torch.from_numpy(images))
    # Pillow rounds to whole grey levels after resizing each axis.
    np.testing.assert_allclose(twin, features.transform(images), atol=1.1 / 255 if "size" in settings else 1e-6)


def test_the_torch_module_predicts_as_the_learner_does(stripes):
    for samples, labels in (stripes, load_wine(return_X_y=True)):
        model = MLP(steps=50, hidden=[8, 8], **FIXED).fit(samples, labels)
        probabilities = model.torch_module()(
            torch.tensor(samples, dtype=torch.uint8 if samples.ndim > 2 else torch.float)
        )
        np.testing.assert_allclose(probabilities, model.predict_proba(samples), atol=1e-5)


@pytest.mark.cuda
@pytest.mark.parametrize("variant", [{}, {"features": "pixels"}, {"evolve": "all"}, {"search_batch": 16}], ids=str)
def test_cuda_fits_as_the_cpu_does(stripes, variant):
    cpu, cuda = (
        EvolvedMLP(steps=20, device=device, random_state=0, **SEARCH, **variant).fit(
            *stripes, monitor=watching(*stripes)
        )
        for device in ("cpu", "cuda")
    )
    np.testing.assert_allclose(cuda.tables_["search"]["best_loss"], cpu.tables_["search"]["best_loss"], atol=1e-3)
    np.testing.assert_allclose(cuda.predict_proba(stripes[0]), cpu.predict_proba(stripes[0]), atol=1e-2)
