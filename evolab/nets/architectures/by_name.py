"""Architectures by name. Looking one up needs no torch; building one does."""

import pkgutil
from dataclasses import dataclass
from inspect import Parameter, signature
from typing import TYPE_CHECKING, Any

from evolab.errors import InputError, unknown
from evolab.nets.architectures.blueprint import Blueprint

if TYPE_CHECKING:
    from torch import nn

RESNET_DEPTHS = (18, 34, 50, 101, 152)


@dataclass(frozen=True)
class Architecture:
    """What a learner must know of an architecture before it builds one."""

    width: int = 0  # the usual number of base channels; 0 where the layers are fixed
    size: int = 32  # the usual limit on the longer side of the images
    capturable: bool = True  # whether a CUDA graph can replay its training step
    own_recipe: str | None = None  # a recipe whose rates suit no other architecture
    priming_pixels: int = 0  # how many training pixels its method `prime` wants to see before the first step


ARCHITECTURES = {
    "small": Architecture(32),
    "lenet5": Architecture(),
    "lenet5_simple": Architecture(),
    "mobilenet_v1": Architecture(32),
    **{f"resnet{depth}": Architecture(64) for depth in RESNET_DEPTHS},
    "vgg16": Architecture(64),
    "dla34": Architecture(64),
    "airbench": Architecture(64, own_recipe="airbench", priming_pixels=2**20),
}
# A network from timm or from a user may read values on the host or draw in Python, which a CUDA graph would not replay.
EXTERNAL = Architecture(size=224, capturable=False)


def is_own_module(name: object) -> bool:
    """Whether the architecture is the import path of a user's module."""
    return isinstance(name, str) and ":" in name and not name.startswith("timm:")


def own_constructor(path: str) -> Any:
    """The class or function at the import path of a user's module."""
    try:
        constructor = pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"Cannot import architecture {path!r}: {error}. Write it as 'package.module:Class'."
        ) from error
    if not callable(constructor):
        raise InputError(f"Architecture {path!r} must be a class or a function that gives a torch.nn.Module.")
    return constructor


def own_arguments(name: object) -> dict[str, Any]:
    """The arguments that a user's module names after its channels and classes, each with its default or None."""
    if not is_own_module(name):
        return {}
    further = list(signature(own_constructor(str(name))).parameters.values())[2:]
    named = [own for own in further if own.kind in (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)]
    return {own.name: None if own.default is Parameter.empty else own.default for own in named}


def check_arguments(name: str, arguments: dict[str, Any]) -> None:
    """Raise `InputError` unless the architecture is a user's module whose constructor takes these `arguments`."""
    if not is_own_module(name):
        raise InputError(f"Architecture {name!r} takes no arguments. Only your own module does.")
    try:
        signature(own_constructor(name)).bind_partial("channels", "classes", **arguments)
    except TypeError as error:
        takes = ", ".join(["channels", "classes", *own_arguments(name)])
        raise InputError(f"Architecture {name!r} {error}. evolab can give it these: {takes}.") from error


def check_architecture(name: object, width: int | None, recipe: str) -> None:
    """Raise `InputError` unless the architecture exists, and can take that width and that recipe."""
    if not isinstance(name, str) or (name not in ARCHITECTURES and ":" not in name):
        raise unknown("architecture", name, [*ARCHITECTURES, "timm:NAME", "package.module:Class"])
    fixed = name.startswith("timm:") or (name in ARCHITECTURES and not ARCHITECTURES[name].width)
    if width is not None and fixed:
        raise InputError(f"Architecture {name!r} has fixed layers, so it cannot take width = {width}. Leave width out.")
    for owner, architecture in ARCHITECTURES.items():
        if recipe == architecture.own_recipe and name != owner:
            raise InputError(
                f"The rates of recipe {recipe!r} do not suit {name!r}. "
                f"Use it on a cnn with architecture = {owner!r}, or choose another recipe."
            )


def build_network(name: str, blueprint: Blueprint) -> "nn.Module":
    """An untrained network from floats (N, C, H, W) to logits, initialised from torch's global generator."""
    from evolab.nets.architectures.airbench import airbench
    from evolab.nets.architectures.dla import dla34
    from evolab.nets.architectures.external import imported
    from evolab.nets.architectures.layers import channels_last
    from evolab.nets.architectures.lenet import lenet5, lenet5_simple
    from evolab.nets.architectures.mobilenet import mobilenet_v1
    from evolab.nets.architectures.resnet import ResNet
    from evolab.nets.architectures.small import small
    from evolab.nets.architectures.vgg import vgg16

    if name not in ARCHITECTURES:
        return imported(name, blueprint)
    plain = small, lenet5, lenet5_simple, mobilenet_v1, vgg16, dla34, airbench
    builders = {builder.__name__: builder for builder in plain}
    network = builders[name](blueprint) if name in builders else ResNet(blueprint, int(name.removeprefix("resnet")))
    return channels_last(network)
