import os
from types import SimpleNamespace

import pytest

from evolab import machine
from evolab.devices import Gpu
from evolab.study.executors.capacity import GB, default_workers

V1 = "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n0::/"


@pytest.fixture
def host(tmp_path, monkeypatch):
    """A host of 64 cores and 256 GB, on which this process has these control groups."""

    def fake(own, files):
        for name, text in (files | {"own": own}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    monkeypatch.setattr(machine, "OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(machine, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(64), raising=False)
    monkeypatch.setattr("psutil.cpu_count", lambda logical: 32)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=256 * GB))
    return fake


@pytest.mark.parametrize(
    ("own", "files", "cores", "gigabytes"),
    [
        ("0::/", {"cpu.max": "250000 100000", "memory.max": 4 * GB}, 3, 4),
        ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, 64, 256),
        ("0::/job/step", {"job/cpu.max": "50000 100000", "job/memory.max": 8 * GB, "job/step/memory.max": "max"}, 1, 8),
        (V1, {"cpu/cpu.cfs_quota_us": 200000, "cpu/cpu.cfs_period_us": 100000}, 2, 256),
        (V1, {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000}, 64, 256),
        (V1, {"memory/memory.limit_in_bytes": 2 * GB}, 64, 2),
        (V1, {"memory/memory.limit_in_bytes": 2**63 - 4096, "memory/docker/abc/memory.limit_in_bytes": GB}, 64, 1),
    ],
)
def test_control_groups_limit_cores_and_memory(host, own, files, cores, gigabytes):
    host(own, files)
    assert (machine.cores(), machine.total_memory()) == (cores, gigabytes * GB)
    assert machine.process_memory() <= gigabytes * GB


def test_without_control_groups_the_whole_machine_counts(host):
    assert (machine.cores(), machine.total_memory()) == (64, 256 * GB)


@pytest.mark.parametrize(
    ("quota", "given", "expected"), [("200000", {}, "2"), ("max", {}, None), ("200000", {"OMP_NUM_THREADS": "5"}, "5")]
)
def test_the_command_keeps_its_own_threads_within_a_quota(host, monkeypatch, cli, quota, given, expected):
    host("0::/", {"cpu.max": f"{quota} 100000"})
    monkeypatch.setattr(os, "environ", dict(given))
    assert cli("fit", "--help")[0] == 0
    assert os.environ.get("OMP_NUM_THREADS") == expected
    assert os.environ["OMP_WAIT_POLICY"] == "PASSIVE"


@pytest.mark.parametrize(
    ("cores", "threads", "gigabytes", "device", "gpus", "expected"),
    [
        (16, 2, 64, "cpu", [], 8),
        (16, 1, 4, "cpu", [], 3),
        (1, 4, 1, "cpu", [], 1),
        (16, 1, 64, "cuda", [2], 1),
        (16, 1, 64, "cuda", [8], 2),
        (16, 1, 64, "cuda", [80], 8),
        (16, 1, 64, "cuda", [4, 12], 5),
        (16, 1, 8, "cuda", [80], 3),
        (2, 1, 64, "cuda", [24, 24, 24], 3),
        (8, 1, 16, "mps", [11], 3),
    ],
)
def test_cores_and_memory_decide_how_many_workers_start(cores, threads, gigabytes, device, gpus, expected):
    found = [Gpu(device, index, size * GB) for index, size in enumerate(gpus)]
    assert default_workers(cores, threads, gigabytes * GB, found) == expected
