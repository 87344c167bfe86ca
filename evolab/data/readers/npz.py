"""NumPy's .npz files."""

import shutil
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from evolab.data.readers.arrays import Part, array_listing, label_text, label_texts
from evolab.data.readers.file_trees.archives import open_zip
from evolab.data.source import Grouping, Listing, split_named
from evolab.errors import InputError

SAMPLE_KEYS = ("x", "images", "image", "data", "features", "arr_0")
LABEL_KEYS = ("y", "labels", "label", "targets", "target", "arr_1")


def npz_listing(file: Path, scratch: Path, labels_needed: bool = True, classes: Sequence[str] = ()) -> Listing:
    """The rows of an .npz file, whose arrays are unpacked into `scratch`."""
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
    if "groups" not in arrays:
        return listing
    groups = label_texts(arrays["groups"], len(listing.names))
    if "" in groups:
        raise InputError(f"Row {groups.index('')} of {file.name} has no value in 'groups'. Give every row a group.")
    return replace(listing, groups=[Grouping("they share a value in the array 'groups'", groups)])
