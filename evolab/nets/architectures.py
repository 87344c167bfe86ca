"""Architectures by name. Looking one up needs no torch; building one does."""

from typing import TYPE_CHECKING

from evolab.errors import InputError, unknown
from evolab.nets.blueprint import Blueprint

if TYPE_CHECKING:
    from torch import nn

RESNET_DEPTHS = (18, 34, 50, 101, 152)

# Each architecture's usual width; 0 where its layers are fixed.
WIDTHS = {
    "small": 32,
    "lenet5": 0,
    "lenet5_simple": 0,
    "mobilenet_v1": 32,
    **{f"resnet{depth}": 64 for depth in RESNET_DEPTHS},
    "vgg16": 64,
    "dla34": 64,
    "airbench": 64,
}


def check_architecture(name: object, width: int | None) -> None:
    if not isinstance(name, str) or (name not in WIDTHS and ":" not in name):
        raise unknown("architecture", name, [*WIDTHS, "timm:NAME", "package.module:Class"])
    if width is not None and (WIDTHS.get(name) == 0 or name.startswith("timm:")):
        raise InputError(f"Architecture {name!r} has fixed layers, so it cannot take width = {width}. Leave width out.")


def build(name: str, blueprint: Blueprint) -> "nn.Module":
    """An untrained network from floats (N, C, H, W) to logits, initialised from torch's global generator."""
    from evolab.nets.airbench import airbench
    from evolab.nets.dla import dla34
    from evolab.nets.imported import imported
    from evolab.nets.layers import channels_last
    from evolab.nets.lenet import lenet5, lenet5_simple
    from evolab.nets.mobilenet import mobilenet_v1
    from evolab.nets.resnet import ResNet
    from evolab.nets.small import small
    from evolab.nets.vgg import vgg16

    if name not in WIDTHS:
        return imported(name, blueprint)
    plain = small, lenet5, lenet5_simple, mobilenet_v1, vgg16, dla34, airbench
    builders = {builder.__name__: builder for builder in plain}
    network = builders[name](blueprint) if name in builders else ResNet(blueprint, int(name.removeprefix("resnet")))
    return channels_last(network)
