"""What a benchmark returns, and how it times things."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

Result = TypeVar("Result")


@dataclass(frozen=True)
class Measurement:
    """One job, timed for evolab and its peer in the same run. Seconds are None where it could not be run."""

    job: str
    seconds: float | None
    peer: str = ""
    peer_seconds: float | None = None
    target: str = ""  # "4x", or "30 s" for a job without a peer
    quality: str = ""  # evidence that the two results are as good


def timed(job: Callable[[], Result], repeats: int = 1) -> tuple[float, Result]:
    """The shortest wall time of `repeats` calls, and the last result."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = job()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def devices() -> list[str]:
    import torch

    return ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
