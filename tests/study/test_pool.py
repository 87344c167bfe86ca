import os
import signal
import sys
import time
from contextlib import closing
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from evolab.study.jobs import Failure, Job
from evolab.study.pool import Pool
from evolab.study.trial import TrialData
from tests.study.processes import until

ERRANDS = """
import os, time
def variable(data, name): return os.environ.get(name)
def pid(data, argument): return os.getpid()
def sleep(data, seconds): time.sleep(seconds)
def slow_import(data, argument): time.sleep(1.5)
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
    ("visible", "gpus", "jobs", "expected"), [(None, 3, None, "012"), ("5,7", 2, 4, "5577"), (None, 2, 1, "0")]
)
def test_workers_are_dealt_over_the_gpus(errands, monkeypatch, visible, gpus, jobs, expected):
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=SimpleNamespace(device_count=lambda: gpus)))
    monkeypatch.setattr("evolab.study.pool.cores", lambda: 2)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    with pool("cuda", jobs) as workers:
        answers = workers.run([Job(errands.variable, "CUDA_VISIBLE_DEVICES")] * workers.slots)
        assert "".join(sorted(gpu for _, gpu in answers)) == expected


def test_a_time_limit_counts_the_job_but_not_its_imports(errands):
    with pool() as workers:
        jobs = [Job(errands.sleep, 600, 1), Job(errands.sleep, 0, 1, errands.slow_import)]
        assert [answer for _, answer in workers.run(jobs)] == [Failure("passed its time limit of 1 s"), None]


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
