"""The clock that costs and time limits go by. It stands still while a worker loads its libraries."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

_stood_still = 0.0


def working_time() -> float:
    """Like `time.perf_counter`, less the time spent in `paused`."""
    return time.perf_counter() - _stood_still


@contextmanager
def paused() -> Iterator[None]:
    """Stop `working_time` for the time spent inside."""
    global _stood_still
    start = time.perf_counter()
    try:
        yield
    finally:
        _stood_still += time.perf_counter() - start
