"""What executors run, and what comes back when it goes wrong."""

import traceback
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from evolab.errors import InputError, UnavailableError
from evolab.study.trial import TrialData


@dataclass(frozen=True)
class Job:
    function: Callable[[TrialData, Any], Any]
    argument: Any
    time_limit: float | None = None


@dataclass(frozen=True)
class Failure:
    cause: str
    not_run: bool = False  # nothing went wrong: weights could not be had, or time ran out
    trace: str = ""


class Executor(Protocol):
    slots: int

    def run(self, jobs: Iterable[Job], deadline: float | None = None) -> Iterator[tuple[Job, Any]]:
        """Each job with its result or `Failure`, as they finish. Jobs are drawn only when a slot is free.

        At `deadline` (by time.monotonic) running jobs are dropped and the iteration ends.
        """

    def close(self) -> None: ...


def attempt(data: TrialData, job: Job) -> Any:
    try:
        return job.function(data, job.argument)
    except UnavailableError as error:
        return Failure(str(error), not_run=True)
    except (InputError, FloatingPointError) as error:
        return Failure(str(error))
    except MemoryError:
        return Failure("ran out of memory")
    except Exception as error:
        return Failure(f"{type(error).__name__}: {error}".strip().splitlines()[0][:300], trace=traceback.format_exc())


def overdue(job: Job) -> Failure:
    return Failure(f"passed its time limit of {job.time_limit:g} s")


def thread_variables(threads: int) -> dict[str, str]:
    libraries = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
    return dict.fromkeys(libraries, str(threads))
