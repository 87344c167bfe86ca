"""Listing and pruning the cache."""

import re
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from stat import S_ISREG

from evolab.folders import cache_home

PARTS = {
    "trials": "predictions and curves of finished fits",
    "checkpoints": "the state of unfinished fits",
    "images": "decoded datasets",
    "features": "features from pretrained backbones",
    "audits": "searches for copies and related photos",
    "plots": "drawn plots",
    "locks": "empty files that let studies take turns at a report",
}
# EVOLAB_CACHE may point at a folder of the user's, whose files can be named by digests too.
ENDINGS = {"trials": r"\.npz", "audits": r"\.npz", "features": r"\.json|\.description|\.sqlite(-journal|-wal|-shm)?"}
KEY = "[0-9a-f]{32}"
PARTIAL = rf"\.{KEY}\.partial(\.\w+)?"
IN_DATASET = rf"images\.npy|rows\.npz|lock|scratch|{PARTIAL}"


@dataclass(frozen=True)
class CacheEntry:
    """One thing in the cache, with its bytes and the time of its last use."""

    paths: list[Path]  # a database and its side files stay or go together
    size: int
    used: float


def entries(part: str) -> list[CacheEntry]:
    """What evolab has written into one part of the cache."""
    groups: dict[str, list[Path]] = {}
    for path in (cache_home() / part).glob("*"):
        with suppress(FileNotFoundError):  # another process may be replacing it
            if _is_own(part, path):
                groups.setdefault(path.name.partition("-")[0], []).append(path)
    found = []
    for paths in groups.values():
        with suppress(FileNotFoundError):
            stats = [file.lstat() for path in paths for file in (path, *path.rglob("*"))]
            # Reading marks a file's access time. A folder's says nothing, since listing it marks it too.
            used = max(max(s.st_mtime, s.st_atime if S_ISREG(s.st_mode) else 0) for s in stats)
            found.append(CacheEntry(paths, sum(s.st_size for s in stats), used))
    return found


def remove_unused(days: float) -> int:
    """Delete the entries that have not been used for `days`. Returns the bytes freed."""
    old = [entry for part in PARTS for entry in entries(part) if entry.used <= time.time() - days * 86400]
    for path in (path for entry in old for path in entry.paths):
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)
    return sum(entry.size for entry in old)


def _is_own(part: str, path: Path) -> bool:
    if path.is_symlink():
        return False
    if part != "images":
        return path.is_file() and bool(re.fullmatch(f"{KEY}({ENDINGS.get(part, '')})|{PARTIAL}", path.name))
    if not (path.is_dir() and re.fullmatch(KEY, path.name)):
        return False
    return all(re.fullmatch(IN_DATASET, file.name) for file in path.iterdir())
