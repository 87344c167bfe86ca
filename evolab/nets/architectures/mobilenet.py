"""MobileNet V1 (Howard et al. 2017)."""

from torch import nn

from evolab.nets.architectures.blueprint import Blueprint
from evolab.nets.architectures.layers import convolution, entry, head

# Each depthwise separable block's channels, in base widths, and its stride.
BLOCKS = ((2, 1), (4, 2), (4, 1), (8, 2), (8, 1), (16, 2), *((16, 1),) * 5, (32, 2), (32, 1))


def mobilenet_v1(blueprint: Blueprint) -> nn.Module:
    """Build one plain convolution and 13 depthwise separable blocks."""
    width, article = blueprint.width, blueprint.article_layout
    layers, channels = entry(blueprint)
    layers += [*convolution(channels, width, 3, 2 if blueprint.large or article else 1), nn.ReLU6(inplace=True)]
    channels = width
    for multiple, stride in BLOCKS:
        depthwise, norm = convolution(channels, channels, 3, stride, groups=channels)
        layers += [depthwise] if article else [depthwise, norm, nn.ReLU6(inplace=True)]
        layers += [*convolution(channels, multiple * width, 1), nn.ReLU6(inplace=True)]
        channels = multiple * width
    return nn.Sequential(*layers, head(channels, blueprint, [16 * width, 8 * width, 8 * width]))
