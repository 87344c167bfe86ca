"""Counting the multiply-adds of a network."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode


class OperationCounter(TorchFunctionMode):
    """Sums convolutions, matrix products and attention while it is entered.

    torch's own FlopCounterMode imports the compiler, which takes longer than training a small network.
    """

    total = 0

    def __torch_function__(self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        result = func(*args, **(kwargs or {}))
        name = getattr(func, "__name__", "")
        operands = [value for value in (*args, *(kwargs or {}).values()) if isinstance(value, Tensor)]
        if name in ("conv1d", "conv2d", "conv3d", "linear"):
            self.total += result.numel() * operands[1].shape[1:].numel()
        elif name in ("matmul", "__matmul__", "mm", "bmm"):
            self.total += result.numel() * operands[0].shape[-1]
        elif name == "scaled_dot_product_attention":
            self.total += (operands[0].numel() + result.numel()) * operands[1].shape[-2]
        return result


def count_operations(module: nn.Module, example_input: Tensor) -> int:
    """Multiply-adds for one image, from a batch of inputs. Leaves the module in eval mode."""
    module.eval()
    with torch.no_grad(), OperationCounter() as counter:
        module(example_input)
    return counter.total // len(example_input)


def count_parameters(module: nn.Module) -> int:
    """The number of weights and biases, whether or not they are frozen."""
    return sum(parameter.numel() for parameter in module.parameters())
