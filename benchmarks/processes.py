"""Running a command as a user does, in a new process with a cache of its own."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from evolab.folders import data_folder


@dataclass(frozen=True)
class Usage:
    seconds: float
    resident: int  # peak bytes, over the command and its workers together
    mapped: int  # the peak of those that are files, which the system can take back

    @property
    def memory(self) -> str:
        return f"{self.resident / 1e6:,.0f} MB"


def evolab(words: str, folder: Path) -> Usage:
    environment = os.environ | {"EVOLAB_CACHE": str(folder / "cache"), "EVOLAB_DATA": str(data_folder().absolute())}
    command, log = [sys.executable, "-m", "evolab", *words.split()], folder / "printed.txt"
    start, looked, resident, mapped = time.perf_counter(), 0.0, 0, 0
    with log.open("wb") as printed:
        process = psutil.Popen(command, cwd=folder, env=environment, stdout=printed, stderr=subprocess.STDOUT)
    while process.poll() is None:
        if (elapsed := time.perf_counter() - start) > looked:
            looked = elapsed + min(0.2, 0.03 + elapsed / 10)
            with suppress(psutil.Error):
                memory = [each.memory_info() for each in (process, *process.children(recursive=True))]
                resident = max(resident, sum(each.rss for each in memory))
                mapped = max(mapped, sum(getattr(each, "shared", 0) for each in memory))
        time.sleep(0.005)
    if process.returncode:
        raise RuntimeError(f"`evolab {words}` ended with status {process.returncode}:\n{log.read_text()}")
    return Usage(time.perf_counter() - start, resident, mapped)


def report_bytes(folder: str | Path) -> dict[str, bytes]:
    """The files that two runs of a study must agree on."""
    files = (path for path in Path(folder).rglob("*") if path.is_file() and not path.name.startswith("cost"))
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}
