import os
import subprocess
import sys

import pytest
import torch
from torch import nn

from evolab.errors import InputError
from evolab.learners.networks.activations import activation_maps
from evolab.nets.architectures.blueprint import Blueprint
from evolab.nets.architectures.by_name import ARCHITECTURES, build_network
from evolab.nets.architectures.layers import convolution
from evolab.nets.architectures.lenet import C3_INPUTS, PartialConvolution, RadialBasis, Subsampling, class_codes
from evolab.nets.counting import count_operations, count_parameters

DIGITS = Blueprint((32, 32), 1, 10, 0)


@pytest.mark.parametrize("name", [name for name in ARCHITECTURES if name not in ("resnet101", "resnet152")])
@pytest.mark.parametrize(
    ("shape", "channels", "article"), [((1, 3), 3, False), ((28, 28), 1, True), ((70, 45), 3, False)]
)
def test_every_parameter_gets_a_gradient_at_any_image_size(name, shape, channels, article):
    network = build_network(name, Blueprint(shape, channels, 7, 3, article))
    logits = network(torch.rand(2, channels, *shape))
    logits.sum().backward()
    assert logits.shape == (2, 7)
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())


@pytest.mark.parametrize(
    ("name", "parameters"),
    {
        "resnet18": 11_689_512,
        "resnet34": 21_797_672,
        "resnet50": 25_557_032,
        "resnet101": 44_549_160,
        "resnet152": 60_192_808,
        "mobilenet_v1": 4_231_976,
    }.items(),
)
def test_imagenet_networks_have_their_known_sizes(name, parameters):
    with torch.device("meta"):
        assert (
            count_parameters(build_network(name, Blueprint((224, 224), 3, 1000, ARCHITECTURES[name].width)))
            == parameters
        )


@pytest.mark.parametrize(
    ("name", "widths"),
    {
        "mobilenet_v1": [1024, 512, 256, 256],
        "resnet18": [512],
        "vgg16": [512, 256, 256, 256],
        "dla34": [512, 256],
    }.items(),
)
def test_article_layout_has_the_article_heads(name, widths):
    with torch.device("meta"):
        network = build_network(name, Blueprint((28, 28), 1, 10, ARCHITECTURES[name].width, article_layout=True))
    assert [layer.in_features for layer in network.modules() if isinstance(layer, nn.Linear)] == widths


def test_classic_lenet_layer_by_layer():
    maps, found = torch.zeros(1, 1, 32, 32), {}
    for name, layer in build_network("lenet5", DIGITS).named_children():
        maps = layer(maps)
        found[name] = (tuple(maps.shape[1:]), count_parameters(layer))
    assert found == {
        "padding": ((1, 32, 32), 0),
        "c1": ((6, 28, 28), 156),
        "s2": ((6, 14, 14), 12),
        "c3": ((16, 10, 10), 1516),
        "s4": ((16, 5, 5), 32),
        "c5": ((120,), 48_120),
        "f6": ((84,), 10_164),
        "output": ((10,), 0),
    }
    assert sum(parameters for _, parameters in found.values()) == 60_000


def test_each_c3_map_sees_only_its_own_inputs():
    layer, inputs = PartialConvolution(), torch.rand(1, 6, 5, 5, requires_grad=True)
    gradients = [torch.autograd.grad(layer(inputs)[0, output].sum(), inputs)[0] for output in range(16)]
    seen = [set(gradient[0].abs().sum((1, 2)).nonzero().flatten().tolist()) for gradient in gradients]
    assert seen == [set(sources) for sources in C3_INPUTS]
    assert (seen[5], seen[11], seen[14]) == ({5, 0, 1}, {5, 0, 1, 2}, {0, 2, 3, 5})


def test_subsampling_weighs_the_sum_of_four_pixels():
    layer = Subsampling(1)
    layer.load_state_dict({"weight": torch.tensor([2.0]), "bias": torch.tensor([0.5])})
    assert layer(torch.tensor([[[[1.0, 2.0], [3.0, 4.0]]]])).item() == 20.5


@pytest.mark.parametrize("classes", [3, 10, 200])
def test_the_nearest_code_wins(classes):
    logits = RadialBasis(classes)(class_codes(classes))
    assert logits.diagonal().eq(0).all()
    assert (logits < 0).sum() == classes * (classes - 1)


def test_operations_of_convolutions_and_linear_layers():
    network = nn.Sequential(nn.Conv2d(4, 6, 3, groups=2), nn.Flatten(), nn.Linear(54, 5))
    assert count_operations(network, torch.zeros(3, 4, 5, 5)) == 6 * 9 * 2 * 9 + 54 * 5


def test_operations_of_attention_equal_those_of_its_two_products():
    class Attention(nn.Module):
        def forward(self, tokens):
            return nn.functional.scaled_dot_product_attention(tokens, tokens, tokens)

    class Products(nn.Module):
        def forward(self, tokens):
            return (tokens @ tokens.mT).softmax(-1) @ tokens

    tokens = torch.zeros(1, 2, 7, 4)
    assert count_operations(Attention(), tokens) == count_operations(Products(), tokens) == 2 * 2 * 7 * 7 * 4


def test_activation_maps_are_channel_means_at_three_depths():
    network = nn.Sequential(*(layer for _ in range(3) for layer in (nn.Conv2d(3, 3, 3), nn.ReLU())))
    inputs = torch.rand(2, 3, 12, 9)
    maps = activation_maps(network, inputs)
    for name, depth in {"early": 2, "middle": 4, "late": 6}.items():
        torch.testing.assert_close(torch.from_numpy(maps[name]), network[:depth](inputs).mean(1))


@pytest.mark.parametrize(("name", "late"), [("test_vit", (4, 2)), ("test_convnext", (2, 1))])
def test_timm_models_are_built_for_the_data_and_have_activation_maps(name, late):
    network, inputs = build_network(f"timm:{name}", Blueprint((64, 32), 1, 7, 0)), torch.rand(2, 1, 64, 32)
    assert network(inputs).shape == (2, 7)
    assert activation_maps(network, inputs)["late"].shape == (2, *late)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("timm:resnet18x", "Did you mean 'resnet18"),
        ("no_such_package:Net", "Cannot import"),
        ("torch.nn:Linear", "fails on 32×32"),
        ("torch.nn:Identity", "must return logits"),
        ("builtins:max", "torch.nn.Module"),
    ],
)
def test_a_network_that_cannot_work_is_refused(name, message):
    with pytest.raises(InputError, match=message):
        build_network(name, DIGITS)


@pytest.mark.parametrize(("kernel", "side"), [(1, 7), (3, 1)])
def test_the_convolutions_that_drop_their_stride_compute_the_same(kernel, side):
    layer, inputs = convolution(4, 6, kernel, stride=2)[0], torch.randn(3, 4, side, side)
    torch.testing.assert_close(layer(inputs), torch.nn.Conv2d.forward(layer, inputs))


def test_a_narrow_resnet_trains_on_a_processor_without_avx512():
    script = """
import evolab
data = evolab.load("fashion_sample", 16, per_class=5)
evolab.learner("cnn", architecture="resnet18", width=4, epochs=3, mixed_precision=False).fit(data.images, data.labels)
"""
    finished = subprocess.run([sys.executable, "-c", script], env=os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"})
    assert finished.returncode == 0
