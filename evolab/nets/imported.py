"""Networks defined elsewhere: timm's by name, and a user's by import path."""

import pkgutil

import torch
from torch import Tensor, nn

from evolab.errors import InputError, unknown
from evolab.nets.blueprint import Blueprint


class PlainLayout(nn.Module):
    """Many networks call `view`, which fails on the channels-last tensors that evolab's own ones take."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, inputs: Tensor) -> Tensor:
        return self.network(inputs.clone(memory_format=torch.contiguous_format))


def imported(name: str, blueprint: Blueprint) -> nn.Module:
    """The untrained network, after one trial run, which also gives lazy layers their shapes."""
    try:
        network = (
            _from_timm(name.removeprefix("timm:"), blueprint) if name.startswith("timm:") else _own(name, blueprint)
        )
        with torch.no_grad():
            logits = network.eval()(torch.zeros(2, blueprint.channels, *blueprint.shape))
    except (RuntimeError, AssertionError, TypeError) as error:
        height, width = blueprint.shape
        raise InputError(
            f"Architecture {name!r} fails on {height}×{width} images with {blueprint.channels} channel(s): "
            f"{str(error).rstrip('.')}. Check the network's arguments, or give it images of another size."
        ) from error
    if not isinstance(logits, Tensor) or logits.shape != (2, blueprint.classes):
        found = f"the shape {tuple(logits.shape)}" if isinstance(logits, Tensor) else f"a {type(logits).__name__}"
        raise InputError(
            f"Architecture {name!r} must return logits (N, {blueprint.classes}), but 2 images gave {found}."
        )
    return network


def _from_timm(name: str, blueprint: Blueprint) -> nn.Module:
    import timm

    if not timm.is_model(name):
        raise unknown("timm model", name, timm.list_models())
    config = timm.models.get_pretrained_cfg(name)
    sized: dict = {"img_size": blueprint.shape} if config and config.fixed_input_size else {}
    return timm.create_model(name, in_chans=blueprint.channels, num_classes=blueprint.classes, **sized)


def _own(path: str, blueprint: Blueprint) -> nn.Module:
    try:
        factory = pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"Cannot import architecture {path!r}: {error}. Write it as 'package.module:Class'."
        ) from error
    network = factory(blueprint.channels, blueprint.classes, **({"width": blueprint.width} if blueprint.width else {}))
    if not isinstance(network, nn.Module):
        raise InputError(f"Architecture {path!r} must give a torch.nn.Module, not a {type(network).__name__}.")
    return PlainLayout(network)
