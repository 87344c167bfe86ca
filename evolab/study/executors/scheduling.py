"""Dealing jobs to workers, here or on a cluster: time limits, lost workers, and retries after out-of-memory."""

import math
import os
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Protocol

from evolab.errors import InputError
from evolab.study.executors.jobs import Countdown, Failure, Job
from evolab.study.progress import say

SILENCE = object()
POLL_SECONDS = 0.2
MOST_LOSSES = 3


class Worker(Protocol):
    """Runs one job at a time, outside this process."""

    def start(self, job: Job) -> None:
        """Begin `job`, and return at once."""

    def receive(self) -> Any:
        """Its next `Countdown`, result or `Failure`, or SILENCE if it has sent none yet."""

    def is_alive(self) -> bool:
        """False once it is known to have died."""

    def is_stranded(self) -> bool:
        """Whether it cannot start, perhaps because idle workers hold its place."""

    def end(self) -> object:
        """Stop it, whatever it is doing."""


@dataclass
class _Try:
    job: Job
    losses: int = 0
    alone: bool = False
    crowd: int = 0  # the most workers that there have been while it ran
    due: float = math.inf  # its worker starts the clock, so waiting for one does not count


def require_workers() -> None:
    """Raise `InputError` on a system that cannot run workers."""
    if not hasattr(os, "killpg"):
        raise InputError(
            "evolab cannot run trials on Windows itself. Run it in WSL: https://learn.microsoft.com/windows/wsl/install"
        )


class Scheduler(ABC):
    """An `Executor` with one worker a slot. A worker stays from job to job, so it loads its libraries once."""

    def __init__(self, slots: int) -> None:
        self.slots = slots
        self._workers: dict[int, Worker] = {}

    @abstractmethod
    def _new_worker(self, slot: int) -> Worker: ...

    @abstractmethod
    def _wait(self, workers: list[Any]) -> None:
        """Return when one of `workers` has sent something, or after POLL_SECONDS."""

    def run(self, jobs: Iterable[Job | None], deadline: float | None = None) -> Iterator[tuple[Job, Any]]:
        """As `Executor.run`. A job whose worker was lost or ran out of memory is tried again."""
        waiting = (_Try(job) if job else None for job in jobs)
        retries: deque[_Try] = deque()
        busy: dict[int, _Try] = {}
        try:
            while deadline is None or time.monotonic() < deadline:
                self._fill(busy, retries, waiting)
                if not busy:
                    return
                if any(self._workers[slot].is_stranded() for slot in busy):
                    self._end(self._workers.keys() - busy.keys())
                for tried in busy.values():
                    tried.crowd = max(tried.crowd, len(self._workers))
                self._wait([self._workers[slot] for slot in busy])
                for slot, tried in list(busy.items()):
                    answer = self._answer(slot, tried)
                    if answer is SILENCE:
                        continue
                    del busy[slot]
                    retry = self._retry(tried, answer)
                    if tried.alone or (isinstance(answer, Failure) and answer.spoils_worker):
                        self._end([slot])
                    if retry:
                        retries.append(retry)
                    else:
                        yield tried.job, self._last_word(tried, answer)
        finally:
            self._end(busy)

    def close(self) -> None:
        """End all workers."""
        self._end(self._workers)

    def _fill(self, busy: dict[int, _Try], retries: deque[_Try], waiting: Iterator[_Try | None]) -> None:
        for slot in range(self.slots):
            if any(tried.alone for tried in busy.values()):
                return
            if slot in busy:
                continue
            if retries and retries[0].alone:
                if busy:
                    return
                self._end(self._workers)  # idle workers hold memory too, on a GPU as well
            tried = retries.popleft() if retries else next(waiting, None)
            if tried is None:
                return
            if slot in self._workers and not self._workers[slot].is_alive():
                self._end([slot])  # it died while idle, which is not the next job's fault
            if slot not in self._workers:
                require_workers()
                self._workers[slot] = self._new_worker(slot)
            busy[slot] = tried
            self._workers[slot].start(tried.job)

    def _answer(self, slot: int, tried: _Try) -> Any:
        message = self._workers[slot].receive()
        if isinstance(message, Countdown):
            tried.due = time.monotonic() + message.seconds
            return SILENCE
        if message is SILENCE and time.monotonic() > tried.due:
            return Failure(f"passed its time limit of {tried.job.time_limit:g} s", spoils_worker=True)
        return message

    def _retry(self, tried: _Try, answer: Any) -> _Try | None:
        if tried.alone or not isinstance(answer, Failure):
            return None
        if answer.out_of_memory:
            say("A trial ran out of memory, so it will run again alone.")
            return _Try(tried.job, tried.losses, alone=True, crowd=tried.crowd)
        if answer.lost:
            # A cluster cannot tell a crash from a kill for lack of memory, so the last try is alone too.
            losses = tried.losses + 1
            return _Try(tried.job, losses, alone=losses == MOST_LOSSES - 1, crowd=tried.crowd)
        return None

    def _last_word(self, tried: _Try, answer: Any) -> Any:
        if not tried.alone:
            return answer
        if isinstance(answer, Failure):
            if answer.out_of_memory or answer.lost:
                return replace(answer, cause=f"{answer.cause}, even when it ran alone")
        elif tried.crowd > 1 and tried.crowd // 2 < self.slots:  # it had only lacked room, as the next ones would
            self.slots = tried.crowd // 2
            say(f"To save memory, trials now run {self.slots} at a time.")
        return answer

    def _end(self, slots: Iterable[int]) -> None:
        for slot in self._workers.keys() & set(slots):
            self._workers.pop(slot).end()
