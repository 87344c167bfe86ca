import os
import signal
import sys
import time
from contextlib import closing
from importlib import import_module
from pathlib import Path

import numpy as np
import psutil
import pytest

from evolab.devices import Gpu
from evolab.study.executors.capacity import GB
from evolab.study.executors.jobs import Failure, Job
from evolab.study.executors.pool import Pool
from evolab.study.trial import TrialData
from tests.study.processes import until

ERRANDS = """
import os, signal, time, psutil
def variable(data, name): return os.environ.get(name)
def pid(data, argument): return os.getpid()
def sleep(data, seconds): time.sleep(seconds)
def slow_import(data, then):
    import slow_library
    time.sleep(then)
def needs_room(data, how):
    # Runs out of memory while any other worker lives, even an idle one.
    parent = psutil.Process().parent()
    if how == "always" or sum("evolab.study.executors.worker" in each.cmdline() for each in parent.children()) > 1:
        if how == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        raise MemoryError
    return "done"
"""


@pytest.fixture
def errands(project):
    Path("errands.py").write_text(ERRANDS)
    sys.path.append(str(project))
    yield import_module("errands")
    del sys.modules["errands"]


def pool(device="cpu", jobs=1):
    np.save("samples.npy", rows := np.arange(4))
    return closing(Pool(TrialData(rows, rows, rows, 4), Path("samples.npy"), 1, device, jobs))


@pytest.mark.parametrize(
    ("variable", "visible", "gigabytes", "jobs", "expected"),
    [
        ("CUDA", None, {0: 24, 1: 24, 2: 24}, None, "012"),
        ("CUDA", "5, 7", {0: 24, 1: 24}, 4, "5577"),
        ("CUDA", None, {0: 4, 1: 24}, 4, "0111"),
        ("CUDA", None, {0: 4}, None, "0"),
        ("CUDA", "5,7", {1: 24}, None, "77"),  # torch cannot use the first
        ("HIP", "2,3", {0: 24, 1: 24}, None, "23"),
    ],
)
def test_workers_are_dealt_over_the_gpus(errands, monkeypatch, variable, visible, gigabytes, jobs, expected):
    gpus = [Gpu("cuda", index, size * GB) for index, size in gigabytes.items()]
    monkeypatch.setattr("evolab.study.executors.pool.usable_gpus", lambda device: gpus)
    monkeypatch.setattr("evolab.study.executors.pool.cores", lambda: 2)
    monkeypatch.setattr("evolab.study.executors.pool.total_memory", lambda: 64 * GB)
    for maker in ("CUDA", "HIP"):
        monkeypatch.delenv(f"{maker}_VISIBLE_DEVICES", raising=False)
    if visible:
        monkeypatch.setenv(f"{variable}_VISIBLE_DEVICES", visible)
    with pool("cuda", jobs) as workers:
        answers = workers.run([Job(errands.variable, f"{variable}_VISIBLE_DEVICES")] * workers.slots)
        assert "".join(sorted(gpu for _, gpu in answers)) == expected


@pytest.mark.parametrize(("then", "cause"), [(0, None), (600, "passed its time limit of 2 s")])
def test_a_time_limit_counts_the_job_but_not_its_imports(errands, then, cause):
    Path("slow_library.py").write_text("import time\ntime.sleep(3)")
    with pool() as workers:
        ((_, answer),) = workers.run([Job(errands.slow_import, then, time_limit=2)])
    assert (answer and answer.cause) == cause


@pytest.mark.parametrize(
    ("how", "expected", "slots"),
    [("raised", "done", 1), ("killed", "done", 1), ("always", "ran out of memory, even when it ran alone", 2)],
)
def test_a_job_that_runs_out_of_memory_is_tried_again_with_no_other_worker(errands, how, expected, slots):
    with pool(jobs=2) as workers:
        list(workers.run([Job(errands.pid, None)] * 2))
        ((_, answer),) = workers.run([Job(errands.needs_room, how)])
        assert (answer.cause if isinstance(answer, Failure) else answer, workers.slots) == (expected, slots)


def test_a_worker_that_died_while_idle_costs_no_job(errands):
    with pool() as workers:
        ((_, first),) = workers.run([Job(errands.pid, None)])
        os.kill(first, signal.SIGKILL)
        until(lambda: os.waitid(os.P_PID, first, os.WEXITED | os.WNOHANG | os.WNOWAIT))
        ((_, second),) = workers.run([Job(errands.pid, None)])
        assert second != first
        assert psutil.pid_exists(second)
    assert not psutil.pid_exists(second)


def test_a_deadline_ends_running_jobs(errands):
    with pool() as workers:
        ((_, pid),) = workers.run([Job(errands.pid, None)])
        assert not list(workers.run([Job(errands.sleep, 600)], time.monotonic() + 0.1))
        assert not psutil.pid_exists(pid)
