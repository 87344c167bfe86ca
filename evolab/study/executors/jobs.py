"""What executors run, and what comes back when it goes wrong."""

import re
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from evolab.errors import InputError, UnavailableError, is_fault_of_machine, is_out_of_memory
from evolab.study.executors.clock import paused, working_time
from evolab.study.executors.startup import release_gpu_memory, start_up_inside
from evolab.study.trial import TrialData

START_SECONDS = 120  # for one import, or for a GPU to start


@dataclass(frozen=True)
class Job:
    """A call of `function(data, argument)` in a worker, which may take `time_limit` seconds."""

    function: Callable[[TrialData, Any], Any]
    argument: Any
    time_limit: float | None = None


@dataclass(frozen=True)
class Countdown:
    """A worker's word that it is to be ended unless it is heard from again in this time."""

    seconds: float


@dataclass(frozen=True)
class Failure:
    """Why a job has no result."""

    cause: str
    not_run: bool = False  # nothing went wrong: weights could not be had, or time ran out
    trace: str = ""
    refused: bool = False  # the input was bad
    out_of_memory: bool = False
    lost: bool = False  # its worker or node vanished, and nothing says why
    spoils_worker: bool = False  # the next job needs a new one
    own_fault: bool = False  # the job raised an error that the machine did not cause
    seconds: float = field(default=0.0, compare=False)  # until that error


class Executor(Protocol):
    """Runs jobs, up to `slots` of them at once."""

    slots: int

    def run(self, jobs: Iterable[Job | None], deadline: float | None = None) -> Iterator[tuple[Job, Any]]:
        """Each job with its result or `Failure`, as they finish. Jobs are drawn only when a slot is free.

        None among the jobs means that there are no more until a running job has finished.
        At `deadline` (by time.monotonic) running jobs are dropped and the iteration ends.
        """

    def close(self) -> None:
        """End all workers."""


def work(data: TrialData, job: Job, device: str, send: Callable[[Countdown], None] | None = None) -> Any:
    """The result of `job`, or its `Failure`. Start-up counts neither as its cost nor against its time limit."""
    start = working_time()

    def count_down(extra: float) -> None:
        if send and job.time_limit:
            send(Countdown(job.time_limit - (working_time() - start) + extra))

    @contextmanager
    def pause() -> Iterator[None]:
        count_down(START_SECONDS)
        try:
            with paused():
                yield
        finally:
            count_down(0)

    with start_up_inside(pause, device):
        answer = attempt(data, job)
    release_gpu_memory(device)
    return answer


def attempt(data: TrialData, job: Job) -> Any:
    """Run `job` in this process. An exception comes back as a `Failure`."""
    start = working_time()
    try:
        return job.function(data, job.argument)
    except SystemExit as error:
        return Failure(f"it called sys.exit({error.code!r})")
    except Exception as error:
        return replace(_failure(error), own_fault=not is_fault_of_machine(error), seconds=working_time() - start)


def _failure(error: Exception) -> Failure:
    if is_out_of_memory(error):
        place = " on the GPU" if re.search(r"CUDA|CUBLAS|CUDNN|HIP|MPS", str(error)) else ""
        return Failure(f"ran out of memory{place}", out_of_memory=True, spoils_worker=True)
    if isinstance(error, UnavailableError):
        return Failure(str(error), not_run=True)
    if isinstance(error, InputError | FloatingPointError):
        return Failure(str(error), refused=isinstance(error, InputError))
    cause = f"{type(error).__name__}: {error}".strip().splitlines()[0][:300]
    # An error can leave CUDA unusable for the next trial.
    return Failure(cause, trace="".join(traceback.format_exception(error)), spoils_worker=True)
