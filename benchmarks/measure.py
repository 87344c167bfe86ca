"""What a benchmark returns, and how it times things."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from unittest import mock


@dataclass(frozen=True)
class Measurement:
    """One job, timed for evolab and its peer in the same run. Seconds are None where it could not be run."""

    job: str
    seconds: float | None
    peer: str = ""
    peer_seconds: float | None = None
    target: str = ""  # "4x", or "30 s" for a job without a peer
    quality: str = ""  # evidence that the two results are as good
    as_good: bool = True
    capture_seconds: float = 0.0  # of a run, spent on capturing CUDA graphs


def timed[Result](job: Callable[[], Result], repeats: int = 1) -> tuple[float, Result]:
    """The shortest wall time of `repeats` calls, and the last result."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = job()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


@contextmanager
def captures() -> Iterator[list[float]]:
    """Collects the seconds of each graph capture."""
    from evolab.replay import Replay

    seconds, capture = [], Replay.capture
    with mock.patch.object(Replay, "capture", lambda *given: seconds.append(timed(lambda: capture(*given))[0])):
        yield seconds


def devices() -> list[str]:
    import torch

    return ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
