"""Backbones' features on disk, so that each image passes through each backbone once."""

import hashlib
import json
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from evolab.fingerprints import code_fingerprint
from evolab.folders import cache_folder, replacing

BLOCK = 256  # images between two writes, so an interrupted extraction loses little
CHECKSUM_BYTES = 32
DATABASE_ERRORS = (sqlite3.DatabaseError, UnicodeDecodeError)  # the second where a message quotes damaged bytes

CACHING = ContextVar("caching", default=True)


@contextmanager
def without_cache() -> Iterator[None]:
    """Inside, every image passes through its backbone, as it does in a saved model."""
    token = CACHING.set(False)
    try:
        yield
    finally:
        CACHING.reset(token)


def cache_path(suffix: str, *key: object) -> Path:
    """A file for `key` and for the code and libraries that extract features."""
    return cache_folder("features") / (hashlib.sha256(repr((key, _code())).encode()).hexdigest()[:32] + suffix)


def read_description(path: Path) -> dict[str, Any] | None:
    """None if the file was altered since `write_description`."""
    text = _verified(path.read_bytes(), path.name.encode())
    return json.loads(text) if text else None


def write_description(path: Path, text: str) -> None:
    """Keep the JSON `text` that describes a backbone, with a checksum. A full disk is no error."""
    with suppress(OSError), replacing(path) as scratch:
        scratch.write_bytes(_with_checksum(text.encode(), path.name.encode()))


def cached_features(
    path: Path, images: np.ndarray, width: int, extract: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """float32 (N, width). Only images that `path` does not hold intact go to `extract`."""
    keys = [hashlib.sha256(repr(image.shape).encode() + image.tobytes()).digest() for image in images]
    found: dict[bytes, bytes] = {}
    with _database(path) as database:
        for key in keys:
            row = database.execute("SELECT CAST(features AS BLOB) FROM features WHERE image = ?", (key,)).fetchone()
            features = _verified(row[0], path.name.encode() + key) if row and row[0] else None
            if features:
                found[key] = features
    missing = list({key: row for row, key in enumerate(keys) if key not in found}.values())
    for start in range(0, len(missing), BLOCK):
        rows = missing[start : start + BLOCK]
        fresh = {keys[row]: features.tobytes() for row, features in zip(rows, extract(images[rows]), strict=True)}
        found |= fresh
        entries = [(key, _with_checksum(features, path.name.encode() + key)) for key, features in fresh.items()]
        with _database(path) as database:
            database.executemany("INSERT OR REPLACE INTO features VALUES (?, ?)", entries)
    return np.frombuffer(bytearray().join(found[key] for key in keys), np.float32).reshape(len(keys), width)


def _with_checksum(content: bytes, place: bytes) -> bytes:
    """The checksum covers the `place` too, so that a sound entry under another image or backbone fails it."""
    return hashlib.sha256(place + content).digest() + content


def _verified(entry: bytes, place: bytes) -> bytes | None:
    content = entry[CHECKSUM_BYTES:]
    return content if _with_checksum(content, place) == entry else None


@contextmanager
def _database(path: Path) -> Iterator[sqlite3.Connection]:
    """One transaction. A file that is damaged, deleted or on a full disk costs a new extraction and no more."""
    try:
        database = _opened(path)
    except DATABASE_ERRORS as error:
        _discard_if_damaged(path, error)
        database = _opened(":memory:")
    try:
        with closing(database), database:
            database.execute("BEGIN")
            yield database
    except DATABASE_ERRORS as error:
        _discard_if_damaged(path, error)


def _opened(path: Path | str) -> sqlite3.Connection:
    database = sqlite3.connect(path, timeout=60)
    try:
        database.execute("CREATE TABLE IF NOT EXISTS features (image BLOB PRIMARY KEY, features BLOB)")
    except DATABASE_ERRORS:
        database.close()
        raise
    return database


def _discard_if_damaged(path: Path, error: Exception) -> None:
    """A locked file or a full disk is no damage. An altered column name or version number is."""
    altered = (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_READONLY)
    if not isinstance(error, sqlite3.OperationalError) or error.sqlite_errorcode in altered:
        with suppress(OSError):
            path.unlink()


@cache
def _code() -> list[str]:
    return [code_fingerprint("evolab.backbones.backbone"), version("torch"), version("timm")]
