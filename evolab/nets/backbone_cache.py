"""Backbones' features on disk, so that each image passes through each backbone once."""

import ast
import hashlib
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

import numpy as np

from evolab.folders import cache_folder

BLOCK = 256  # images between two writes, so an interrupted extraction loses little
EXTRACTING_MODULES = ("backbone", "backbone_weights", "counting", "inference", "state")


def cache_path(suffix: str, *key: object) -> Path:
    """A file for `key` and for the code and libraries that extract features."""
    return cache_folder("features") / (hashlib.sha256(repr((key, _code())).encode()).hexdigest()[:32] + suffix)


def cached_features(
    path: Path, images: np.ndarray, width: int, extract: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """float32 (N, width). Only images that `path` does not hold go to `extract`."""
    keys = [hashlib.sha256(repr(image.shape).encode() + image.tobytes()).digest() for image in images]
    found: dict[bytes, bytes] = {}
    with _database(path) as database:
        for key in keys:
            found.update(database.execute("SELECT * FROM features WHERE image = ?", (key,)))
    missing = list({key: row for row, key in enumerate(keys) if len(found.get(key, b"")) != 4 * width}.values())
    for start in range(0, len(missing), BLOCK):
        rows = missing[start : start + BLOCK]
        fresh = {keys[row]: features.tobytes() for row, features in zip(rows, extract(images[rows]), strict=True)}
        found |= fresh
        with _database(path) as database:
            database.executemany("INSERT OR REPLACE INTO features VALUES (?, ?)", fresh.items())
    return np.frombuffer(bytearray().join(found[key] for key in keys), np.float32).reshape(len(keys), width)


@contextmanager
def _database(path: Path) -> Iterator[sqlite3.Connection]:
    """One transaction. A file that is damaged, deleted or on a full disk costs a new extraction and no more."""
    try:
        database = _opened(path)
    except sqlite3.DatabaseError as error:
        _discard_if_damaged(path, error)
        database = _opened(":memory:")
    try:
        with closing(database), database:
            database.execute("BEGIN")
            yield database
    except sqlite3.DatabaseError as error:
        _discard_if_damaged(path, error)


def _opened(path: Path | str) -> sqlite3.Connection:
    database = sqlite3.connect(path, timeout=60)
    try:
        database.execute("CREATE TABLE IF NOT EXISTS features (image BLOB PRIMARY KEY, features BLOB)")
    except sqlite3.DatabaseError:
        database.close()
        raise
    return database


def _discard_if_damaged(path: Path, error: sqlite3.DatabaseError) -> None:
    if not isinstance(error, sqlite3.OperationalError):
        with suppress(OSError):
            path.unlink()


@cache
def _code() -> str:
    trees = [ast.dump(ast.parse(Path(__file__).with_name(f"{name}.py").read_bytes())) for name in EXTRACTING_MODULES]
    return hashlib.sha256(repr((trees, version("torch"), version("timm"))).encode()).hexdigest()
