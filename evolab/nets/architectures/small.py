"""The default network: a few convolutions, quick on one CPU core."""

from torch import nn

from evolab.nets.architectures.blueprint import Blueprint
from evolab.nets.architectures.layers import convolution, halving, head

DEPTH = 4


def small(blueprint: Blueprint) -> nn.Module:
    """Build three stages of 3x3 convolutions with batch norm. The first convolution of each stage is pooled."""
    width, layers = blueprint.width, list[nn.Module]()
    for stage, (inputs, outputs) in enumerate(
        [(blueprint.channels, width), (width, 2 * width), (2 * width, 4 * width)]
    ):
        conv, norm = convolution(inputs, outputs)
        # Pooling first leaves the norm and the activation a quarter of the pixels.
        layers += [conv, halving(), norm, nn.ReLU(inplace=True)]
        # Further convolutions go to the stages in turn, from the last to the first.
        for _ in range(((blueprint.depth or DEPTH) + stage) // 3 - 1):
            layers += [*convolution(outputs, outputs), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers, head(4 * width, blueprint))
