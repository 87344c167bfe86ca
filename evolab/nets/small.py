"""The default network: four convolutions, quick on one CPU core."""

from torch import nn

from evolab.nets.blueprint import Blueprint
from evolab.nets.layers import convolution, halving, head


def small(blueprint: Blueprint) -> nn.Module:
    width = blueprint.width
    layers: list[nn.Module] = []
    for inputs, outputs in ((blueprint.channels, width), (width, 2 * width), (2 * width, 4 * width)):
        conv, norm = convolution(inputs, outputs)
        # Pooling first leaves the norm and the activation a quarter of the pixels.
        layers += [conv, halving(), norm, nn.ReLU(inplace=True)]
    layers += [*convolution(4 * width, 4 * width), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers, head(4 * width, blueprint))
