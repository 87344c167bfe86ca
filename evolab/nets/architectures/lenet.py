"""LeNet-5 (LeCun et al. 1998): the classic network, and the simplified one that tutorials teach."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from evolab.nets.architectures.blueprint import Blueprint
from evolab.nets.architectures.layers import halving

# Which maps of S2 each map of C3 sees.
C3_INPUTS = (
    *([(first + step) % 6 for step in range(count)] for count in (3, 4) for first in range(6)),
    [0, 1, 3, 4],
    [1, 2, 4, 5],
    [0, 2, 3, 5],
    [0, 1, 2, 3, 4, 5],
)

DIGITS = """
..###.. ...##.. .#####. ######. ....##. ####### ...###. ####### .#####. .#####.
.##.##. ..###.. ##...## .....## ...###. ##..... ..##... .....## ##...## ##...##
##...## .####.. .....## .....## ..####. ##..... .##.... .....## ##...## ##...##
##...## ...##.. .....## ....##. .##.##. ##..... ##..... ....##. ##...## ##...##
##...## ...##.. ....##. ...##.. ##..##. ######. ##..... ....##. .##.##. ##...##
##...## ...##.. ...##.. ..####. ##..##. .....## ######. ...##.. ..###.. .######
##...## ...##.. ..##... .....## ####### .....## ###..## ...##.. .##.##. .....##
##...## ...##.. .##.... .....## ####### .....## ##...## ..##... ##...## .....##
##...## ...##.. ##..... .....## ....##. .....## ##...## ..##... ##...## .....##
##...## ...##.. ##..... .....## ....##. ##...## ##...## ..##... ##...## ....##.
.##.##. ...##.. ####### ##..##. ....##. ##..##. .##.##. ..##... ##...## ...##..
..###.. .###### ####### .####.. ....##. .####.. ..###.. ..##... .#####. .###...
"""


def class_codes(classes: int) -> Tensor:
    """(classes, 84) of +1 and -1: the 7x12 digits for ten classes, else fixed random codes."""
    if classes == 10:
        rows = [line.split() for line in DIGITS.strip().splitlines()]
        ink = np.array([[dot == "#" for row in rows for dot in row[digit]] for digit in range(10)])
    else:
        ink = np.random.default_rng(0).random((classes, 84)) < 0.5
    return torch.from_numpy(ink).float() * 2 - 1


class Squash(nn.Tanh):
    """LeCun's sigmoid: a tanh scaled so that it maps 1 to 1."""

    def forward(self, inputs: Tensor) -> Tensor:
        """The scaled tanh of the inputs."""
        return 1.7159 * torch.tanh(inputs * (2 / 3))


class Subsampling(nn.Module):
    """Sums 2x2 pixels, with one weight and one bias a map."""

    def __init__(self, maps: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.full((maps,), 0.25))
        self.bias = nn.Parameter(torch.zeros(maps))

    def forward(self, inputs: Tensor) -> Tensor:
        """Sum each 2×2 block, then scale and shift each map."""
        sums = nn.functional.avg_pool2d(inputs, 2)
        return sums * (4 * self.weight[:, None, None]) + self.bias[:, None, None]


class PartialConvolution(nn.Module):
    """C3. Only the 60 connected kernels are parameters; they are laid into one dense convolution."""

    slots: Tensor

    def __init__(self) -> None:
        super().__init__()
        slots = [6 * output + source for output, sources in enumerate(C3_INPUTS) for source in sources]
        self.register_buffer("slots", torch.tensor(slots), persistent=False)
        self.weight = nn.Parameter(torch.empty(len(slots), 5, 5).uniform_(-0.1, 0.1))
        self.bias = nn.Parameter(torch.zeros(16))

    def forward(self, inputs: Tensor) -> Tensor:
        """Convolve, with zeros where two maps are not connected."""
        kernels = self.weight.new_zeros(16 * 6, 5, 5).index_copy(0, self.slots, self.weight)
        return nn.functional.conv2d(inputs, kernels.view(16, 6, 5, 5), self.bias)


class RadialBasis(nn.Module):
    """Negative distances to the class codes, so that the nearest code has the largest logit.

    Squared distances would pick the same class, but saturate the softmax and train far worse.
    """

    codes: Tensor

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.register_buffer("codes", class_codes(classes))

    def forward(self, inputs: Tensor) -> Tensor:
        """Minus the distance to each class's code, which serves as its logit."""
        return -torch.linalg.vector_norm(inputs.float()[:, None] - self.codes, dim=2)


def lenet5(blueprint: Blueprint) -> nn.Module:
    """Smaller images are padded to 32 pixels; on larger ones C5's kernel grows to cover all of S4."""
    down, across = (max(0, 32 - side) for side in blueprint.shape)
    s4_height, s4_width = (((max(32, side) - 4) // 2 - 4) // 2 for side in blueprint.shape)
    layers = {
        "padding": nn.ReplicationPad2d((across // 2, across - across // 2, down // 2, down - down // 2)),
        "c1": nn.Conv2d(blueprint.channels, 6, 5),
        "s2": Subsampling(6),
        "c3": PartialConvolution(),
        "s4": Subsampling(16),
        "c5": nn.Sequential(nn.Flatten(), nn.Linear(16 * s4_height * s4_width, 120)),
        "f6": nn.Linear(120, 84),
        "output": RadialBasis(blueprint.classes),
    }
    network = nn.Sequential()
    for name, layer in layers.items():
        network.add_module(name, layer if name in ("padding", "output") else nn.Sequential(layer, Squash()))
    return network


def lenet5_simple(blueprint: Blueprint) -> nn.Module:
    """Build the tutorials' LeNet, with same padding, ReLU and max pooling."""
    pixels = math.prod(math.ceil(side / 4) for side in blueprint.shape)
    network = nn.Sequential(
        *(nn.Conv2d(blueprint.channels, 6, 5, padding=2), nn.ReLU(), halving()),
        *(nn.Conv2d(6, 16, 5, padding=2), nn.ReLU(), halving(), nn.Flatten()),
        *(nn.Linear(16 * pixels, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, blueprint.classes)),
    )
    for name, parameter in network.named_parameters():
        if name.endswith("bias"):
            nn.init.constant_(parameter, 0.1)
        else:
            nn.init.trunc_normal_(parameter, std=0.1, a=-0.2, b=0.2)
    return network
