"""Running jobs as Ray tasks."""

import logging
import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from evolab.errors import InputError
from evolab.study.files import PACKAGE
from evolab.study.jobs import Failure, Job, attempt, thread_variables
from evolab.study.pool import TRIALS_PER_GPU, cores
from evolab.study.trial import TrialData

RETRIES = 2
PRIVATE = {"RAY_USAGE_STATS_ENABLED": "0"}
# Ray reads this as it is imported. Without it a local cluster listens on the machine's network address.
LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


class Cluster:
    """The data goes through the object store once, and evolab and plug-ins travel with the job."""

    def __init__(
        self, address: str, data: TrialData, threads: int, device: str, jobs: int | None, plugins: list[Path]
    ) -> None:
        local = address == "local"
        os.environ.update(PRIVATE | (LOOPBACK if local else {}))
        import ray

        self._ray = ray
        runtime = {"env_vars": thread_variables(threads), "py_modules": [str(path) for path in (PACKAGE, *plugins)]}
        own: dict[str, Any] = {
            "include_dashboard": False,
            "_node_ip_address": "127.0.0.1",
            "num_cpus": max(threads, cores()),
        }
        try:
            ray.init(address, runtime_env=runtime, logging_level=logging.ERROR, **(own if local else {}))
        except (ConnectionError, ValueError) as error:
            raise InputError(f"Cannot join the Ray cluster at {address}: {error}") from error
        resources = ray.cluster_resources()
        gpus = int(resources.get("GPU", 0))
        self.device = ("cuda" if gpus else "cpu") if device == "auto" else device
        if self.device == "mps" or (self.device == "cuda" and not gpus):
            self.close()
            raise InputError(f"Device {self.device!r} was asked for, but the Ray cluster has no such GPU.")
        if max(node["Resources"].get("CPU", 0) for node in ray.nodes()) < threads:
            self.close()
            raise InputError(f"The study asks for {threads} threads a trial, and no Ray node has that many CPUs.")
        self.slots = jobs or int(resources["CPU"]) // threads
        if self.device == "cuda" and not jobs:
            self.slots = min(self.slots, TRIALS_PER_GPU * gpus)
        share = 1 / -(-self.slots // gpus) if self.device == "cuda" else 0
        self._task = ray.remote(num_cpus=threads, num_gpus=share, max_retries=RETRIES, max_calls=0)(_attempt)
        self._data = ray.put(TrialData(np.asarray(data.samples), data.labels, data.units, data.classes))

    def run(self, jobs: Iterable[Job], deadline: float | None = None) -> Iterator[tuple[Job, Any]]:
        waiting = iter(jobs)
        busy: dict[Any, Job] = {}
        try:
            while deadline is None or time.monotonic() < deadline:
                while len(busy) < self.slots and (job := next(waiting, None)):
                    busy[self._task.remote(self._data, job)] = job
                if not busy:
                    return
                for done in self._ray.wait(list(busy), timeout=0.2)[0]:
                    try:
                        answer = self._ray.get(done)
                    except self._ray.exceptions.RayError as error:
                        answer = Failure(f"its worker was lost {RETRIES + 1} times ({type(error).__name__})")
                    yield busy.pop(done), answer
        finally:
            for running in busy:
                self._ray.cancel(running, force=True)

    def close(self) -> None:
        self._ray.shutdown()


def _attempt(data: TrialData, job: Job) -> Any:
    if not job.time_limit:
        return attempt(data, job)
    # Timed here, since the driver cannot tell running from waiting for a node. A child can be killed; Ray would
    # take the end of its own worker for a loss, and retry.
    from tempfile import TemporaryDirectory

    from evolab.study.pool import Pool

    with TemporaryDirectory() as folder:
        np.save(file := Path(folder, "samples.npy"), data.samples)
        pool = Pool(data, file, int(os.environ["OMP_NUM_THREADS"]), "cpu", jobs=1)
        try:
            return next(pool.run([job]))[1]
        finally:
            pool.close()
