"""Where a network's state lies: its weights as plain arrays, its device, and torch's global settings."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

Weights = dict[str, np.ndarray]


def weights_of(module: nn.Module) -> Weights:
    """A copy of the module's parameters and buffers, as numpy arrays."""
    return {name: tensor.cpu().numpy().copy() for name, tensor in module.state_dict().items()}


def load_weights(module: nn.Module, weights: Weights) -> None:
    """Put arrays from `weights_of` back into a module."""
    module.load_state_dict({name: torch.from_numpy(np.array(array)) for name, array in weights.items()})


@contextmanager
def seeded(seed: int, device: str = "cpu") -> Iterator[None]:
    """Initialisers and dropout can only draw from the global generator: seed it, and put it back afterwards."""
    if device == "cpu":
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            yield
    else:
        backend = torch.get_device_module(device)
        index = torch.cuda.current_device() if device == "cuda" else 0
        with torch.random.fork_rng(devices=[index], device_type=device):
            torch.default_generator.manual_seed(seed)
            backend.manual_seed(seed)
            yield


@contextmanager
def repeatable(device: str) -> Iterator[None]:
    """cuDNN's choice of algorithms by timing would give other bytes on each run."""
    cudnn: Any = torch.backends.cudnn
    # Not cudnn.flags, which raises for a user who has set fp32_precision.
    settings = [(cudnn, "benchmark", False), (cudnn, "deterministic", True), (cudnn.conv, "fp32_precision", "ieee")]
    with ExitStack() as stack:
        for owner, name, value in settings if device == "cuda" else ():
            stack.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        yield


def placed[Network: nn.Module](network: Network, device: str) -> Network:
    """`network.to(device)`, and no batch norm of it gets channels-last inputs where torch mishandles them."""
    if mishandles_channels_last(device):
        network.to(memory_format=torch.contiguous_format)
        for layer in network.modules():
            if isinstance(layer, nn.BatchNorm2d):
                # Images arrive channels last, and a convolution passes that layout on whatever its weights' is.
                layer.register_forward_pre_hook(_contiguous)
    return network.to(device)


def mishandles_channels_last(device: str) -> bool:
    """On Apple's GPUs, batch norm gave wrong gradients or crashed in that layout (pytorch/pytorch#175189)."""
    return device == "mps" and torch.__version__ < "2.14"


def _contiguous(layer: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
    return inputs[0].clone(memory_format=torch.contiguous_format)
