"""A network's weights as plain arrays, and torch's global state kept out of results."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import nn

Weights = dict[str, np.ndarray]


def weights_of(module: nn.Module) -> Weights:
    return {name: tensor.cpu().numpy().copy() for name, tensor in module.state_dict().items()}


def load_weights(module: nn.Module, weights: Weights) -> None:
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
