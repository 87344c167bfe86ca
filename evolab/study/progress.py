"""Progress on the terminal, with the time left."""

import sys
import time
from collections import Counter, defaultdict
from statistics import mean

from evolab.errors import for_terminal
from evolab.progress_bar import LOG_INTERVAL, clock_time


def say(message: str) -> None:
    """Tell the user something on standard error, with any control characters made harmless."""
    print(for_terminal(message), file=sys.stderr, flush=True)


class Progress:
    """Learners differ a thousandfold in time, so each one's remaining trials are costed by its own finished ones."""

    def __init__(self, what: str, owners: list[str], slots: int) -> None:
        self._what, self._total, self._slots = what, len(owners), slots
        self._left = Counter(owners)
        self._seconds: dict[str, list[float]] = defaultdict(list)
        self._logged = time.monotonic()
        self._bar = None
        if sys.stderr.isatty() and owners:
            from rich.console import Console
            from rich.progress import BarColumn, TimeElapsedColumn
            from rich.progress import Progress as Bar

            columns = (BarColumn(), TimeElapsedColumn(), "{task.description}")
            self._bar = Bar(*columns, console=Console(stderr=True), transient=True)
            self._task = self._bar.add_task(self._line(), total=self._total)
            self._bar.start()

    def advance(self, owner: str, seconds: float | None) -> None:
        """Count one finished job of `owner`. `seconds` is None if its time says nothing about the others."""
        self._left[owner] -= 1
        if seconds is not None:
            self._seconds[owner].append(seconds)
        if self._bar:
            self._bar.update(self._task, advance=1, total=self._total, description=self._line())
        elif time.monotonic() - self._logged > LOG_INTERVAL:
            self._logged = time.monotonic()
            say(self._line())

    def expect(self, left: Counter[str]) -> None:
        """Replace the numbers of jobs that are left, by owner."""
        self._total += left.total() - self._left.total()
        self._left = left

    def close(self) -> None:
        """Remove the bar."""
        if self._bar:
            self._bar.stop()

    def _line(self) -> str:
        line = f"{self._total - self._left.total()} of {self._total} {self._what}"
        if not self._seconds:
            return line
        known = {owner: mean(seconds) for owner, seconds in self._seconds.items()}
        work = sum(count * known.get(owner, mean(known.values())) for owner, count in self._left.items())
        return f"{line}, about {clock_time(work / self._slots)} left"
