"""What executors run, and what comes back when it goes wrong."""

import traceback
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from evolab.errors import InputError, UnavailableError
from evolab.study.trial import TrialData

START_SECONDS = 120  # for a new worker to import a learner's libraries


@dataclass(frozen=True)
class Job:
    function: Callable[[TrialData, Any], Any]
    argument: Any
    time_limit: float | None = None
    prepare: Callable[[TrialData, Any], Any] | None = None  # imports, which the time limit should not count


@dataclass(frozen=True)
class Countdown:
    """A worker's word that it is to be ended unless it is heard from again in this time."""

    seconds: float


@dataclass(frozen=True)
class Failure:
    cause: str
    not_run: bool = False  # nothing went wrong: weights could not be had, or time ran out
    trace: str = ""
    refused: bool = False  # the input was bad


class Executor(Protocol):
    slots: int

    def run(self, jobs: Iterable[Job], deadline: float | None = None) -> Iterator[tuple[Job, Any]]:
        """Each job with its result or `Failure`, as they finish. Jobs are drawn only when a slot is free.

        At `deadline` (by time.monotonic) running jobs are dropped and the iteration ends.
        """

    def close(self) -> None: ...


def messages(data: TrialData, job: Job) -> Iterator[Any]:
    """What a worker sends: countdowns, and last the job's result or `Failure`."""
    if job.time_limit:
        if job.prepare:
            yield Countdown(START_SECONDS + job.time_limit)
            attempt(data, Job(job.prepare, job.argument))  # what fails here fails in the job too
        yield Countdown(job.time_limit)
    yield attempt(data, job)


def attempt(data: TrialData, job: Job) -> Any:
    try:
        return job.function(data, job.argument)
    except UnavailableError as error:
        return Failure(str(error), not_run=True)
    except (InputError, FloatingPointError) as error:
        return Failure(str(error), refused=isinstance(error, InputError))
    except MemoryError:
        return Failure("ran out of memory")
    except SystemExit as error:
        return Failure(f"it called sys.exit({error.code!r})")
    except Exception as error:
        return Failure(f"{type(error).__name__}: {error}".strip().splitlines()[0][:300], trace=traceback.format_exc())


def overdue(job: Job) -> Failure:
    return Failure(f"passed its time limit of {job.time_limit:g} s")


def thread_variables(threads: int) -> dict[str, str]:
    libraries = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
    return dict.fromkeys(libraries, str(threads))
