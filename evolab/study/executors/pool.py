"""Running jobs on this machine. Each worker is a process of its own, so a crash costs one trial."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from multiprocessing.connection import Pipe, wait
from pathlib import Path
from typing import Any

from evolab.devices import Gpu, usable_gpus
from evolab.machine import cores, huge_page_variables, thread_variables, total_memory
from evolab.study.executors.capacity import default_workers, gpu_places
from evolab.study.executors.jobs import Failure, Job
from evolab.study.executors.scheduling import POLL_SECONDS, SILENCE, Scheduler
from evolab.study.trial import TrialData


class ProcessWorker:
    """A `Worker` that is a child process."""

    def __init__(self, environment: dict[str, str], setup: tuple[Any, ...]) -> None:
        self.connection, theirs = Pipe()
        # In its own session it does not get the terminal's Ctrl-C; the pool ends it.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "evolab.study.executors.worker", str(theirs.fileno())],
            stdin=subprocess.PIPE,
            pass_fds=[theirs.fileno()],
            env=environment,
            start_new_session=True,
        )
        theirs.close()
        self._send(setup)

    def start(self, job: Job) -> None:
        """Send the job down the pipe."""
        self._send(job)

    def receive(self) -> Any:
        """The process's next message, SILENCE, or a `Failure` that says how it died."""
        alive = self.is_alive()  # a child that the learner forked can hold a dead worker's pipe open
        with suppress(EOFError, OSError):
            if self.connection.poll():
                return self.connection.recv()
            if alive:
                return SILENCE
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(5)  # lets it finish exiting, so that the status is its own
        self._kill()
        status = self._process.wait()
        if status == -signal.SIGKILL:
            cause = "its process was killed, which usually means that it ran out of memory"
            return Failure(cause, out_of_memory=True, spoils_worker=True)
        how = signal.strsignal(-status) if status < 0 else f"status {status}"
        return Failure(f"its process crashed ({how})", spoils_worker=True)

    def is_alive(self) -> bool:
        """Whether the process is still running."""
        return self._process.poll() is None

    def is_stranded(self) -> bool:
        """Always false, since a local process needs no place."""
        return False

    def end(self) -> None:
        """Kill the process and any children of it."""
        self._kill()
        self.connection.close()
        self._process.communicate()

    def _kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)

    def _send(self, message: Any) -> None:
        with suppress(ConnectionError):  # a dead worker shows when its answer is read
            self.connection.send(message)


class Pool(Scheduler):
    """`jobs` workers of `threads` threads each, dealt over the GPUs in turn."""

    def __init__(self, data: TrialData, file: Path, threads: int, device: str, jobs: int | None) -> None:
        gpus = usable_gpus(device)
        super().__init__(jobs or default_workers(cores(), threads, total_memory(), gpus))
        self._places = gpu_places(gpus) if device == "cuda" else []
        self._setup = (file, data.labels, data.units, data.classes, device)
        self._environment = os.environ | thread_variables(threads) | huge_page_variables()
        self._environment["PYTHONPATH"] = os.pathsep.join(sys.path)

    def _new_worker(self, slot: int) -> ProcessWorker:
        gpu = visibility_variables([self._places[slot % len(self._places)]]) if self._places else {}
        return ProcessWorker(self._environment | gpu, self._setup)

    def _wait(self, workers: list[ProcessWorker]) -> None:
        wait([worker.connection for worker in workers], timeout=POLL_SECONDS)


def visibility_variables(gpus: list[Gpu]) -> dict[str, str]:
    """For a new process that is to see these of this process's GPUs, and no others."""
    # ROCm reads either variable, and prefers its own.
    name = "HIP_VISIBLE_DEVICES" if "HIP_VISIBLE_DEVICES" in os.environ else "CUDA_VISIBLE_DEVICES"
    visible = os.environ.get(name)
    return {name: ",".join(visible.split(",")[gpu.index].strip() if visible else str(gpu.index) for gpu in gpus)}
