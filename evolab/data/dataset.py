"""Labelled images, or a feature table, as every other layer sees them."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

PixelRange = tuple[int, int]
"""The values that become black and white, in pictures of more than 8 bits."""
FULL_RANGE = (0, 65535)
HASH = "<u8"  # the head of a digest, where all of it would take too much room


@dataclass(frozen=True)
class Skipped:
    """A file, folder, row or column that could not be used."""

    name: str
    reason: str


@dataclass(frozen=True)
class Form:
    """How a model's training data were read, which new samples have to follow."""

    shape: tuple[int, ...]  # of one sample: (H, W, C), or (F,) in a feature table
    columns: tuple[str, ...] = ()  # the features of a table, by name
    pixel_range: PixelRange | None = None  # how pictures of more than 8 bits were scaled, if there were any

    @property
    def features(self) -> tuple[str, ...]:
        """The columns of a table, with a name for each even if it came as an array. Images have none."""
        if len(self.shape) > 1:
            return ()
        return self.columns or tuple(f"x{column}" for column in range(self.shape[0]))


@dataclass(frozen=True, eq=False)
class Dataset:
    """Labelled images or a feature table, as `evolab.load` returns them.

    Attributes:
        images: A read-only memory map: uint8 (N, H, W, C), or float32 (N, F) for a feature table.
        labels: For each row, the position of its class in `classes`.
        classes: The names of the classes.
        names: The name of each row, such as its file's.
        split: "train", "validation" or "test" for each row, or None if the source has no split.
        groups: A number for each row, from columns, folders or a pattern, or None. `grouped_by` names their sources.
        skipped: The files, rows and columns that could not be used, each with the reason.
        columns: The names of the features of a table.
        pixel_range: The values that became black and white, or None if no picture has more than 8 bits.
    """

    name: str
    images: np.ndarray = field(repr=False)
    file: Path = field(repr=False)  # the .npy behind `images`
    labels: np.ndarray = field(repr=False)
    classes: tuple[str, ...]
    names: tuple[str, ...] = field(repr=False)
    digests: np.ndarray = field(repr=False)  # uint8 (N, 16), a hash of each row's shape and values
    skipped: tuple[Skipped, ...] = field(default=(), repr=False)
    split: np.ndarray | None = field(default=None, repr=False)
    groups: np.ndarray | None = field(default=None, repr=False)
    grouped_by: str = ""  # completes "N images were grouped because ..."; "" without `groups`
    group_hashes: np.ndarray | None = field(default=None, repr=False)  # (ways, N), of the ids that group the rows
    lots: np.ndarray | None = field(default=None, repr=False)  # uint32 (N,), see `lot_of`; only on request
    columns: tuple[str, ...] = field(default=(), repr=False)
    pixel_range: PixelRange | None = None
    family: str | None = None  # the public set that the images are cut from
    auto_group: bool = True  # whether the audit ties related photos, and not only copies
    # Where a `size` was asked for, decodes the same rows without it.
    at_default_size: Callable[[], "Dataset"] | None = field(default=None, repr=False)

    @cached_property
    def fingerprint(self) -> str:
        """Changes with anything that can change a result, and not with file names or location."""
        parts = [None if part is None else part.tolist() for part in (self.labels, self.split, self.groups)]
        digest = hashlib.sha256(json.dumps([self.images.shape, self.classes, parts]).encode())
        digest.update(self.digests.tobytes())
        return digest.hexdigest()[:32]


def lot_of(content: np.ndarray | str) -> int:
    """A number as good as random that follows from a row's values, or from its group's name, and from nothing else."""
    digest = (
        hashlib.sha256(content.encode(errors="replace")).digest() if isinstance(content, str) else row_digest(content)
    )
    return int.from_bytes(digest[:4])


def text_hashes(texts: Sequence[str]) -> np.ndarray:
    """A `HASH` of each text, and zero for an empty one."""
    heads = (hashlib.sha256(text.encode(errors="replace")).digest()[:8] if text else bytes(8) for text in texts)
    return np.frombuffer(b"".join(heads), HASH)


def row_digest(row: np.ndarray) -> bytes:
    """A 16-byte hash of a row's shape and values."""
    digest = hashlib.sha256(str(row.shape).encode())
    digest.update(np.ascontiguousarray(row).data)
    return digest.digest()[:16]
