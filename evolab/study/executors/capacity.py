"""How many workers start by default. The scheduler lowers the number if memory runs out all the same."""

from collections.abc import Sequence

from evolab.devices import Gpu

GB = 10**9
GPU_MEMORY_A_TRIAL = 3 * GB  # a CUDA context, and a small network's training or a backbone's batch
MOST_TRIALS_A_GPU = 8  # processes take turns on a GPU, so more of them only make each one slower
MEMORY_A_WORKER = {"cpu": GB, "cuda": 2 * GB, "mps": GB}  # of the machine's own, with the libraries loaded
MEMORY_OF_THE_COMMAND = GB


def trials_on(gpu: Gpu) -> int:
    """How many trials have room on this GPU at once."""
    return max(1, min(MOST_TRIALS_A_GPU, gpu.memory // GPU_MEMORY_A_TRIAL))


def gpu_places(gpus: Sequence[Gpu]) -> list[Gpu]:
    """The GPUs in turn, each as often as it has room for a trial."""
    return [gpu for turn in range(MOST_TRIALS_A_GPU) for gpu in gpus if turn < trials_on(gpu)]


def default_workers(cores: int, threads: int, memory: int, gpus: Sequence[Gpu]) -> int:
    """For one machine. `gpus` is empty where trials run on the CPU."""
    workers = cores // threads
    if gpus:
        workers = max(len(gpus), min(workers, len(gpu_places(gpus))))
    each = MEMORY_A_WORKER[gpus[0].device if gpus else "cpu"]
    return max(1, min(workers, (memory - MEMORY_OF_THE_COMMAND) // each))
