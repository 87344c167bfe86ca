"""Putting a network on a device, in a memory layout that the device computes rightly."""

from typing import TypeVar

import torch
from torch import Tensor, nn

Network = TypeVar("Network", bound=nn.Module)


def placed(network: Network, device: str) -> Network:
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
