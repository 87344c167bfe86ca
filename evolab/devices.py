"""Choosing the device that networks and searches run on."""

import ctypes
import sys
from functools import cache

from evolab.errors import InputError, unknown

DEVICES = ("auto", "cpu", "cuda", "mps")


@cache
def resolve_device(name: str) -> str:
    """ "cpu", "cuda" or "mps"; "auto" takes a GPU where there is one."""
    if name not in DEVICES:
        raise unknown("device", name, DEVICES)
    if name == "cpu":
        return name
    best = _best_device()
    if name not in ("auto", best):
        raise InputError(f"Device {name!r} was asked for, but torch finds no such GPU here. Use 'cpu' or 'auto'.")
    return best


def _best_device() -> str:
    if sys.platform != "darwin":
        # Asking for the driver first spares a cached study the seconds that importing torch takes.
        try:
            ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
        except OSError:
            return "cpu"
    import torch

    return "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
