"""Fingerprints of plain data and of files."""

import hashlib
from pathlib import Path
from typing import Any

import msgspec


def digest(value: Any) -> str:
    encoded = value if isinstance(value, bytes) else msgspec.json.encode(value, order="sorted")
    return hashlib.sha256(encoded).hexdigest()[:32]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
