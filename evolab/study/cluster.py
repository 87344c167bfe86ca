"""Running jobs as Ray tasks."""

import logging
import math
import os
import socket
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from evolab.errors import InputError
from evolab.folders import cache_folder
from evolab.study.files import PACKAGE
from evolab.study.jobs import Countdown, Failure, Job, messages, overdue, thread_variables
from evolab.study.pool import TRIALS_PER_GPU, cores
from evolab.study.sources import DISTRIBUTIONS, versions
from evolab.study.trial import Trial, TrialData

RETRIES = 2
# Ray asks a cloud's metadata service about any TPU that it detects.
NO_TPU = {"TPU": 0}


@contextmanager
def loopback_only() -> Iterator[None]:
    """Ray nodes started inside this listen on loopback alone, and contact no other host."""
    from unittest.mock import patch

    variables = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    with (
        # Ray reads the first variable as it is imported, which may have happened already.
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        # Even with the dashboard and usage reports off, this server asks three clouds' metadata services where it is.
        patch("ray._private.node.Node.start_api_server"),
        patch.dict(os.environ, variables),
    ):
        yield


@dataclass
class _Running:
    job: Job
    losses: int = 0
    due: float = math.inf  # its worker starts the clock, so waiting for a node does not count


class Cluster:
    """The data goes through the object store once, and evolab and plug-ins travel with the job."""

    def __init__(
        self, address: str, data: TrialData, threads: int, device: str, jobs: int | None, plugins: list[Path]
    ) -> None:
        if "://" in address:
            raise InputError(f"--ray takes local, auto or HOST:PORT, not {address}. Run it on one of the nodes.")
        import ray

        if ray.is_initialized():
            raise InputError("This process is already connected to Ray. Call ray.shutdown() before the study.")
        self._ray = ray
        with ExitStack() as stack:
            if address == "local":
                stack.enter_context(loopback_only())
            stack.callback(ray.shutdown)
            self._connect(address, threads, plugins)
            resources = ray.cluster_resources()
            gpus = int(resources.get("GPU", 0))
            self.device = ("cuda" if gpus else "cpu") if device == "auto" else device
            if self.device == "mps" or (self.device == "cuda" and not gpus):
                raise InputError(f"Device {self.device!r} was asked for, but the Ray cluster has no such GPU.")
            room = sum(int(node["Resources"].get("CPU", 0)) // threads for node in ray.nodes() if node["Alive"])
            if not room:
                raise InputError(f"The study asks for {threads} threads a trial, and no Ray node has that many CPUs.")
            self.slots = jobs or (min(room, TRIALS_PER_GPU * gpus) if self.device == "cuda" else room)
            share = 1 / math.ceil(self.slots / gpus) if self.device == "cuda" else 0
            self._task = ray.remote(num_cpus=threads, num_gpus=share, max_retries=0, max_calls=0)(_serve)
            self._data = ray.put(TrialData(np.asarray(data.samples), data.labels, data.units, data.classes))
            self._versions = versions(frozenset(DISTRIBUTIONS))
            self._stack = stack.pop_all()

    def run(self, jobs: Iterable[Job], deadline: float | None = None) -> Iterator[tuple[Job, Any]]:
        waiting = iter(jobs)
        busy: dict[Any, _Running] = {}
        try:
            while deadline is None or time.monotonic() < deadline:
                while len(busy) < self.slots and (job := next(waiting, None)):
                    busy[self._submit(job)] = _Running(job)
                if not busy:
                    return
                self._ray.wait(list(busy), timeout=0.2)
                for stream, running in list(busy.items()):
                    if self._ray.wait([stream], timeout=0)[0]:
                        try:
                            answer = self._ray.get(next(stream))
                        except self._ray.exceptions.RayError as error:
                            if running.losses < RETRIES:
                                del busy[stream]
                                busy[self._submit(running.job)] = _Running(running.job, running.losses + 1)
                                continue
                            answer = Failure(f"its worker was lost {RETRIES + 1} times ({type(error).__name__})")
                    elif time.monotonic() > running.due:
                        self._ray.cancel(stream, force=True)
                        answer = overdue(running.job)
                    else:
                        continue
                    if isinstance(answer, Countdown):
                        running.due = time.monotonic() + answer.seconds
                        continue
                    if isinstance(answer, Failure) and answer.trace:
                        self._ray.cancel(stream, force=True)  # an error can leave CUDA unusable for the next trial
                    yield busy.pop(stream).job, answer
        finally:
            for stream in busy if self._ray.is_initialized() else ():
                self._ray.cancel(stream, force=True)

    def close(self) -> None:
        self._stack.close()

    def _submit(self, job: Job) -> Any:
        return self._task.remote(self._data, job, self._versions)

    def _connect(self, address: str, threads: int, plugins: list[Path]) -> None:
        variables = thread_variables(threads) | {"EVOLAB_OFFLINE": os.environ.get("EVOLAB_OFFLINE", "")}
        # A compiled package would not work away from its libraries: it must be installed on the nodes.
        modules = [str(path) for path in (PACKAGE, *plugins) if not any(path.rglob("*.so"))]
        options: dict[str, Any] = {"runtime_env": {"env_vars": variables, "py_modules": modules}}
        if address == "local":
            options |= {"include_dashboard": False, "num_cpus": max(threads, cores()), "resources": NO_TPU}
        try:
            if address not in ("local", "auto"):  # Ray itself would go on trying for minutes
                host, _, port = address.rpartition(":")
                if not (host and port.isdigit()):
                    raise ValueError("write it as HOST:PORT, such as 10.0.0.5:6379.")
                socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
            self._ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **options)
        except (OSError, ValueError, RuntimeError, self._ray.exceptions.RayError) as error:
            raise InputError(f"Cannot join the Ray cluster at {address}: {error}") from error


def _serve(data: TrialData, job: Job, expected: dict[str, list[str]]) -> Iterator[Any]:
    # The trial will be stored under the driver's versions.
    for library, found in versions(frozenset(expected)).items():
        if found and expected[library] and found != expected[library]:
            yield Failure(f"a Ray node has {library} {found[0]}, not {expected[library][0]}; install the same one")
            return
    for message in messages(data, job):
        if isinstance(message, Trial):
            (cache_folder("checkpoints") / job.argument.key).unlink(missing_ok=True)
        yield message
    if isinstance(message, Failure) and message.trace:
        time.sleep(60)  # the driver ends this process once it has the answer
