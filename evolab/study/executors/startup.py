"""Telling a worker's start-up from its work.

Learners, plug-ins and torch itself import libraries in the middle of a fit, and only the fit knows which it needs.
So nothing is imported in advance: each import is caught as it happens.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_started_devices = {"cpu"}


@contextmanager
def start_up_inside(pause: Callable[[], AbstractContextManager[None]], device: str) -> Iterator[None]:
    """Run this thread's imports inside `pause()`, and with them the start of `device` once torch is imported."""
    # Every first import of a module passes through this function. Python has no public hook for an import's end.
    machinery: Any = sys.modules["_frozen_importlib"]
    load, owner = machinery._load_unlocked, (os.getpid(), threading.get_ident())
    loading = False

    @contextmanager
    def starting() -> Iterator[None]:
        nonlocal loading
        with pause():
            loading = True
            try:
                yield
                _start_device(device)
            finally:
                loading = False

    def load_paused(spec: ModuleSpec) -> ModuleType:
        if loading or (os.getpid(), threading.get_ident()) != owner:  # a forked child inherits this hook
            return load(spec)
        with starting():
            return load(spec)

    with starting():
        pass  # torch may have been imported between jobs
    machinery._load_unlocked = load_paused
    try:
        yield
    finally:
        machinery._load_unlocked = load


def _start_device(device: str) -> None:
    """A GPU's first kernel makes its context, and the first product and convolution load cuBLAS and cuDNN."""
    torch = sys.modules.get("torch")
    if torch and device not in _started_devices:
        _started_devices.add(device)
        with suppress(RuntimeError):  # if the job needs the device, it meets the same error and reports it
            ones = torch.ones(1, 1, 8, 8, device=device)
            torch.nn.functional.conv2d(ones @ ones, ones).item()


def release_gpu_memory(device: str) -> None:
    """torch keeps the memory that a job has freed, where the other workers cannot use it."""
    torch = sys.modules.get("torch")
    if torch and device != "cpu":
        with suppress(RuntimeError):  # after a CUDA error; the job's failure names it, and the worker is ended
            getattr(torch, device).empty_cache()
