from copy import deepcopy

import numpy as np
import pytest
import torch
from torch import nn

import evolab
from evolab.errors import InputError
from evolab.nets.architectures.airbench import Whitening
from evolab.nets.batches import Batches
from evolab.nets.inference import as_inputs
from evolab.nets.optimizers import QUINTIC, Muon, orthogonalised
from evolab.nets.recipes import RECIPES
from evolab.nets.state import seeded

RECIPE = RECIPES["airbench"]


def airbench(**parameters):
    settings = {"architecture": "airbench", "recipe": "airbench", "width": 8, "device": "cpu", "random_state": 0}
    return evolab.learner("cnn", **settings | parameters)


def test_it_learns_from_few_images(stripes):
    images, labels = stripes
    assert airbench().fit(images[:45], labels[:45]).score(images[45:], labels[45:]) > 0.9


@pytest.mark.parametrize("tint", [(1, 1, 1), (0, 1, 0)], ids=["grey", "green"])
def test_it_learns_from_colour_images_whose_channels_repeat(tint):
    data = evolab.load("fashion_sample", per_class=30)
    images, labels = np.array(data.images) * np.array(tint, np.uint8), data.labels
    assert airbench(epochs=3).fit(images[::2], labels[::2]).score(images[1::2], labels[1::2]) > 0.35


def test_images_of_one_colour_give_numbers(stripes):
    blank = np.zeros_like(stripes[0])
    assert np.isfinite(airbench(epochs=2).fit(blank, stripes[1]).predict_proba(stripes[0])).all()


@pytest.mark.parametrize("kind", ["cnn", "resnet_boosting"])
def test_its_recipe_is_refused_for_other_networks(kind):
    with pytest.raises(InputError, match="architecture = 'airbench'"):
        evolab.learner(kind, recipe="airbench").check_parameters()


def test_whitened_patches_are_uncorrelated_and_keep_their_faint_parts_in_bfloat16(stripes):
    inputs, layer = as_inputs(torch.tensor(stripes[0])) * 4 - 2, Whitening(3, padding=0)
    layer.fit(inputs)
    nn.init.zeros_(layer.bias)
    outputs = layer(inputs).detach()
    components, opposites = outputs.transpose(0, 1).flatten(1).chunk(2)
    torch.testing.assert_close(components @ components.T / components.shape[1], torch.eye(12), atol=0.01, rtol=0)
    torch.testing.assert_close(opposites, -components)
    with torch.autocast("cpu", torch.bfloat16):
        assert layer(inputs).equal(outputs.bfloat16())


def test_a_fit_whitens_by_its_training_images(stripes):
    layer = Whitening(3, padding=0)
    layer.fit(as_inputs(torch.tensor(stripes[0])) * 4 - 2)
    np.testing.assert_array_equal(airbench(epochs=1).fit(*stripes).weights_[0]["network.0.weight"], layer.weight)


@pytest.mark.parametrize("shape", [(4, 9), (9, 4)])
def test_orthogonalising_changes_only_the_singular_values(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    left, values, right = torch.linalg.svd(matrix / matrix.norm(), full_matrices=False)
    for _ in range(3):
        values = sum(factor * values**power for factor, power in zip(QUINTIC, (1, 3, 5), strict=True))
    torch.testing.assert_close(orthogonalised(matrix), left * values @ right)
    assert 0.6 < values.min() <= values.max() < 1.3


def test_muon_takes_the_steps_of_the_published_settings():
    with seeded(0):
        fast = nn.Sequential(nn.Conv2d(2, 8, 2), nn.Flatten(), nn.Linear(8, 3, bias=False)).double()
        inputs, labels = torch.randn(5, 2, 2, 2).double(), torch.arange(5) % 3
    plain, recipe = deepcopy(fast), RECIPE.for_data(5)
    muon, filters, bias, head = Muon(list(fast.parameters()), recipe), *plain.parameters()
    head.data *= 8  # the source keeps the head at unit scale, and divides the logits by its inputs
    groups = [{"params": [p], "lr": rate, "weight_decay": 2e-6 * 5 / rate} for p, rate in ((bias, 0.053), (head, 0.67))]
    descent, velocity = torch.optim.SGD(groups, momentum=0.85, nesterov=True), 0
    for _ in range(3):
        fast.zero_grad(), plain.zero_grad()
        nn.functional.cross_entropy(fast(inputs), labels).backward()
        nn.functional.cross_entropy(plain(inputs) / 8, labels, reduction="sum").backward()
        descent.step()
        with torch.no_grad():
            muon.step(list(fast.parameters()), torch.tensor(recipe.learning_rate))
            velocity = 0.6 * velocity + filters.grad
            direction = orthogonalised((filters.grad + 0.6 * velocity).flatten(1)).view_as(filters)
            filters.copy_(filters * 8**0.5 / filters.norm() - 0.24 * direction)
    torch.testing.assert_close(list(fast.parameters()), [filters, bias, head / 8], atol=5e-3, rtol=0)


def test_each_image_is_mirrored_every_other_epoch(stripes):
    feed, mirrored = Batches(stripes[0], np.arange(60), RECIPE.for_data(60), "cpu"), []
    for epoch in range(2):
        batches = feed.epoch(epoch, np.random.default_rng(epoch))
        mirrored.append({int(row) for _, rows, draws, _ in batches for row in rows[draws[:, 0] < 0.5]})
    assert len(mirrored[0]) == 30
    assert mirrored[1] == set(range(60)) - mirrored[0]


@pytest.mark.parametrize(("rows", "batch"), [(10, 10), (1000, 40), (50_000, 2000), (600_000, 2000)])
def test_its_batch_shrinks_with_the_data(rows, batch):
    assert RECIPE.for_data(rows).batch_size == batch


@pytest.mark.cuda
def test_cuda_trains_it_to_the_cpu_result(stripes):
    cpu, cuda = (airbench(epochs=1, mixed_precision=False, device=name).fit(*stripes) for name in ("cpu", "cuda"))
    np.testing.assert_allclose(cuda.predict_proba(stripes[0]), cpu.predict_proba(stripes[0]), atol=0.02)
