"""Choosing the device that networks and searches run on."""

import ctypes
import re
import sys
import warnings
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version

from evolab.errors import InputError, unknown

DEVICES = ("auto", "cpu", "cuda", "mps")


@dataclass(frozen=True)
class Gpu:
    """A GPU that torch sees."""

    device: str  # "cuda" or "mps"; a ROCm build of torch calls AMD's GPUs "cuda" too
    index: int
    memory: int  # bytes
    problem: str = ""  # why the installed torch cannot use it


@cache
def resolve_device(name: str) -> str:
    """The device "cpu", "cuda" or "mps". "auto" takes a GPU where there is one that the installed torch can use."""
    if name not in DEVICES:
        raise unknown("device", name, DEVICES)
    if name == "cpu":
        return name
    device = choose_device(name, find_gpus(), "here")
    if device == "cuda" and (first := usable_gpus(device)[0].index):
        import torch

        torch.cuda.set_device(first)  # "cuda" would otherwise mean the first GPU, which cannot be used
    return device


def choose_device(name: str, gpus: tuple[Gpu, ...], place: str) -> str:
    """What `name` means among `gpus`, which `place` locates for the error message."""
    asked = [gpu for gpu in gpus if name in ("auto", gpu.device)]
    if usable := [gpu for gpu in asked if not gpu.problem]:
        return usable[0].device
    if name not in ("auto", "cpu"):
        reason = asked[0].problem if asked else f"torch finds no such GPU {place}."
        raise InputError(f"Device {name!r} was asked for, but {reason} Use 'cpu' or 'auto' to run without it.")
    if asked:
        print(f"Using the CPU, because {asked[0].problem}", file=sys.stderr)
    return "cpu"


def usable_gpus(device: str) -> list[Gpu]:
    """The GPUs of the kind `device` for which the installed torch has kernels."""
    return [] if device == "cpu" else [gpu for gpu in find_gpus() if gpu.device == device and not gpu.problem]


@cache
def find_gpus() -> tuple[Gpu, ...]:
    """The GPUs that torch sees. Finding them takes none of their memory."""
    if not _may_have_gpu():
        return ()
    import torch

    if torch.backends.mps.is_available():
        return (Gpu("mps", 0, torch.mps.recommended_max_memory()),)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"(?s).*capability")  # torch's many lines on what `problem` says in one
        count = torch.cuda.device_count() if torch.cuda.is_available() else 0
        return tuple(_cuda_gpu(index) for index in range(count))


def has_kernels(architecture: str, built_for: list[str]) -> bool:
    """Whether code for any of `built_for` runs on a GPU such as "sm_86" or "gfx90a"."""
    return not built_for or any(_runs_on(architecture, code) for code in built_for)


def _runs_on(architecture: str, code: str) -> bool:
    nvidia = re.fullmatch(r"(sm|compute)_(\d+)([af]?)", code)
    if not nvidia:  # AMD's code is for one chip, or for a family such as gfx10-3-generic
        family = code.removesuffix("-generic").replace("-", "")
        return architecture == code.partition(":")[0] or (code.endswith("-generic") and architecture.startswith(family))
    kind, built, suffix = nvidia[1], int(nvidia[2]), nvidia[3]
    own = int(architecture.removeprefix("sm_"))
    if suffix == "a":
        return own == built
    # Machine code runs on later GPUs of its major version. The driver compiles PTX for any later GPU.
    return own >= built and (own // 10 == built // 10 or (kind == "compute" and not suffix))


def _cuda_gpu(index: int) -> Gpu:
    import torch

    facts = torch.cuda.get_device_properties(index)
    architecture = facts.gcnArchName.partition(":")[0] if torch.version.hip else f"sm_{facts.major}{facts.minor}"
    if has_kernels(architecture, torch.cuda.get_arch_list()):
        return Gpu("cuda", index, facts.total_memory)
    problem = (
        f"torch {torch.__version__} has no kernels for the {facts.name} ({architecture}). "
        "Other builds of torch are listed at https://pytorch.org/get-started/locally/."
    )
    return Gpu("cuda", index, facts.total_memory, problem)


def _may_have_gpu() -> bool:
    """Asking this first spares a cached study the seconds that importing torch takes."""
    if sys.platform == "darwin" or "rocm" in version("torch"):
        return True
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True
