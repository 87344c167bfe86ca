"""Where evolab keeps things, and how files get there whole."""

import hashlib
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from platformdirs import user_cache_path

if TYPE_CHECKING:
    from filelock import BaseFileLock


def data_folder() -> Path:
    """The home of named datasets: EVOLAB_DATA, or else "data" in the working folder."""
    return Path(os.environ.get("EVOLAB_DATA") or "data").expanduser()


def cache_home() -> Path:
    """The root of the cache: EVOLAB_CACHE, or else the user's cache folder for evolab."""
    return Path(os.environ.get("EVOLAB_CACHE") or user_cache_path("evolab")).expanduser().absolute()


def cache_folder(part: str) -> Path:
    """One part of the cache, such as "trials", "images" or "features". All of it can be recomputed."""
    folder = cache_home() / part
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def checkpoint_path(key: str) -> Path:
    """The file in which the unfinished fit of the trial `key` keeps its state."""
    return cache_folder("checkpoints") / key


def lock_for(path: Path) -> "BaseFileLock":
    """Lets processes take turns at `path`, without leaving a file beside it."""
    from filelock import FileLock

    return FileLock(cache_folder("locks") / hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:32])


def numbered(path: Path, suffix: str = "") -> Iterator[Path]:
    """`path`, then NAME.2, NAME.3 and so on, each before `suffix`."""
    yield path
    for number in count(2):
        yield path.with_name(f"{path.name.removesuffix(suffix)}.{number}{suffix}")


@contextmanager
def scratch_for(path: Path) -> Iterator[Path]:
    """Yield a hidden name beside `path`, and delete whatever is left under it."""
    scratch = path.with_name(f".{uuid.uuid4().hex}.partial{path.suffix}")
    try:
        yield scratch
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` on success, so that no reader sees half a file."""
    with scratch_for(path) as scratch:
        yield scratch
        scratch.replace(path)
