"""Listing and pruning the cache."""

import re
import shutil
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from evolab.folders import cache_home

PARTS = {
    "trials": "predictions and curves of finished fits",
    "checkpoints": "the last epoch of unfinished fits",
    "images": "decoded datasets",
    "features": "features from pretrained backbones",
    "audits": "duplicate searches",
    "plots": "drawn plots",
}
# EVOLAB_CACHE may point at a folder that has an images/ of the user's own.
OWN_NAME = re.compile(r"\.?[0-9a-f]{32}(\..*|-.*)?")


@dataclass(frozen=True)
class Entry:
    path: Path
    size: int
    used: float


def entries(part: str) -> list[Entry]:
    found = []
    for path in (cache_home() / part).glob("*"):
        if OWN_NAME.fullmatch(path.name):
            with suppress(FileNotFoundError):  # another process may be replacing it
                stats = [file.stat() for file in (path, *path.rglob("*"))]
                found.append(Entry(path, sum(s.st_size for s in stats), max(s.st_mtime for s in stats)))
    return found


def remove_unused(days: float) -> int:
    """Returns the bytes freed."""
    old = [entry for part in PARTS for entry in entries(part) if entry.used <= time.time() - days * 86400]
    for entry in old:
        if entry.path.is_dir():
            shutil.rmtree(entry.path, ignore_errors=True)
        else:
            entry.path.unlink(missing_ok=True)
    return sum(entry.size for entry in old)
