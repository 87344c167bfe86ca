"""A torch module taken apart for a model file: its tensors as arrays, and the rest as objects that skops can store."""

import io
import pickle
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from evolab.errors import InputError


def taken_apart(module: nn.Module) -> tuple[list[Any], list[np.ndarray]]:
    """A copy with a mark in place of each tensor, beside those marks; and the tensors' values."""
    tensors: dict[int, Tensor] = {}

    class TensorCollector(pickle.Pickler):
        """Only walks through the module. Nothing that it writes is kept."""

        def persistent_id(self, value: Any) -> int | None:
            return id(tensors.setdefault(id(value), value)) if isinstance(value, Tensor) else None

    try:
        TensorCollector(io.BytesIO()).dump(module)
    except (pickle.PicklingError, AttributeError, TypeError, RuntimeError) as error:
        raise InputError(
            f"The module {type(module).__name__} cannot be saved: {str(error).rstrip('.')}. "
            "Define its classes and functions at the top level of a file."
        ) from error
    marks = [np.array([isinstance(tensor, nn.Parameter)]) for tensor in tensors.values()]
    values = [tensor.detach().cpu() for tensor in tensors.values()]
    arrays = [(value.float() if value.dtype == torch.bfloat16 else value).numpy() for value in values]
    return [deepcopy(module, dict(zip(tensors, marks, strict=True))), marks], arrays


def put_together(frame: list[Any], arrays: list[np.ndarray]) -> nn.Module:
    """The inverse of `taken_apart`."""
    module, marks = frame
    tensors = {}
    for mark, array in zip(marks, arrays, strict=True):
        tensor = torch.from_numpy(array.copy())
        tensors[id(mark)] = nn.Parameter(tensor, tensor.is_floating_point()) if mark[0] else tensor
    return deepcopy(module, tensors)


def is_plain_layer(name: str) -> bool:
    """Whether the dotted name is one of torch.nn's own layers or their containers, which need no trust."""
    layer = getattr(nn, name.rpartition(".")[2], None)
    own = isinstance(layer, type) and name == f"{layer.__module__}.{layer.__name__}"
    return (own and name.startswith("torch.nn.modules.")) or name == "collections.OrderedDict"
