"""A progress bar for work that may take long."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from evolab.errors import for_terminal


@contextmanager
def progress_bar(
    description: str, total: int | None, delay: float = 2, in_bytes: bool = False
) -> Iterator[Callable[[int], None]]:
    """Yield a function that counts finished work. A terminal shows the bar once `delay` seconds have passed."""
    start, done, bar = time.monotonic(), 0, None

    def advance(amount: int) -> None:
        nonlocal done, bar
        done += amount
        if bar is None and sys.stderr.isatty() and time.monotonic() - start >= delay:
            from rich import console, progress

            bar = progress.Progress(
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(),
                progress.DownloadColumn() if in_bytes else progress.MofNCompleteColumn(),
                progress.TimeRemainingColumn(),
                console=console.Console(stderr=True),
                transient=True,
                redirect_stdout=False,
            )
            bar.add_task(for_terminal(description), total=total, completed=done)
            stack.enter_context(bar)
        if bar is not None:
            bar.update(bar.task_ids[0], completed=done)

    with ExitStack() as stack:
        yield advance
