"""Running jobs on Ray, with one actor for each worker."""

import logging
import math
import os
import socket
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from queue import Queue
from typing import Any
from unittest.mock import patch

import numpy as np

from evolab.devices import Gpu, choose_device, find_gpus, resolve_device, usable_gpus
from evolab.errors import InputError, is_out_of_memory
from evolab.fingerprints import PACKAGE
from evolab.folders import checkpoint_path
from evolab.machine import cores, thread_variables
from evolab.study.executors.capacity import default_workers
from evolab.study.executors.jobs import Countdown, Failure, Job, work
from evolab.study.executors.pool import visibility_variables
from evolab.study.executors.scheduling import POLL_SECONDS, SILENCE, Scheduler, require_workers
from evolab.study.identity.plugins import DISTRIBUTIONS
from evolab.study.identity.sources import versions
from evolab.study.trial import Trial, TrialData

STRANDED_SECONDS = 10
# Ray may otherwise hide the GPUs from a task that reserves none.
SHOW_ALL_GPUS = {f"RAY_EXPERIMENTAL_NOSET_{name}_VISIBLE_DEVICES": "1" for name in ("CUDA", "HIP")}
# Ray asks a cloud's metadata service about any TPU that it detects.
NO_TPU = {"TPU": 0}


@contextmanager
def loopback_only() -> Iterator[None]:
    """Ray nodes started inside this listen on loopback alone, and contact no other host."""
    variables = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    with (
        # Ray reads the first variable as it is imported, which may have happened already.
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        # Even with the dashboard and usage reports off, this server asks three clouds' metadata services where it is.
        patch("ray._private.node.Node.start_api_server"),
        patch.dict(os.environ, variables),
    ):
        yield


class RayWorker:
    """A `Worker` that is a Ray actor."""

    def __init__(self, ray: Any, actor: Any) -> None:
        self._ray, self._actor = ray, actor
        self._made, self._ready = time.monotonic(), actor.ready.remote()
        self.stream: Any = None

    def start(self, job: Job) -> None:
        """Send the job to the actor."""
        self.stream = self._actor.serve.remote(job)

    def receive(self) -> Any:
        """The actor's next message, SILENCE, or a `Failure` if Ray has lost it."""
        if not self._ray.wait([self.stream], timeout=0)[0]:
            return SILENCE
        try:
            return self._ray.get(next(self.stream))
        except self._ray.exceptions.RayError as error:
            if is_out_of_memory(error):  # Ray's own monitor ended it
                return Failure("ran out of memory", out_of_memory=True, spoils_worker=True)
            cause = "its worker was lost (it crashed or ran out of memory, or its node went down)"
            return Failure(cause, lost=True, spoils_worker=True)

    def is_alive(self) -> bool:
        """Always true. A death shows at the next job, which is then tried again."""
        return True

    def is_stranded(self) -> bool:
        """Whether Ray has still found no place for the actor."""
        return time.monotonic() - self._made > STRANDED_SECONDS and not self._ray.wait([self._ready], timeout=0)[0]

    def end(self) -> None:
        """Kill the actor."""
        if self._ray.is_initialized():
            self._ray.kill(self._actor)


class Cluster(Scheduler):
    """The data goes through the object store once, and evolab and plug-ins travel with the job."""

    def __init__(
        self, address: str, data: TrialData, threads: int, device: str, jobs: int | None, plugins: list[Path]
    ) -> None:
        if "://" in address:
            raise InputError(f"--ray takes local, auto or HOST:PORT, not {address}. Run it on one of the nodes.")
        require_workers()
        import ray

        if ray.is_initialized():
            raise InputError("This process is already connected to Ray. Call ray.shutdown() before the study.")
        self._ray, self._threads = ray, threads
        with ExitStack() as stack:
            if address == "local":
                device = resolve_device(device)
                stack.enter_context(loopback_only())
                if device == "cuda":
                    stack.enter_context(patch.dict(os.environ, visibility_variables(usable_gpus(device))))
            stack.callback(ray.shutdown)
            self._connect(address, threads, device, plugins)
            nodes = {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}
            nodes = {node: resources for node, resources in nodes.items() if resources.get("CPU", 0) >= threads}
            if not nodes:
                raise InputError(f"The study asks for {threads} threads a trial, and no Ray node has that many CPUs.")
            self.device, self._gpus = cluster_device(device, {} if device == "cpu" else self._ask_for_gpus(nodes))
            super().__init__(jobs or sum(self._room(node, nodes[node]) for node in self._gpus or nodes))
            self._actor = ray.remote(_Server)
            self._data = ray.put(TrialData(np.asarray(data.samples), data.labels, data.units, data.classes))
            self._versions = versions(frozenset(DISTRIBUTIONS))
            self._stack = stack.pop_all()

    def close(self) -> None:
        """End the workers, and disconnect from Ray."""
        with self._stack:
            super().close()

    def _new_worker(self, slot: int) -> RayWorker:
        options: dict[str, Any] = {"num_cpus": self._threads}
        if self._gpus:
            count = sum(map(len, self._gpus.values()))
            options["num_gpus"] = 1 / math.ceil(self.slots / count)
            options["label_selector"] = {"ray.io/node-id": f"in({','.join(self._gpus)})"}
        return RayWorker(self._ray, self._actor.options(**options).remote(self._data, self.device, self._versions))

    def _wait(self, workers: list[RayWorker]) -> None:
        self._ray.wait([worker.stream for worker in workers], timeout=POLL_SECONDS)

    def _ask_for_gpus(self, nodes: dict[str, dict[str, float]]) -> dict[str, tuple[Gpu, ...]]:
        """Ray says "GPU" for every maker's, so each node's own torch is asked what they are."""
        task = self._ray.remote(num_cpus=0, max_calls=1, runtime_env={"env_vars": SHOW_ALL_GPUS})(_node_gpus)
        asked = {
            node: task.options(label_selector={"ray.io/node-id": node}).remote()
            for node, resources in nodes.items()
            if resources.get("GPU")
        }
        try:
            return {node: self._ray.get(answer)[: int(nodes[node]["GPU"])] for node, answer in asked.items()}
        except self._ray.exceptions.RayError as error:
            raise InputError(f"Cannot ask the Ray nodes about their GPUs: {error}") from error

    def _room(self, node: str, resources: dict[str, float]) -> int:
        gpus = self._gpus.get(node, ())
        if gpus:  # every worker reserves the same share of a GPU, so the cluster's smallest sets the number on each
            smallest = min((gpu for own in self._gpus.values() for gpu in own), key=lambda gpu: gpu.memory)
            gpus = (smallest,) * len(gpus)
        cpus = int(resources["CPU"])
        return min(cpus // self._threads, default_workers(cpus, self._threads, int(resources.get("memory", 0)), gpus))

    def _connect(self, address: str, threads: int, device: str, plugins: list[Path]) -> None:
        variables = thread_variables(threads) | {"EVOLAB_OFFLINE": os.environ.get("EVOLAB_OFFLINE", "")}
        # A compiled package would not work away from its libraries: it must be installed on the nodes.
        modules = [str(path) for path in (PACKAGE, *plugins) if not any(path.rglob("*.so"))]
        options: dict[str, Any] = {"runtime_env": {"env_vars": variables, "py_modules": modules}}
        if address == "local":
            options |= {"include_dashboard": False, "num_cpus": max(threads, cores()), "resources": NO_TPU}
            options["num_gpus"] = len(usable_gpus(device))
        try:
            if address not in ("local", "auto"):  # Ray itself would go on trying for minutes
                host, _, port = address.rpartition(":")
                if not (host and port.isdigit()):
                    raise ValueError("write it as HOST:PORT, such as 10.0.0.5:6379.")
                socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
            self._ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **options)
        except (OSError, ValueError, RuntimeError, self._ray.exceptions.RayError) as error:
            raise InputError(f"Cannot join the Ray cluster at {address}: {error}") from error


def cluster_device(name: str, found: dict[str, tuple[Gpu, ...]]) -> tuple[str, dict[str, tuple[Gpu, ...]]]:
    """The device that `name` means on nodes with these GPUs, and the GPUs of the nodes that can serve it."""
    # Ray chooses among a node's GPUs, so one that torch cannot use rules out the node.
    problems = {node: next((gpu.problem for gpu in gpus if gpu.problem), "") for node, gpus in found.items()}
    every = [replace(gpu, problem=problems[node]) for node, gpus in found.items() for gpu in gpus]
    device = choose_device(name, tuple(sorted(every, key=lambda gpu: gpu.device)), "on the Ray cluster")
    serving = [node for node, gpus in found.items() if gpus and gpus[0].device == device and not problems[node]]
    return device, {node: found[node] for node in serving}


def _node_gpus() -> tuple[Gpu, ...]:
    return find_gpus()


class _Server:
    """The actor behind a `RayWorker`."""

    def __init__(self, data: TrialData, device: str, expected: dict[str, list[str]]) -> None:
        self._data, self._device, self._expected = data, device, expected

    def ready(self) -> None:
        """Returns once Ray has found this actor a place."""

    def serve(self, job: Job) -> Iterator[Any]:
        # The trial will be stored under the driver's versions.
        for library, found in versions(frozenset(self._expected)).items():
            expected = self._expected[library]
            if found and expected and found != expected:
                yield Failure(f"a Ray node has {library} {found[0]}, not {expected[0]}; install the same one")
                return
        if job.time_limit:
            yield from self._with_countdowns(job)
        else:
            yield self._answer(job, None)

    def _with_countdowns(self, job: Job) -> Iterator[Any]:
        """Only a generator can send to the driver, so the job runs in a thread beside this one."""
        messages: Queue[Countdown | None] = Queue()

        def send(countdown: Countdown) -> None:
            messages.put(countdown)
            messages.join()  # the job may go on to hold the GIL for ever

        with ThreadPoolExecutor(1) as thread:
            answer = thread.submit(self._answer, job, send)
            answer.add_done_callback(lambda _: messages.put(None))
            while countdown := messages.get():
                yield countdown
                messages.task_done()
        yield answer.result()

    def _answer(self, job: Job, send: Callable[[Countdown], None] | None) -> Any:
        answer = work(self._data, job, self._device, send)
        if isinstance(answer, Trial):
            checkpoint_path(job.argument.key).unlink(missing_ok=True)
        return answer
