"""Importing EvoTorch on any torch, also on those that no longer have `torch.jit.script`."""

import warnings
from functools import cache
from types import ModuleType
from unittest.mock import patch

import torch


@cache
def import_evotorch() -> ModuleType:
    """EvoTorch scripts two one-line functions as it is imported, and they give the same numbers as plain Python.

    torch is as it was when this returns. EvoTorch's warnings of torch's other deprecations are not shown.
    """
    with (
        patch.object(torch.jit, "script", lambda function: function, create=True),
        warnings.catch_warnings(action="ignore"),
    ):
        import evotorch

    return evotorch
