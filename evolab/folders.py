"""Where evolab keeps things, and how files get there whole."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path


def data_folder() -> Path:
    return Path(os.environ.get("EVOLAB_DATA") or "data").expanduser()


def cache_home() -> Path:
    return Path(os.environ.get("EVOLAB_CACHE") or user_cache_path("evolab")).expanduser().absolute()


def cache_folder(part: str) -> Path:
    """One part of the cache, such as "trials", "images" or "features". All of it can be recomputed."""
    folder = cache_home() / part
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` on success, so that no reader sees half a file."""
    scratch = path.with_name(f".{uuid.uuid4().hex}.partial{path.suffix}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
