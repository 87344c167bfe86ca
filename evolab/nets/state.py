"""A network's weights as plain arrays, and torch's global state kept out of results."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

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


def repeatable(device: str) -> AbstractContextManager:
    """cuDNN's choice of algorithms by timing would give other bytes on each run."""
    if device != "cuda":
        return nullcontext()
    return torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True, allow_tf32=False)
