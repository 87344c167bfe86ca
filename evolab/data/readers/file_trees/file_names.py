"""Labels read off the names of files, as in cat.0.jpg and dog.0.jpg."""

import re
from collections import Counter

from evolab.data.readers.file_trees.class_folders import Labelled, splits_of_paths
from evolab.data.readers.file_trees.levels import are_parts
from evolab.data.readers.file_trees.tree import composed, stem_of

_NUMBERED = re.compile(r"([^\W\d_]\D*?)[ ._-]*\(?\d+\)?")
_CAMERA_PREFIX = re.compile(r"(?i)dsc\w?|img\w?|pxl|dji|gopr|pict?|picture|photo|frame|scan|screenshot|sample|file|p")
LEAST_NAMED = 0.9  # of the training pictures


def named_rows(pictures: list[str]) -> list[Labelled]:
    """The pictures whose names are a class and a number, if nearly all are named so. Otherwise none."""
    labels = [_label(name) for name in pictures]
    split = splits_of_paths(pictures, ["unknown"] * len(pictures)) or ["train"] * len(pictures)
    counts = Counter(label for label, part in zip(labels, split, strict=True) if part == "train")
    classes = {label for label, count in counts.items() if label and count > 1}
    if len(classes) < 2 or sum(counts[label] for label in classes) < LEAST_NAMED * counts.total():
        return []
    return [row for row in zip(pictures, split, labels, strict=True) if row[2] in classes]


def _label(name: str) -> str:
    match = _NUMBERED.fullmatch(composed(stem_of(name)))
    return match[1] if match and not _CAMERA_PREFIX.fullmatch(match[1]) and not are_parts([match[1]]) else ""
