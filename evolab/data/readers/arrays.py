"""Arrays of images or features, with their labels."""

import hashlib
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

import numpy as np

from evolab.data.rows import chunks
from evolab.data.source import Listing, Source, each
from evolab.errors import InputError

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
    convert = np.asarray if width else pixel_converter([block for samples in arrays for block in extremes_of(samples)])
    arrays = arrays if width else [channel_axis_last(samples) for samples in arrays]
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
    return labelled(
        listing, [text for _, samples, labels in parts for text in label_texts(labels, len(samples))], classes
    )


def labelled(listing: Listing, labels: list[str], classes: Sequence[str]) -> Listing:
    """With the labels, which are looked up in `classes` if they are positions; -1 then means "no label"."""
    if len(set(classes)) < len(classes):  # ImageNet has two classes called "crane"
        classes = [f"{name} ({index})" if classes.count(name) > 1 else name for index, name in enumerate(classes)]
    names = {"": "", "-1": ""} | {str(index): name for index, name in enumerate(classes)}
    if classes and set(labels) <= names.keys():
        return replace(listing, labels=[names[label] for label in labels], classes=classes)
    return replace(listing, labels=labels)


def memory_source(samples: Any, labels: Any) -> Source:
    """The source of an array, tensor or DataFrame in memory, with its labels."""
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


def label_texts(labels: Any, count: int) -> list[str]:
    """The class name of each of `count` rows, from a column of labels or from one-hot rows."""
    values = np.asarray(labels)
    if values.ndim == 2 and values.shape[1] > 1 and np.isin(values, (0, 1)).all() and (values.sum(axis=1) == 1).all():
        values = values.argmax(axis=1)
    if values.shape not in ((count,), (count, 1)):
        raise InputError(f"There are {count} samples but labels of shape {values.shape}. Give one label a sample.")
    return [label_text(value) for value in values.ravel().tolist()]


def channel_axis_last(images: np.ndarray) -> np.ndarray:
    """Images (N, H, W), (N, H, W, C) or (N, C, H, W) as (N, H, W, C)."""
    images = np.asarray(images)  # indexing a plain array is faster than indexing a memmap
    if images.ndim == 3:
        return images[..., None]
    if images.shape[3] in (1, 3, 4):
        return images
    if images.shape[1] in (1, 3, 4):
        return images.transpose(0, 2, 3, 1)
    raise InputError(f"Images of shape {images.shape[1:]} have neither 1, 3 nor 4 channels, first or last.")


def extremes_of(samples: np.ndarray) -> list[np.ndarray]:
    """The least and the greatest value of each chunk. uint8 samples need none."""
    return [] if samples.dtype == np.uint8 else [np.array([chunk.min(), chunk.max()]) for chunk in chunks(samples)]


def pixel_converter(extremes: list[np.ndarray]) -> Callable[[np.ndarray], np.ndarray]:
    """One scale for the whole dataset, so that a dark image stays dark."""
    if not extremes:
        return np.asarray
    values = np.concatenate(extremes)
    low, high = float(values.min()), float(values.max())
    if values.dtype == np.uint16 and high > 255:
        return np.asarray  # scaled as they are decoded, like 16-bit files
    white = 1 if high <= 1.001 else 255
    if not -0.001 <= low <= high <= white + 0.001:
        raise InputError(f"Pixels range from {low:g} to {high:g}. Give 0 to 255 or 0 to 1, without normalisation.")
    return lambda image: image if image.dtype == np.uint8 else (image * (255 / white)).round().astype(np.uint8)
