"""The network of Keller Jordan's CIFAR-10 speed runs: whitened patches, then three pairs of convolutions."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from evolab.nets.architectures.blueprint import Blueprint

LEAST_VARIANCE = 5e-4  # keeps a direction in which the patches hardly vary from being blown up
RANDOM_SHARE = 0.3


class Whitening(nn.Conv2d):
    """Each principal component of the 2x2 patches, at unit variance and in both signs. Only the bias is trained."""

    def __init__(self, channels: int, padding: int) -> None:
        super().__init__(channels, 8 * channels, 2, padding=padding)
        _freeze_weight(self)

    def fit(self, inputs: Tensor) -> None:
        """Set the filters from the patches of `inputs` (N, C, H, W)."""
        patches = nn.functional.unfold(inputs, 2, padding=int(self.padding[0])).transpose(0, 1).flatten(1).double()
        variances, components = torch.linalg.eigh(patches @ patches.T / patches.shape[1])
        filters = (components / (variances + LEAST_VARIANCE).sqrt()).T
        self.weight.copy_(torch.cat([filters, -filters]).view(self.weight.shape))

    def forward(self, inputs: Tensor) -> Tensor:
        """Convolve in full precision, even under autocast."""
        if not torch.is_autocast_enabled(inputs.device.type):
            return super().forward(inputs)
        # The faint components are small differences between pixels, which bfloat16 would round away.
        with torch.autocast(inputs.device.type, enabled=False):
            return super().forward(inputs).bfloat16()


class StrongestResponse(nn.Module):
    """The maximum of each channel over the whole map."""

    def forward(self, maps: Tensor) -> Tensor:
        """The maximum of each map: (N, C, H, W) in, (N, C) out."""
        return maps.amax((2, 3))


class Airbench(nn.Sequential):
    """The layers in order, of which the first is the `Whitening`."""

    def prime(self, inputs: Tensor) -> None:
        """Set the whitening filters from training images (N, C, H, W)."""
        next(layer for layer in self if isinstance(layer, Whitening)).fit(inputs)


def airbench(blueprint: Blueprint) -> nn.Module:
    """Build the network. Its whitening filters stay random until it is primed."""
    tiny = min(blueprint.shape) < 16  # it has no edge pixels to spare
    whitening = Whitening(blueprint.channels, padding=int(tiny))
    widths = [whitening.out_channels, blueprint.width, 4 * blueprint.width, 4 * blueprint.width]
    layers: list[nn.Module] = [whitening, nn.GELU()]
    for inputs, outputs in pairwise(widths):
        layers += [_identity_at_first(inputs, outputs), nn.MaxPool2d(2, ceil_mode=tiny), _norm(outputs), nn.GELU()]
        layers += [_identity_at_first(outputs, outputs), _norm(outputs), nn.GELU()]
    head = nn.Linear(widths[-1], blueprint.classes, bias=False)
    nn.init.uniform_(head.weight, -(3**0.5) / widths[-1], 3**0.5 / widths[-1])
    return Airbench(*layers, StrongestResponse(), head)


def _identity_at_first(inputs: int, outputs: int) -> nn.Module:
    """Its first filters pass their inputs on, so the depth costs no steps at the start.

    They keep some of their random weights. Otherwise a constant channel, as grey pictures stored in colour give, would
    reach every batch norm, and each would multiply its gradient a few hundred times.
    """
    layer = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    first = layer.weight.detach()[:inputs]
    first.mul_(RANDOM_SHARE).add_(nn.init.dirac_(torch.empty_like(first)))
    return layer


def _norm(channels: int) -> nn.Module:
    """With no scale to learn, and statistics that keep up with a training of few steps."""
    layer = nn.BatchNorm2d(channels, momentum=0.4)
    _freeze_weight(layer)
    return layer


def _freeze_weight(layer: nn.Conv2d | nn.BatchNorm2d) -> None:
    weight = layer.weight.detach()
    del layer.weight
    layer.register_buffer("weight", weight)
