"""Arrays, .npz files and torch datasets."""

import hashlib
import shutil
import zipfile
import zlib
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from evolab.data.readers.files import open_zip
from evolab.data.rows import chunks
from evolab.data.source import Listing, Source, each, split_named, stamp
from evolab.errors import InputError

SAMPLE_KEYS = ("x", "images", "image", "data", "features", "arr_0")
LABEL_KEYS = ("y", "labels", "label", "targets", "target", "arr_1")

Part = tuple[str, np.ndarray, Any]
"""A split's name ("" where there is none), its samples, and its labels or None."""


def label_text(value: object) -> str:
    """A label or group as text: 3.0 is "3", and a missing value is ""."""
    if isinstance(value, float):
        return "" if np.isnan(value) else str(int(value)) if value.is_integer() else str(value)
    return value.decode(errors="replace") if isinstance(value, bytes) else "" if value is None else str(value).strip()


def array_listing(parts: Sequence[Part], classes: Sequence[str] = ()) -> Listing:
    """Where `classes` is given, whole-number labels are positions in it."""
    arrays = [samples for _, samples, _ in parts]
    for samples in arrays:
        if samples.ndim not in (2, 3, 4) or samples.dtype.kind not in "buif" or not samples.size:
            raise InputError(
                f"Cannot use an array of shape {samples.shape} and type {samples.dtype}. "
                "Give numbers: images as (N, H, W) or (N, H, W, C), or features as (N, F)."
            )
    widths = {samples.shape[1] if samples.ndim == 2 else 0 for samples in arrays}
    if len(widths) > 1:
        raise InputError(f"The splits' shapes, {[samples.shape for samples in arrays]}, do not fit together.")
    width = widths.pop()
    convert = np.asarray if width else _to_bytes([block for samples in arrays for block in _extremes(samples)])
    arrays = arrays if width else [_channels_last(samples) for samples in arrays]
    starts = [0, *accumulate(map(len, arrays))]

    def sample(row: int) -> np.ndarray:
        part = bisect_right(starts, row) - 1
        return convert(arrays[part][row - starts[part]])

    listing = Listing(
        [f"{split}/{row}".lstrip("/") for split, samples, _ in parts for row in range(len(samples))],
        each(sample),
        split=[split or "train" for split, samples, _ in parts for _ in range(len(samples))],
        columns=[f"x{column}" for column in range(width)],
    )
    if any(labels is None for _, _, labels in parts):
        return listing
    return labelled(listing, [text for _, samples, labels in parts for text in _labels(labels, len(samples))], classes)


def labelled(listing: Listing, labels: list[str], classes: Sequence[str]) -> Listing:
    """With the labels, which are looked up in `classes` if they are positions; -1 then means "no label"."""
    if len(set(classes)) < len(classes):  # ImageNet has two classes called "crane"
        classes = [f"{name} ({index})" if classes.count(name) > 1 else name for index, name in enumerate(classes)]
    names = {"": "", "-1": ""} | {str(index): name for index, name in enumerate(classes)}
    if classes and set(labels) <= names.keys():
        return replace(listing, labels=[names[label] for label in labels], classes=classes)
    return replace(listing, labels=labels)


def memory_source(samples: Any, labels: Any) -> Source:
    columns = [str(column) for column in getattr(samples, "columns", ())]
    try:
        array = np.asarray(samples.detach().cpu() if hasattr(samples, "detach") else samples)
    except ValueError:
        raise InputError("The images differ in shape. Give a list of (image, label) pairs instead.") from None
    listing = array_listing([("", array, labels)])
    listing = replace(listing, columns=columns or listing.columns)
    digest = hashlib.sha256(repr((array.shape, array.dtype.str, listing.labels, columns)).encode())
    for chunk in chunks(array):
        digest.update(np.ascontiguousarray(chunk).data)
    return Source(digest.hexdigest(), lambda _: listing)


def pairs_source(dataset: Any) -> Source:
    """Anything indexable that gives (image, label), such as a torch Dataset. It is read twice: once for its hash."""
    digest, labels, extremes, widths = hashlib.sha256(), [], [], set()
    for row in range(len(dataset)):
        item = dataset[row]
        if not isinstance(item, tuple | list) or len(item) < 2:
            raise InputError(f"Item {row} is a {type(item).__name__}, not an (image, label) pair. Give labels=.")
        values = np.asarray(item[0].convert("RGBA") if getattr(item[0], "mode", "") == "P" else item[0])
        if values.ndim not in (1, 2, 3) or values.dtype.kind not in "buif" or not values.size:
            raise InputError(f"Item {row} begins with a {type(item[0]).__name__}. Give a PIL image, array or tensor.")
        labels += _labels([np.asarray(item[1])], 1)
        extremes += [] if isinstance(item[0], Image.Image) else _extremes(values[None])
        widths.add(len(values) if values.ndim == 1 else 0)
        digest.update(repr((values.shape, values.dtype.str, type(item[0]), labels[-1])).encode() + values.tobytes())
    if len(widths) != 1:
        raise InputError("The dataset is empty, or its feature vectors differ in length.")
    columns = [f"x{column}" for column in range(widths.pop())]
    convert = np.asarray if columns else _to_bytes(extremes)

    def sample(row: int) -> Any:
        image = dataset[row][0]
        if isinstance(image, Image.Image) or columns:
            return image
        return convert(_channels_last(np.asarray(image)[None])[0])

    classes = [str(name) for name in getattr(dataset, "classes", ())]
    listing = labelled(Listing(list(map(str, range(len(labels)))), each(sample), columns=columns), labels, classes)
    return Source(stamp([], digest.hexdigest(), classes), lambda _: listing)


def npz_listing(file: Path, scratch: Path, labels_needed: bool = True, classes: Sequence[str] = ()) -> Listing:
    arrays = {}
    try:
        with open_zip(file) as archive:
            for number, member in enumerate(archive.namelist()):
                # Unpacked and mapped, since np.load would hold each array in memory.
                with archive.open(member) as packed, (scratch / f"{number}.npy").open("wb") as unpacked:
                    shutil.copyfileobj(packed, unpacked)
                arrays[member.removesuffix(".npy").lower()] = np.load(unpacked.name, mmap_mode="r")
    except InputError:
        raise
    except (ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error):
        raise InputError(f"{file.name} is damaged or holds Python objects. Save arrays of numbers or text.") from None
    found: dict[str, dict[str, np.ndarray]] = {}
    for key, array in arrays.items():
        words = key.split("_")
        split = next(filter(None, map(split_named, words)), "")
        found.setdefault(split, {})["_".join(word for word in words if not split_named(word))] = array
    parts: list[Part] = []
    for split in ("", "train", "validation", "test"):
        named = found.get(split, {})
        samples, labels = (next((named[k] for k in keys if k in named), None) for keys in (SAMPLE_KEYS, LABEL_KEYS))
        if samples is not None:
            parts.append((split, samples, labels if labels_needed else None))
    if not parts or (labels_needed and any(labels is None for _, _, labels in parts)):
        raise InputError(
            f"{file.name} holds {', '.join(arrays) or 'nothing'}. Name the arrays images and labels, "
            "or x_train, y_train, x_test and y_test."
        )
    classes = [label_text(name) for name in np.ravel(arrays.get("classes", classes)).tolist()]
    listing = array_listing(parts, classes)
    return replace(listing, groups=_labels(arrays["groups"], len(listing.names))) if "groups" in arrays else listing


def _labels(labels: Any, count: int) -> list[str]:
    values = np.asarray(labels)
    if values.ndim == 2 and values.shape[1] > 1 and np.isin(values, (0, 1)).all() and (values.sum(axis=1) == 1).all():
        values = values.argmax(axis=1)
    if values.shape not in ((count,), (count, 1)):
        raise InputError(f"There are {count} samples but labels of shape {values.shape}. Give one label a sample.")
    return [label_text(value) for value in values.ravel().tolist()]


def _channels_last(images: np.ndarray) -> np.ndarray:
    images = np.asarray(images)  # indexing a plain array is faster than indexing a memmap
    if images.ndim == 3:
        return images[..., None]
    if images.shape[3] in (1, 3, 4):
        return images
    if images.shape[1] in (1, 3, 4):
        return images.transpose(0, 2, 3, 1)
    raise InputError(f"Images of shape {images.shape[1:]} have neither 1, 3 nor 4 channels, first or last.")


def _extremes(samples: np.ndarray) -> list[np.ndarray]:
    return [] if samples.dtype == np.uint8 else [np.array([chunk.min(), chunk.max()]) for chunk in chunks(samples)]


def _to_bytes(extremes: list[np.ndarray]) -> Callable[[np.ndarray], np.ndarray]:
    """One scale for the whole dataset, so that a dark image stays dark."""
    if not extremes:
        return np.asarray
    values = np.concatenate(extremes)
    low, high = float(values.min()), float(values.max())
    white = 65535 if values.dtype == np.uint16 and high > 255 else 1 if high <= 1.001 else 255
    if not -0.001 <= low <= high <= white + 0.001:
        raise InputError(f"Pixels range from {low:g} to {high:g}. Give 0 to 255 or 0 to 1, without normalisation.")
    return lambda image: image if image.dtype == np.uint8 else (image * (255 / white)).round().astype(np.uint8)
