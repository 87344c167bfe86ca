"""Running jobs on this machine. Each worker is a process of its own, so a crash costs one trial."""

import math
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from multiprocessing.connection import Pipe, wait
from pathlib import Path
from typing import Any

from evolab.memory import huge_page_variables
from evolab.study.jobs import Countdown, Failure, Job, overdue, thread_variables
from evolab.study.trial import TrialData

TRIALS_PER_GPU = 4


class Worker:
    def __init__(self, environment: dict[str, str], data: tuple[Any, ...]) -> None:
        self.connection, theirs = Pipe()
        # In its own session it does not get the terminal's Ctrl-C; the pool ends it.
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "evolab.study.worker", str(theirs.fileno())],
            stdin=subprocess.PIPE,
            pass_fds=[theirs.fileno()],
            env=environment,
            start_new_session=True,
        )
        theirs.close()
        self.send(data)

    def send(self, message: Any) -> None:
        with suppress(ConnectionError):  # a dead worker shows when its answer is read
            self.connection.send(message)

    def end(self) -> int:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.connection.close()
        self.process.communicate()
        return self.process.returncode


class Pool:
    """`jobs` workers of `threads` threads each, dealt over the GPUs in turn."""

    def __init__(self, data: TrialData, file: Path, threads: int, device: str, jobs: int | None) -> None:
        self._gpus = _gpus() if device == "cuda" else []
        most = TRIALS_PER_GPU * len(self._gpus) if self._gpus else sys.maxsize
        self.slots = jobs or max(1, len(self._gpus), min(most, cores() // threads))
        self._data = (file, data.labels, data.units, data.classes)
        self._environment = os.environ | thread_variables(threads) | huge_page_variables()
        self._environment["PYTHONPATH"] = os.pathsep.join(sys.path)
        self._workers: dict[int, Worker] = {}

    def run(self, jobs: Iterable[Job], deadline: float | None = None) -> Iterator[tuple[Job, Any]]:
        waiting = iter(jobs)
        busy: dict[int, tuple[Job, float]] = {}  # each with the time when it is overdue
        try:
            while deadline is None or time.monotonic() < deadline:
                for slot in range(self.slots):
                    if slot not in busy and (job := next(waiting, None)):
                        self._worker(slot).send(job)
                        busy[slot] = job, math.inf
                if not busy:
                    return
                wait([self._workers[slot].connection for slot in busy], timeout=0.2)
                for slot, (job, due) in list(busy.items()):
                    worker = self._workers[slot]
                    # A child that the learner forked can hold a dead worker's pipe open.
                    if worker.connection.poll() or worker.process.poll() is not None:
                        answer = self._answer(slot)
                    elif time.monotonic() > due:
                        self._workers.pop(slot).end()
                        answer = overdue(job)
                    else:
                        continue
                    if isinstance(answer, Countdown):
                        busy[slot] = job, time.monotonic() + answer.seconds
                    else:
                        del busy[slot]
                        yield job, answer
        finally:
            for slot in busy.keys() & self._workers.keys():
                self._workers.pop(slot).end()

    def close(self) -> None:
        while self._workers:
            self._workers.popitem()[1].end()

    def _worker(self, slot: int) -> Worker:
        if slot in self._workers and self._workers[slot].process.poll() is not None:
            self._workers.pop(slot).end()  # it died while idle, which is not the next job's fault
        if slot not in self._workers:
            gpu = {"CUDA_VISIBLE_DEVICES": self._gpus[slot % len(self._gpus)]} if self._gpus else {}
            self._workers[slot] = Worker(self._environment | gpu, self._data)
        return self._workers[slot]

    def _answer(self, slot: int) -> Any:
        try:
            if not self._workers[slot].connection.poll():
                raise EOFError
            answer = self._workers[slot].connection.recv()
        except (EOFError, OSError):
            with suppress(subprocess.TimeoutExpired):
                self._workers[slot].process.wait(5)  # lets it finish exiting, so that the status is its own
            status = self._workers.pop(slot).end()
            if status == -signal.SIGKILL:
                return Failure("its process was killed, which usually means that memory ran out")
            return Failure(f"its process crashed ({signal.strsignal(-status) if status < 0 else f'status {status}'})")
        if isinstance(answer, Failure) and answer.trace:
            self._workers.pop(slot).end()  # an error can leave CUDA unusable for the next trial
        return answer


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _gpus() -> list[str]:
    import torch

    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    count = torch.cuda.device_count()
    return visible.split(",")[:count] if visible else [str(index) for index in range(count)]
