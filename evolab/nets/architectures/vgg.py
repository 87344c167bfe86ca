"""VGG16 (Simonyan and Zisserman 2015) with batch norm."""

from torch import nn

from evolab.nets.architectures.blueprint import Blueprint
from evolab.nets.architectures.layers import convolution, halving, head

# Each stage's channels, in base widths, and its number of convolutions.
STAGES = ((1, 2), (2, 2), (4, 3), (8, 3), (8, 3))


def vgg16(blueprint: Blueprint) -> nn.Module:
    """Build 13 convolutions in five stages, with average pooling before the head."""
    # The article pads the first convolution by 3 instead of 1, which takes 28 pixels to 32.
    layers: list[nn.Module] = [nn.ZeroPad2d(2)] if blueprint.article_layout else []
    channels = blueprint.channels
    for multiple, count in STAGES:
        for _ in range(count):
            layers += [*convolution(channels, multiple * blueprint.width), nn.ReLU(inplace=True)]
            channels = multiple * blueprint.width
        layers.append(halving())
    return nn.Sequential(*layers, head(channels, blueprint, [4 * blueprint.width] * 3))
