"""Networks defined elsewhere: timm's by name, and a user's by import path."""

from copy import deepcopy

import torch
from torch import Tensor, nn

from evolab.errors import InputError, is_out_of_memory, unknown
from evolab.nets.architectures.blueprint import Blueprint
from evolab.nets.architectures.by_name import own_constructor
from evolab.nets.state import seeded

PROBES = 4
LEAST_PROBABILITY = 1e-30  # keeps the logarithm, and its slope, finite


class OwnNetwork(nn.Module):
    """A user's module, taking the tensors that evolab's own networks take and giving logits as they do."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network
        self.softmax_modes: set[bool] = set()  # the values of `training` under which it gives probabilities

    def forward(self, inputs: Tensor) -> Tensor:
        """The network's logits. If it ends in a softmax, the logarithm of its output."""
        # Many networks call `view`, which fails on channels-last tensors.
        outputs = self.network(inputs.clone(memory_format=torch.contiguous_format))
        if self.training in self.softmax_modes:
            return outputs.float().clamp(min=LEAST_PROBABILITY).log()
        return outputs

    def find_softmax(self, blueprint: Blueprint) -> None:
        """Goes by the outputs, since a softmax may be a call inside `forward`, and may apply in eval mode only."""
        buffers = [buffer.clone() for buffer in self.buffers()]
        with torch.no_grad(), seeded(0):
            inputs = torch.rand(PROBES, blueprint.channels, *blueprint.shape)
            self.softmax_modes = {mode for mode in (True, False) if are_probabilities(self.train(mode)(inputs))}
            for buffer, before in zip(self.buffers(), buffers, strict=True):
                buffer.copy_(before)  # the probes must not count in a batch norm's statistics


def are_probabilities(outputs: Tensor) -> bool:
    """Whether each row of `outputs` could have come from a softmax."""
    return bool((outputs >= 0).all() and ((outputs.sum(1) - 1).abs() < 1e-4).all())


def imported(name: str, blueprint: Blueprint) -> nn.Module:
    """The untrained network, after one trial run, which also gives lazy layers their shapes."""
    try:
        network = (
            _from_timm(name.removeprefix("timm:"), blueprint) if name.startswith("timm:") else _own(name, blueprint)
        )
        with torch.no_grad():
            logits = network.eval()(torch.zeros(2, blueprint.channels, *blueprint.shape))
    except (RuntimeError, AssertionError, TypeError, ValueError) as error:
        if isinstance(error, InputError) or is_out_of_memory(error):
            raise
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
    if isinstance(network, OwnNetwork) and not blueprint.outputs_read_as_logits:
        network.find_softmax(blueprint)
    return network


def _from_timm(name: str, blueprint: Blueprint) -> nn.Module:
    import timm

    if not timm.is_model(name):
        raise unknown("timm model", name, timm.list_models())
    config = timm.models.get_pretrained_cfg(name)
    sized: dict = {"img_size": blueprint.shape} if config and config.fixed_input_size else {}
    return timm.create_model(name, in_chans=blueprint.channels, num_classes=blueprint.classes, **sized)


def _own(path: str, blueprint: Blueprint) -> nn.Module:
    sizes = {name: value for name, value in (("width", blueprint.width), ("depth", blueprint.depth)) if value}
    arguments = deepcopy(blueprint.arguments or {})  # a constructor may change a list that it is given
    network = own_constructor(path)(blueprint.channels, blueprint.classes, **arguments | sizes)
    if not isinstance(network, nn.Module):
        raise InputError(f"Architecture {path!r} must give a torch.nn.Module, not a {type(network).__name__}.")
    return OwnNetwork(network)
