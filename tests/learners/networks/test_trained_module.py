import numpy as np
import pytest
import torch
from torch import nn

import evolab
from evolab.errors import InputError
from evolab.models.export import export_onnx

NAMES = np.array(["top", "middle", "bottom"])


class Stripes(nn.Module):
    """Finds the bright stripe, if a bright pixel is above `level` and a dark one below."""

    def __init__(self, level=0.49, softmax=False):
        super().__init__()
        self.norm, self.linear, self.softmax = nn.BatchNorm2d(3), nn.Linear(16, 3, bias=False), softmax
        self.levels = [torch.tensor(level)]
        self.linear.weight.data = torch.tensor([[3.0 * (0 < row - 5 * k < 5) for row in range(16)] for k in range(3)])

    def forward(self, inputs):
        logits = self.linear((self.norm(inputs) - self.levels[0]).mul(20).sigmoid().mean((1, 3)))
        return logits.softmax(1) if self.softmax else logits


def vote(*members, kind="voting"):
    return evolab.learner(kind, members=list(members), prefit=True)


def by_hand(images):
    with torch.no_grad():
        return Stripes().eval()(torch.from_numpy(images / 255).float().permute(0, 3, 1, 2)).softmax(1).numpy()


@pytest.mark.parametrize("softmax", [False, True])
def test_a_module_votes_beside_a_learner_and_stays_as_it_was(softmax, stripes):
    module, cnn = Stripes(softmax=softmax), evolab.learner("cnn", width=2, epochs=1).fit(*stripes)
    model = vote(module, cnn).fit(*stripes)
    expected = (by_hand(stripes[0]) + cnn.predict_proba(stripes[0])) / 2
    np.testing.assert_allclose(model.predict_proba(stripes[0]), expected, atol=1e-5)
    assert model.size_.operations == 48 + cnn.size_.operations
    assert module.training
    assert module.norm.num_batches_tracked == 0


def test_the_size_the_scaling_and_the_classes_are_applied(stripes):
    images, labels = stripes[0].repeat(2, 1).repeat(2, 2), NAMES[stripes[1]]
    model = evolab.TrainedModule(Stripes(125), classes=NAMES, size=16, std=1 / 255).fit(images, labels)
    assert model.score(images, labels) == 1


def test_a_class_that_the_module_lacks_gets_no_probability(stripes):
    labels = np.r_[-1, stripes[1][1:]]
    model = vote(evolab.TrainedModule(Stripes(), classes=[0, 1, 2])).fit(stripes[0], labels)
    np.testing.assert_allclose(model.predict_proba(stripes[0]), np.c_[np.zeros(60), by_hand(stripes[0])], atol=1e-5)


@pytest.mark.parametrize(
    ("member", "labels", "message"),
    [
        (Stripes(), NAMES, r"classes=\['top', 'middle', 'bottom'\]"),
        (Stripes(125), np.arange(3), "mean=0.0, std=0.0039"),
        (Stripes(), np.array([0, 1, 1]), "one output for each of 2 classes"),
        (evolab.TrainedModule(Stripes(), size=8), np.arange(3), "fails on 8×8 images"),
        (evolab.TrainedModule(Stripes(), classes=NAMES), np.arange(3), "classes that these labels lack"),
        (evolab.TrainedModule(Stripes(), std=0), np.arange(3), "std cannot be 0"),
    ],
)
def test_a_wrong_guess_is_refused(member, labels, message, stripes):
    with pytest.raises(InputError, match=message):
        vote(member).fit(stripes[0], labels[stripes[1]])


def test_a_stated_setting_that_fails_gives_a_warning(stripes):
    with pytest.warns(UserWarning, match="which a guess could"):
        vote(evolab.TrainedModule(Stripes(125), mean=0)).fit(*stripes)


def test_an_ensemble_that_would_train_it_says_what_to_do(stripes):
    with pytest.raises(InputError, match="prefit=True"):
        evolab.learner("voting", members=[Stripes()]).fit(*stripes)


def test_the_ensemble_saves_loads_with_trust_and_exports(stripes, tmp_path):
    images, labels = stripes[0], NAMES[stripes[1]]
    model = vote(evolab.TrainedModule(Stripes(0), classes=NAMES, mean=[0.49] * 3)).fit(images, labels)
    evolab.save_model(model, tmp_path / "m.evolab")
    with pytest.raises(InputError, match=rf"add: --trust {__name__}.Stripes$"):
        evolab.load_model(tmp_path / "m.evolab")
    loaded = evolab.load_model(tmp_path / "m.evolab", trust=[f"{__name__}:Stripes"])
    np.testing.assert_array_equal(loaded.predict_proba(images), model.predict_proba(images))
    assert export_onnx(loaded, tmp_path / "m.onnx") < 1e-4


@pytest.mark.cuda
def test_a_module_on_the_gpu_stays_there(stripes):
    module = Stripes().cuda()
    np.testing.assert_allclose(vote(module).fit(*stripes).predict_proba(stripes[0]), by_hand(stripes[0]), atol=1e-4)
    assert module.linear.weight.is_cuda
