"""The cores and memory that evolab may use, which in a container or a batch job are less than the machine's."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

OWN_CGROUPS = Path("/proc/self/cgroup")
CGROUP_ROOT = Path("/sys/fs/cgroup")


def cores() -> int:
    """Counts the affinity mask and a container's CPU quota."""
    from joblib import cpu_count

    return cpu_count()


def total_memory() -> int:
    """The bytes that this process and its workers may use together."""
    return min([psutil.virtual_memory().total, *_cgroup_limits()])


def process_memory() -> int:
    """The bytes that this one process may use, which `ulimit -v` and `ulimit -d` can lower further."""
    if sys.platform == "win32":
        return total_memory()
    import resource

    caps = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    return min([total_memory(), *(cap for cap in caps if cap != resource.RLIM_INFINITY)])


def _cgroup_limits() -> Iterator[int]:
    """The memory limits of this process's control group and of those above it, in cgroup v2 and v1."""
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else ():
        _, controllers, path = line.split(":", 2)
        if not controllers:
            mount, name = CGROUP_ROOT, "memory.max"
        elif "memory" in controllers.split(","):
            mount, name = CGROUP_ROOT / "memory", "memory.limit_in_bytes"
        else:
            continue
        group = PurePosixPath(path.lstrip("/"))
        for folder in (group, *group.parents):
            # A container sees its own group at the mount and no folder below it. "max" means no limit.
            with suppress(OSError, ValueError):
                yield int((mount / folder / name).read_text())
