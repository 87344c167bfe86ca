"""The cores and memory that evolab may use, which in a container or a batch job are less than the machine's."""

import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import psutil

OWN_CGROUPS = Path("/proc/self/cgroup")
CGROUP_ROOT = Path("/sys/fs/cgroup")


def cores() -> int:
    """The cores in the affinity mask, or fewer under a CPU quota.

    joblib.cpu_count reads only the topmost group's quota, and imports numpy before its threads can be limited.
    """
    counts = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for group in _cgroups("cpu"):
        match _numbers(group, "cpu.max") or _numbers(group, "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period]:
                counts.append(math.ceil(quota / period))
    return min(counts)


def thread_variables(threads: int) -> dict[str, str]:
    """For a process that has not yet imported numpy or torch."""
    libraries = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
    return dict.fromkeys(libraries, str(threads))


def limit_own_threads() -> None:
    """Keep the libraries that this process has yet to import from taking more of the host's cores than they may."""
    # Threads that spin while they wait make torch many times slower as soon as another program wants a core.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    allowed = cores()
    variables = thread_variables(allowed) | {"LOKY_MAX_CPU_COUNT": str(allowed)}
    chosen_by_user = any(name in os.environ for name in variables)
    if allowed < (psutil.cpu_count(logical=False) or 1) and not chosen_by_user:
        os.environ.update(variables)


def total_memory() -> int:
    """The bytes that this process and its workers may use together."""
    limits = [limit for group in _cgroups("memory") for limit in _numbers(group, "memory.max", "memory.limit_in_bytes")]
    return min([psutil.virtual_memory().total, *limits])


def process_memory() -> int:
    """The bytes that this one process may use, which `ulimit -v` and `ulimit -d` can lower further."""
    try:
        import resource
    except ImportError:  # Windows has no ulimit
        return total_memory()
    caps = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    return min([total_memory(), *(cap for cap in caps if cap != resource.RLIM_INFINITY)])


def huge_page_variables() -> dict[str, str]:
    """Variables that give huge pages to a process that has not yet used torch. They change no result."""
    # torch otherwise faults its large tensors in afresh, 4 KB at a time, in every step.
    name = "THP_MEM_ALLOC_ENABLE"
    return {name: os.environ.get(name, "1")} if Path("/sys/kernel/mm/transparent_hugepage").exists() else {}


def _cgroups(controller: str) -> Iterator[Path]:
    """The folders of this process's control group and of those above it, in cgroup v2 and v1.

    Some may not exist: a container can be told its path on the host, and find its own group at the mount.
    """
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else ():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            mount = CGROUP_ROOT / controller if controllers else CGROUP_ROOT
            group = PurePosixPath(path.lstrip("/"))
            yield from (mount / folder for folder in (group, *group.parents))


def _numbers(group: Path, *names: str) -> list[int]:
    """The numbers in those of the files that can be read. "max" and -1, which mean no limit, are left out."""
    words = [word for name in names if os.access(group / name, os.R_OK) for word in (group / name).read_text().split()]
    return [int(word) for word in words if word.isdigit()]
