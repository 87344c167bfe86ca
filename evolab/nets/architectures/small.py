"""The default network: four convolutions, quick on one CPU core."""

from torch import nn

from evolab.nets.architectures.blueprint import Blueprint
from evolab.nets.architectures.layers import convolution, halving, head


def small(blueprint: Blueprint) -> nn.Module:
    """Build four 3x3 convolutions with batch norm, of which the first three are pooled."""
    width = blueprint.width
    layers: list[nn.Module] = []
    for inputs, outputs in ((blueprint.channels, width), (width, 2 * width), (2 * width, 4 * width)):
        conv, norm = convolution(inputs, outputs)
        # Pooling first leaves the norm and the activation a quarter of the pixels.
        layers += [conv, halving(), norm, nn.ReLU(inplace=True)]
    layers += [*convolution(4 * width, 4 * width), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers, head(4 * width, blueprint))
