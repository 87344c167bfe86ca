import warnings

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from torch.utils._python_dispatch import TorchDispatchMode

import evolab
from evolab.evolve import Strategy
from evolab.evolve.settings import CHOICES
from evolab.learners.neuroevolution.evolved_network import EvolvedNetwork
from evolab.nets.architectures.by_name import ARCHITECTURES
from evolab.nets.checkpoint import Checkpoint
from evolab.nets.monitor import Monitor
from evolab.study.definition.specs import Spec, check_spec, matched

pytestmark = pytest.mark.filterwarnings("ignore:Evolution has learned nothing")  # many fits here are very short

ODD = "tests.learners.neuroevolution.odd_networks"
WHOLE = {"strategy": "plus", "mu": 6, "offspring": 6}


def evolved(architecture="mlp", **settings):
    small = {"hidden": 8, "size": 4} if architecture == "mlp" else {}
    return EvolvedNetwork(architecture, **{"generations": 40, "device": "cpu", "random_state": 0} | small | settings)


def weights(model):
    found = model.model_.weights_
    return found[0] if isinstance(found, list) else found


def watching(images, labels, checkpoint=None):
    def score(probabilities):
        return {"test_accuracy": (probabilities.argmax(1) == labels).mean(), "test_loss": 0.0}

    return Monitor(images, score, checkpoint)


@pytest.fixture(scope="module")
def clothes():
    data = evolab.load("fashion_sample", per_class=30)
    return np.array(data.images), np.array(data.labels)


@pytest.mark.parametrize("objective", ["log_loss", "accuracy", "balanced_accuracy"])
def test_every_objective_learns(objective, clothes):
    model = evolved(objective=objective, hidden=32, size=14, generations=150).fit(*clothes)
    first, *_, last = model.tables_["training"]["train_accuracy"]
    assert first < 0.25 and last > 0.75
    assert last == pytest.approx(model.score(*clothes))


@pytest.mark.parametrize("objective", ["log_loss", "accuracy", "balanced_accuracy"])
@pytest.mark.parametrize("network", [{"architecture": "small", "width": 8}, {"hidden": [32] * 3, "size": 8}], ids=str)
def test_deep_networks_learn_with_the_default_noise_and_rate(network, objective):
    images, labels = load_digits(n_class=5, return_X_y=True)
    images = images.reshape(-1, 8, 8) / 16
    with warnings.catch_warnings(action="error", category=ConvergenceWarning):
        model = evolved(objective=objective, generations=50, **network).fit(images[:300], labels[:300])
    assert model.score(images[300:], labels[300:]) > 0.65
    assert model.tables_["search"]["best_loss"][-1] < 1


@pytest.mark.parametrize("objective", ["log_loss", "accuracy", "balanced_accuracy"])
def test_a_fit_that_learns_nothing_says_so(objective, stripes):
    with pytest.warns(ConvergenceWarning, match="learned nothing"):
        evolved(objective=objective, generations=2, options={"learning_rate": 0}).fit(*stripes)
    with pytest.warns(ConvergenceWarning, match="learned nothing"):  # it can only learn which class is commonest
        evolved(objective=objective).fit(np.zeros((40, 2)), np.arange(40) % 4 == 0)


def test_balanced_accuracy_finds_the_rare_class_and_is_not_corrected_twice():
    labels = (np.arange(2000) % 20 == 0).astype(int)
    table = np.random.default_rng(0).normal(labels, 1)[:, None]
    plain = evolved(objective="accuracy", generations=150).fit(table, labels)
    balanced = evolved(objective="balanced_accuracy", generations=150).fit(table, labels, metric="balanced_accuracy")
    assert plain.predict([[1.0]]) == 0
    assert balanced.predict([[-0.5], [1.0]]).tolist() == [0, 1]
    assert balanced.priors_ is None
    assert evolved(generations=150).fit(table, labels, metric="balanced_accuracy").predict([[1.0]]) == 1


class NoBackwardPass(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        assert "backward" not in function.__name__
        return function(*args, **(kwargs or {}))


@pytest.mark.parametrize("unit_noise", [True, False])
def test_it_learns_where_every_gradient_is_zero(unit_noise, stripes):
    def refuse(tensor):
        raise AssertionError("autograd has saved a tensor")

    with torch.autograd.graph.saved_tensors_hooks(refuse, refuse):
        model = evolved(f"{ODD}:Steps", unit_noise=unit_noise, generations=120, offspring=32, step_size=1.0).fit(
            *stripes
        )
    assert model.tables_["training"]["train_accuracy"][0] < 0.7
    assert model.score(*stripes) > 0.95
    np.testing.assert_array_equal(weights(model)["network.network.last.weight"], 2 * np.eye(3, 8))  # it is frozen


def test_no_backward_operation_runs(stripes):
    with NoBackwardPass():
        first, *_, last = evolved(f"{ODD}:Convolutions", generations=3).fit(*stripes).tables_["search"]["best_loss"]
    assert last < first


@pytest.mark.parametrize(
    "architecture", [*sorted(ARCHITECTURES.keys() - {"resnet101", "resnet152"}), "timm:test_efficientnet"]
)
def test_every_parameter_of_every_architecture_is_evolved(architecture, stripes):
    width = 2 if architecture in ARCHITECTURES and ARCHITECTURES[architecture].width else None
    settings = {"width": width, "offspring": 2, "batch_size": 4, "options": {"weight_decay": 0}}
    first, last = (evolved(architecture, generations=count, **settings).fit(*stripes) for count in (0, 1))
    names = {name for name, _ in last.model_._fitted_networks("cpu")[0].named_parameters()}
    assert {name for name, array in weights(first).items() if (array != weights(last)[name]).any()} == names


def test_a_batch_norm_is_set_from_the_training_images(stripes):
    network = evolved(f"{ODD}:Convolutions", generations=0).fit(*stripes).model_._fitted_networks("cpu")[0]
    with torch.no_grad():
        normed = torch.nn.Sequential(*list(network.network.network)[:2])(
            network.scale(torch.tensor(stripes[0]).permute(0, 3, 1, 2) / 255)
        )
    np.testing.assert_allclose(normed.mean((0, 2, 3)), 0, atol=1e-3)
    np.testing.assert_allclose(normed.std((0, 2, 3)), 1, atol=1e-2)


@pytest.mark.parametrize("name", ["ThroughNumpy", "Branches", "AlwaysDrops", "MixesImages"])
def test_a_module_that_cannot_take_unit_noise_is_sent_to_whole_candidates(name, stripes):
    with pytest.raises(evolab.InputError, match="Set unit_noise = false"):
        evolved(f"{ODD}:{name}").fit(*stripes)
    assert evolved(f"{ODD}:{name}", unit_noise=False, offspring=16).fit(*stripes).score(*stripes) > 0.9


@pytest.mark.parametrize(("name", "message"), [("Spare", r"does not use \S+spare.weight"), ("Frozen", "no parameter")])
def test_weights_that_cannot_be_evolved_are_refused(name, message, stripes):
    with pytest.raises(evolab.InputError, match=message):
        evolved(f"{ODD}:{name}").fit(*stripes)


class Climber(Strategy):
    def __init__(self, opening, step=0.0):
        self.opening, self.step, self.centre = opening, step, opening.start

    def ask(self):
        noise = self.opening.random.normal(self.opening.evaluations, self.centre.shape[2])
        self.asked = self.centre + self.step * noise
        return self.asked

    def tell(self, losses):
        self.centre = self.asked[:, losses[0].argmin(), None]


@pytest.mark.parametrize("batch_size", [None, 20])
@pytest.mark.parametrize("strategy", [*CHOICES["strategy"], Climber, f"{__name__}:Climber"])
def test_every_strategy_lowers_the_loss_within_its_evaluations(strategy, batch_size, stripes):
    settings = {"strategy": strategy, "unit_noise": False, "mu": 4, "offspring": 12, "batch_size": batch_size}
    options = {"step": 0.2} if "Climber" in str(strategy) else None
    model = evolved(generations=None, evaluations=400, options=options, **settings).fit(*stripes)
    search = model.tables_["search"]
    assert search["evaluations"][0] == 4 and 384 < search["evaluations"][-1] <= 400
    assert search["best_loss"][-1] < search["best_loss"][0]
    assert search["best_loss"][-1] == pytest.approx(log_loss(stripes[1], model.predict_proba(stripes[0])), abs=1e-5)


def test_a_population_too_large_for_memory_is_refused_at_once(stripes):
    with pytest.raises(evolab.InputError, match=r"needs about \S+ GB.*unit noise"):
        evolved(hidden=10_000, size=16, strategy="plus", mu=10**6).fit(*stripes)


@pytest.mark.parametrize(
    "settings", [{}, WHOLE, WHOLE | {"batch_size": 16}, {"architecture": "small", "width": 2}], ids=str
)
def test_an_interrupted_fit_resumes_to_the_same_bytes(settings, stripes, tmp_path, monkeypatch):
    def fit(checkpoint):
        return evolved(generations=6, **settings).fit(*stripes, monitor=watching(*stripes, checkpoint))

    offers, offer = [], Checkpoint.offer

    def interrupted(self, part, state):
        offer(self, part, state)
        offers.append(part)
        if len(offers) == 4:
            raise KeyboardInterrupt

    undisturbed, unwatched = fit(None), evolved(generations=6, **settings).fit(*stripes)
    monkeypatch.setattr("evolab.nets.checkpoint.SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(Checkpoint, "offer", interrupted)
    with pytest.raises(KeyboardInterrupt):
        fit(tmp_path / "checkpoint")
    resumed = fit(tmp_path / "checkpoint")
    assert len(offers) == 4 + 3
    np.testing.assert_equal(weights(resumed), weights(undisturbed))
    np.testing.assert_equal(weights(resumed), weights(unwatched))
    assert (resumed.tables_, resumed.size_) == (undisturbed.tables_, undisturbed.size_)
    assert resumed.tables_["training"]["test_accuracy"][-1] == resumed.score(*stripes)


@pytest.mark.parametrize("settings", [{}, WHOLE | {"mu": 100}, {"architecture": "small", "width": 2}], ids=str)
def test_the_size_is_known_beforehand_and_can_be_matched(settings, stripes):
    size = evolved(generations=7, **settings).fit(*stripes).size_
    assert evolved(generations=7, **settings).planned_size((16, 16, 3), 60, 3) == size
    assert evolved(**settings).matching(size, "compute", (16, 16, 3), 60, 3) == {"generations": 7}


def test_an_mlp_can_be_matched_but_one_with_a_search_cannot(stripes):
    def control(kind):
        return Spec("neuroevolution", match=("compute", Spec(kind)))

    check_spec(control("mlp"))
    generations = matched(control("mlp"), {}, (16, 16, 3), stripes[1])["generations"]
    size = EvolvedNetwork(generations=generations).planned_size((16, 16, 3), 60, 3)
    target = evolab.learner("mlp").fit(*stripes).size_
    assert size.training_operations == pytest.approx(target.training_operations, rel=0.5 / generations)
    with pytest.raises(evolab.InputError, match="es_mlp cannot be matched"):
        check_spec(control("es_mlp"))


def test_the_default_budget_follows_the_data_up_to_a_limit():
    def work(rows, architecture="mlp"):
        return EvolvedNetwork(architecture).planned_size((28, 28, 1), rows, 10).training_operations

    assert work(500) < work(60_000) / 20
    assert work(10**7) == pytest.approx(1e12, rel=0.01)
    assert work(60_000, "lenet5_simple") == pytest.approx(1e12, rel=0.01)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"architecture": "mpl"}, "Did you mean 'mlp'"),
        ({"architecture": torch.nn.Linear}, "as an import path"),
        ({"objective": "acuracy"}, "Did you mean 'accuracy'"),
        ({"offspring": 7}, "even number"),
        ({"mu": 7}, "Leave mu out"),
        ({"width": 7}, "Leave width out"),
        ({"hidden": None}, "hidden must be a whole number"),
        ({"architecture": "small", "hidden": 7}, "Leave hidden out"),
        ({"options": {"learning_rat": 1}}, "Did you mean 'learning_rate'"),
        ({"options": {"learning_rate": -1}}, "learning_rate must be a number"),
        ({"strategy": "plus", "evaluations": 10}, "evaluations must be a whole number of at least 700"),
    ],
)
def test_bad_settings_are_refused(settings, message, stripes):
    with pytest.raises(evolab.InputError, match=message):
        EvolvedNetwork(**settings).fit(*stripes)


def test_only_the_mlp_takes_a_table():
    with pytest.raises(evolab.InputError, match="needs images"):
        evolved("small").fit(np.eye(4), [0, 1, 0, 1])


@pytest.mark.cuda
@pytest.mark.parametrize("settings", [{}, WHOLE, {"architecture": "small", "width": 4}], ids=str)
def test_cuda_fits_as_the_cpu_does_and_repeats_itself(settings, stripes):
    cpu, cuda, again = (
        evolved(generations=5, device=device, **settings).fit(*stripes, monitor=watching(*stripes))
        for device in ("cpu", "cuda", "cuda")
    )
    np.testing.assert_allclose(cuda.predict_proba(stripes[0]), cpu.predict_proba(stripes[0]), atol=2e-2)
    np.testing.assert_equal(weights(cuda), weights(again))
