"""Showing how far long work has come: as a bar in a terminal, and as occasional lines in a log."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from evolab.errors import for_terminal

LOG_INTERVAL = 20  # seconds between lines where the output is not a terminal


def clock_time(seconds: float) -> str:
    """Such as "2:05"."""
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}:{rest:02}"


@dataclass
class Stage:
    """A loop of a fit. Where a learner's parameter sets its length, `unit` is that parameter's name."""

    unit: str
    total: int
    done: float = 0
    start: float = field(default_factory=time.monotonic)


Listener = Callable[[tuple[Stage, ...]], None]
"""Is told the open stages, from the outermost on, whenever one of them begins, advances or ends."""

_stages: ContextVar[tuple[Stage, ...]] = ContextVar("stages", default=())
_listeners: ContextVar[tuple[Listener, ...]] = ContextVar("listeners", default=())


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Tell `listener` of the stages inside."""
    token = _listeners.set((*_listeners.get(), listener))
    try:
        yield
    finally:
        _listeners.reset(token)


@contextmanager
def stage(unit: str, total: int) -> Iterator[None]:
    """Mark a loop over `total` of `unit`, which calls `advance`. It shows nothing unless someone is `listening`."""
    token = _stages.set((*_stages.get(), Stage(unit, total)))
    try:
        advance(0)
        yield
    finally:
        _stages.reset(token)
    advance(0)


def advance(amount: float = 1) -> None:
    """Count finished work of the innermost stage."""
    stages = _stages.get()
    if stages:
        stages[-1].done += amount
    for listener in _listeners.get():
        listener(stages)


def status(stages: tuple[Stage, ...], now: float) -> str:
    """Such as "1 of 5 fits (about 3:10 left), 4 of 20 epochs (about 0:35 left)"."""
    parts: list[str] = []
    share = 0.0
    for own in reversed(stages):
        share = min(1.0, (own.done + share) / max(1, own.total))
        left = f" (about {clock_time((now - own.start) * (1 - share) / share)} left)" if 0 < share < 1 else ""
        parts.insert(0, f"{int(own.done + 1e-6):,} of {own.total:,} {own.unit}{left}")
    return ", ".join(parts) or "still working"


@contextmanager
def reporting(what: str) -> Iterator[None]:
    """Show the stages inside. A thread does it, so that work without any stage gives a sign of life too."""
    start, finished = time.monotonic(), threading.Event()
    latest: tuple[Stage, ...] = ()

    def note(stages: tuple[Stage, ...]) -> None:
        nonlocal latest
        latest = stages

    def line() -> str:
        now = time.monotonic()
        return for_terminal(f"{what}, {clock_time(now - start)} so far: {status(latest, now)}.")

    def log() -> None:
        # The lines thin out, so that a fit of some hours leaves about fifty.
        while not finished.wait(max(LOG_INTERVAL, (time.monotonic() - start) / 10)):
            print(line(), file=sys.stderr, flush=True)

    with listening(note), ExitStack() as stack:
        if sys.stderr.isatty():
            from rich.console import Console
            from rich.live import Live
            from rich.text import Text

            shown = Live(
                console=Console(stderr=True), get_renderable=lambda: Text(line()), transient=True, redirect_stdout=False
            )
            stack.enter_context(shown)
        else:
            thread = threading.Thread(target=log, daemon=True)
            thread.start()
            stack.callback(thread.join)
            stack.callback(finished.set)
        yield


@contextmanager
def progress_bar(
    description: str, total: int | None, delay: float = 2, in_bytes: bool = False
) -> Iterator[Callable[[int], None]]:
    """Yield a function that counts finished work. A terminal shows the bar once `delay` seconds have passed."""
    start, done, bar = time.monotonic(), 0, None
    logged = start

    def count(amount: int) -> None:
        nonlocal done, bar, logged
        done += amount
        now = time.monotonic()
        if not sys.stderr.isatty():
            if total and not in_bytes and now - logged > LOG_INTERVAL:  # a download logs its own megabytes
                logged = now
                so_far = Stage("done", total, done, start)
                print(for_terminal(f"{description}: {status((so_far,), now)}."), file=sys.stderr, flush=True)
        elif bar is None and now - start >= delay:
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
        yield count
