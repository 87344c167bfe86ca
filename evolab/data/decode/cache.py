"""The decode cache: a folder for each source and request, holding images.npy and rows.npz."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from evolab.data.dataset import Dataset, Skipped, row_digest
from evolab.data.decode.decoding import Request, write_rows
from evolab.data.grouping import group_hashes, joined_groups
from evolab.data.source import SPLITS, Listing, Source, stamp
from evolab.errors import InputError
from evolab.fingerprints import code_fingerprint
from evolab.folders import cache_folder, replacing


def decoded(name: str, source: Source, request: Request) -> Dataset:
    """The source's dataset, decoded now unless a sound entry holds it."""
    key = hashlib.sha256(repr((source.stamp, request, _decoder_version())).encode()).hexdigest()[:32]
    entry = cache_folder("images") / key
    with suppress(_DamagedError):
        return _open(entry, name)

    from filelock import FileLock

    entry.mkdir(exist_ok=True)
    with FileLock(entry / "lock"):
        with suppress(_DamagedError):  # another process may have written it while this one waited
            return _open(entry, name)
        scratch = entry / "scratch"  # of a fixed name, so that what a killed run left is cleared by the next
        scratch.mkdir(exist_ok=True)
        try:
            _write(entry, scratch, source.listing(scratch), request)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
        return _open(entry, name)


class _DamagedError(OSError):
    """An entry is missing, unfinished or altered."""


@cache
def _decoder_version() -> list[str]:
    return [code_fingerprint("evolab.data.load"), version("pillow"), version("pillow-heif")]


def _write(entry: Path, scratch: Path, listing: Listing, request: Request) -> None:
    rows, facts, skipped = write_rows(listing, request, scratch / "images.npy")
    arrays: dict[str, Any] = facts | {"labels": np.zeros(len(rows), np.int64)}
    classes: list[str] = []
    if listing.labels is not None:
        used = {listing.labels[row] for row in rows}
        known = list(dict.fromkeys(listing.classes)) or _in_natural_order(set(listing.labels) - {""})
        classes = [label for label in known if label in used]
        skipped += [Skipped(label, "is a class with nothing usable in it") for label in known if label not in used]
        arrays["labels"] = _positions([listing.labels[row] for row in rows], classes)
    if listing.split and len({listing.split[row] for row in rows}) > 1:
        arrays["split"] = _positions([listing.split[row] for row in rows], SPLITS)
    groups, grouped_by = joined_groups(listing.groups, rows)
    if groups is not None:
        arrays["groups"] = groups
    if listing.groups:  # an id that ties no two of these rows may still tie one to a model's training data
        arrays["group_hashes"] = group_hashes(listing.groups, rows)
    (scratch / "images.npy").replace(entry / "images.npy")
    text = {
        "names": [_printable(listing.names[row]) for row in rows],
        "classes": list(map(_printable, classes)),
        "columns": list(listing.columns),
        "skipped": [(_printable(item.name), _printable(item.reason)) for item in (*listing.skipped, *skipped)],
        "grouped_by": _printable(grouped_by),
        "stamp": stamp([entry / "images.npy"]),
    }
    with replacing(entry / "rows.npz") as file:
        np.savez(file, text=np.frombuffer(json.dumps(text).encode(), np.uint8), **arrays)


def _open(entry: Path, name: str) -> Dataset:
    file = entry / "images.npy"
    try:
        with (entry / "rows.npz").open("rb") as stream:
            arrays = dict(np.load(stream))  # the zip format checks each array's CRC
        text = json.loads(arrays.pop("text").tobytes())
        images = np.load(file, mmap_mode="r")
        untouched = text["stamp"] == stamp([file])
        sound = untouched or b"".join(map(row_digest, images)) == arrays["digests"].tobytes()
    except MemoryError:
        raise
    except Exception as error:  # numpy and zipfile answer damage with many types of error
        raise _DamagedError(f"cannot read back {entry}") from error
    if not sound:
        raise _DamagedError(f"{file} has been altered")
    with suppress(OSError):  # a read-only cache still serves
        os.utime(entry)
    if "split" in arrays:
        arrays["split"] = np.array(SPLITS)[arrays["split"]]
    pixel_range = tuple(arrays.pop("pixel_range").tolist()) if "pixel_range" in arrays else None
    for array in arrays.values():
        array.flags.writeable = False
    return Dataset(
        name,
        images,
        file,
        classes=tuple(text["classes"]),
        names=tuple(text["names"]),
        columns=tuple(text["columns"]),
        skipped=tuple(Skipped(*item) for item in text["skipped"]),
        grouped_by=text["grouped_by"],
        pixel_range=pixel_range,
        **arrays,
    )


def _positions(values: Sequence[object], order: Iterable[object]) -> np.ndarray:
    position = {value: index for index, value in enumerate(order)}
    return np.array([position[value] for value in values], np.int64)


def _in_natural_order(labels: set[str]) -> list[str]:
    """Sorted, with "2" before "10". Refuses names that are probably one class typed in two ways."""
    spellings: dict[str, str] = {}
    for label in sorted(labels):
        other = spellings.setdefault(label.casefold(), label)
        if other != label and len(label) > 2:  # "A" and "a" are two letters
            raise InputError(
                f"The classes {other!r} and {label!r} differ only in case. Spell them alike, or rename one."
            )
    numeric = all(re.fullmatch(r"-?\d{1,18}", label) for label in labels)
    return sorted(labels, key=lambda label: (int(label) if numeric else 0, label))


def _printable(name: str) -> str:
    """File names may hold bytes that are not text."""
    return name.encode(errors="replace").decode()
