"""Deep layer aggregation (Yu et al. 2018) as the Fashion-MNIST article builds it, which is not timm's `dla34`."""

import torch
from torch import Tensor, nn

from evolab.nets.architectures.blueprint import Blueprint
from evolab.nets.architectures.layers import convolution, entry, head
from evolab.nets.architectures.resnet import Block

# Each tree's channels, in base widths, its depth and its stride.
TREES = ((1, 1, 1), (2, 2, 2), (4, 2, 2), (8, 1, 2))


class Aggregation(nn.Module):
    """The right child reads the left one's output, and the root joins the two."""

    def __init__(self, inputs: int, outputs: int, depth: int, stride: int) -> None:
        super().__init__()
        self.left = Block(inputs, outputs, stride) if depth == 1 else Aggregation(inputs, outputs, depth - 1, stride)
        self.right = Block(outputs, outputs) if depth == 1 else Aggregation(outputs, outputs, depth - 1, 1)
        self.root = nn.Sequential(*convolution(2 * outputs, outputs, 1), nn.ReLU(inplace=True))

    def forward(self, inputs: Tensor) -> Tensor:
        """Run the two branches one after the other, and merge the outputs of both."""
        left = self.left(inputs)
        return self.root(torch.cat([left, self.right(left)], 1))


def dla34(blueprint: Blueprint) -> nn.Module:
    """Build three plain convolutions and four aggregation trees."""
    width = blueprint.width
    layers, channels = entry(blueprint)
    for divisor in (4, 4, 2):
        outputs = max(1, width // divisor)
        layers += [*convolution(channels, outputs), nn.ReLU(inplace=True)]
        channels = outputs
    for multiple, depth, stride in TREES:
        layers.append(Aggregation(channels, multiple * width, depth, stride))
        channels = multiple * width
    return nn.Sequential(*layers, head(channels, blueprint, [4 * width]))
