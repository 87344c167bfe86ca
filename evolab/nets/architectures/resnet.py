"""ResNet (He et al. 2016) at any width. torchvision's has one width, and takes seconds to import."""

from torch import Tensor, nn

from evolab.nets.architectures.blueprint import Blueprint
from evolab.nets.architectures.layers import convolution, entry, head

BLOCKS = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3), 101: (3, 4, 23, 3), 152: (3, 8, 36, 3)}


class Block(nn.Module):
    """A residual block of two 3x3 convolutions, or with `bottleneck` of a narrow one between two 1x1 convolutions."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1, bottleneck: bool = False) -> None:
        super().__init__()
        if bottleneck:
            narrow = outputs // 4
            layers = [*convolution(inputs, narrow, 1), nn.ReLU(inplace=True)]
            layers += [*convolution(narrow, narrow, 3, stride), nn.ReLU(inplace=True), *convolution(narrow, outputs, 1)]
        else:
            layers = [*convolution(inputs, outputs, 3, stride), nn.ReLU(inplace=True), *convolution(outputs, outputs)]
        self.residual = nn.Sequential(*layers)
        reshapes = stride != 1 or inputs != outputs
        self.shortcut = nn.Sequential(*convolution(inputs, outputs, 1, stride)) if reshapes else nn.Identity()
        self.activation = nn.ReLU(inplace=True)

    def forward(self, inputs: Tensor) -> Tensor:
        """Add the residual branch to the shortcut."""
        return self.activation(self.residual(inputs) + self.shortcut(inputs))


class ResNet(nn.Module):
    """A stem, four stages of residual blocks, and a head. `depth` is a key of `BLOCKS`."""

    def __init__(self, blueprint: Blueprint, depth: int) -> None:
        super().__init__()
        stem, channels = entry(blueprint)
        if blueprint.large or blueprint.article_layout:
            stem += [*convolution(channels, blueprint.width, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)]
        else:
            stem += [*convolution(channels, blueprint.width), nn.ReLU(inplace=True)]
        self.stem = nn.Sequential(*stem)
        self.stages = nn.Sequential()
        bottleneck, channels = depth >= 50, blueprint.width
        for stage, count in enumerate(BLOCKS[depth]):
            outputs = blueprint.width * 2**stage * (4 if bottleneck else 1)
            blocks = [Block(channels, outputs, 2 if stage else 1, bottleneck)]
            blocks += [Block(outputs, outputs, 1, bottleneck) for _ in range(count - 1)]
            self.stages.append(nn.Sequential(*blocks))
            channels = outputs
        self.head = head(channels, blueprint)

    def forward(self, inputs: Tensor) -> Tensor:
        """The logits of a batch of images."""
        return self.head(self.stages(self.stem(inputs)))
