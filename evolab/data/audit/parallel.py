"""Work in batches on all cores, with results that do not depend on how many there are."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from evolab.machine import cores
from evolab.progress_bar import progress_bar

MAX_THREADS = 8  # more would only wait for the interpreter


@contextmanager
def libraries_on_one_thread() -> Iterator[None]:
    """Their own threads would contend with the batches', and would change the order of sums."""
    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with threadpool_limits(1, "blas"):
            yield
    finally:
        cv2.setNumThreads(before)


def batches(items: np.ndarray, size: int) -> list[np.ndarray]:
    """`items` in consecutive parts of at most `size`."""
    return [items[start : start + size] for start in range(0, len(items), size)]


def on_all_cores[Output](
    work: Callable[[np.ndarray], Output], parts: Sequence[np.ndarray], doing: str
) -> Iterator[Output]:
    """The result for each part, in order. A progress bar appears if that takes long."""
    threads = min(cores(), MAX_THREADS)
    progress = progress_bar(f"Audit: {doing}", sum(map(len, parts)))
    with ThreadPoolExecutor(threads) as pool, progress as advance:
        for start in range(0, len(parts), 16 * threads):  # so that few results wait, and Ctrl-C is heard soon
            running = parts[start : start + 16 * threads]
            for part, result in zip(running, pool.map(work, running), strict=True):
                advance(len(part))
                yield result
