"""Pieces that several architectures share."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from evolab.nets.architectures.blueprint import Blueprint

AVX2_FLOATS = 8


def channels_last[Network: nn.Module](network: Network) -> Network:
    """The layout in which convolutions are fastest, on CPUs and GPUs alike."""
    return network.to(memory_format=torch.channels_last)


class Convolution(nn.Conv2d):
    """Computes two strided cases without a stride, to the same values, since oneDNN's gradients fail on them."""

    def forward(self, inputs: Tensor) -> Tensor:
        """Convolve, avoiding the strided cases that torch computes wrongly."""
        stride = self.stride[0]
        narrow = self.kernel_size == (1, 1) and self.in_channels < AVX2_FLOATS  # corrupts memory under AVX2
        single = max(inputs.shape[2:]) == 1  # gives garbage in bfloat16
        if stride == 1 or not (narrow or single):
            return super().forward(inputs)
        sampled = inputs[:, :, ::stride, ::stride]
        return nn.functional.conv2d(sampled, self.weight, self.bias, 1, self.padding, groups=self.groups)


def convolution(inputs: int, outputs: int, kernel: int = 3, stride: int = 1, groups: int = 1) -> list[nn.Module]:
    """A convolution that keeps the size, and its batch norm."""
    return [
        Convolution(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False),
        nn.BatchNorm2d(outputs),
    ]


def halving() -> nn.Module:
    """Rounding up lets any image, however small, pass any number of these."""
    return nn.MaxPool2d(2, ceil_mode=True)


def entry(blueprint: Blueprint) -> tuple[list[nn.Module], int]:
    """The article's extra first layer, which turns 28 grey pixels into 32 in colour, and the channels after it."""
    if blueprint.article_layout:
        return [nn.Conv2d(blueprint.channels, 3, 3, padding=3)], 3
    return [], blueprint.channels


def head(features: int, blueprint: Blueprint, article_hidden: Sequence[int] = ()) -> nn.Sequential:
    """Average pooling and a linear layer; the article puts hidden layers with dropout between them."""
    widths = [features, *(article_hidden if blueprint.article_layout else ())]
    hidden = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU(), nn.Dropout(0.5))]
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), *hidden, nn.Linear(widths[-1], blueprint.classes))


class Scaled(nn.Module):
    """A network behind its recipe's scaling of pixels."""

    def __init__(self, network: nn.Module, centred: bool) -> None:
        super().__init__()
        self.network = network
        self.centred = centred

    def scale(self, inputs: Tensor) -> Tensor:
        """Pixels from 0 to 1 as the network takes them: from -2 to 2 if `centred`."""
        return inputs * 4 - 2 if self.centred else inputs

    def forward(self, inputs: Tensor) -> Tensor:
        """Scale the inputs, and run the network on them."""
        return self.network(self.scale(inputs))
