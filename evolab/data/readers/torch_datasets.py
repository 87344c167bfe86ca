"""Torch datasets, and other sequences of (image, label) pairs."""

import hashlib
from typing import Any

import numpy as np
from PIL import Image

from evolab.data.readers.arrays import channel_axis_last, extremes_of, label_texts, labelled, pixel_converter
from evolab.data.source import Listing, Source, each, stamp
from evolab.errors import InputError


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
        labels += label_texts([np.asarray(item[1])], 1)
        extremes += [] if isinstance(item[0], Image.Image) else extremes_of(values[None])
        widths.add(len(values) if values.ndim == 1 else 0)
        digest.update(repr((values.shape, values.dtype.str, type(item[0]), labels[-1])).encode() + values.tobytes())
    if len(widths) != 1:
        raise InputError("The dataset is empty, or its feature vectors differ in length.")
    columns = [f"x{column}" for column in range(widths.pop())]
    convert = np.asarray if columns else pixel_converter(extremes)

    def sample(row: int) -> Any:
        image = dataset[row][0]
        if isinstance(image, Image.Image) or columns:
            return image
        return convert(channel_axis_last(np.asarray(image)[None])[0])

    classes = [str(name) for name in getattr(dataset, "classes", ())]
    listing = labelled(Listing(list(map(str, range(len(labels)))), each(sample), columns=columns), labels, classes)
    return Source(stamp([], digest.hexdigest(), classes), lambda _: listing)
