"""Segmentation masks that lie among a dataset's pictures."""

import re
from collections.abc import Collection
from contextlib import suppress

import numpy as np

from evolab.data.decode.pixels import decode
from evolab.data.readers.file_trees.tree import Tree, folder_of, is_picture, stem_of
from evolab.data.source import UnusableError

_WORD = r"(?:masks?|seg|segmentations?|gt|ground[ _-]?truths?|labels?|annotations?|trimaps?)"
_HINTS = ("mask", "seg", "gt", "truth", "label", "annotation", "trimap")
_MARK = re.compile(rf"[ _.-]{_WORD}(?:[ _.-]?\d+)?$|^{_WORD}[ _.-]")
_MASK_FOLDER = re.compile(rf"(?:.*[ _-])?{_WORD}|segmentation\w+")
_PICTURE_FOLDER = re.compile(r"(?:.*[ _-]|jpeg)?(?:images?|imgs?|photos?|frames?|scans?)")
SAMPLE = 5
FLAT_SHARE = 0.85


def find_masks(tree: Tree) -> set[str]:
    """The pictures that are named as another picture's mask.

    "mask" may also be a class, with files that are numbered like those of the other classes. So where the names
    alone leave a doubt, a few of the files have to look like masks too.
    """
    text = "\n".join(tree.names).lower()
    if not any(hint in text for hint in _HINTS):
        return set()
    pictures = list(filter(is_picture, tree.names))
    mask_folders = {
        folder: any(map(_MASK_FOLDER.fullmatch, folder.lower().split("/"))) for folder in set(map(folder_of, pictures))
    }
    originals: dict[str, dict[str, str]] = {}  # by stem, then by folder
    suspects = []
    for name in pictures:
        folder, stem = folder_of(name), stem_of(name).lower()
        own = _MARK.sub("", stem)
        if own != stem or mask_folders[folder]:
            suspects.append((name, folder, own))
        if own == stem:
            originals.setdefault(stem, {})[folder] = name
    masks: set[str] = set()
    doubtful: dict[str, dict[str, str]] = {}  # by folder: each suspect's original
    for name, folder, stem in suspects:
        others = {place: other for place, other in originals.get(stem, {}).items() if other != name}
        if folder in others or (mask_folders[folder] and any(_are_paired(folder, place) for place in others)):
            masks.add(name)
        elif others:
            doubtful.setdefault(folder, {})[name] = next(iter(others.values()))
    for pairs in doubtful.values():
        sample = list(pairs.items())[:SAMPLE]
        if 2 * sum(_is_flat(tree, mask) and not _is_flat(tree, other) for mask, other in sample) > len(sample):
            masks.update(pairs)
    return masks


def mask_folder(siblings: Collection[str]) -> str | None:
    """The folder that is named like "masks", if one beside it is named like "images"."""
    masks = {name for name in siblings if _MASK_FOLDER.fullmatch(name.lower())}
    has_pictures = any(_PICTURE_FOLDER.fullmatch(name.lower()) for name in siblings if name not in masks)
    return min(masks) if masks and has_pictures else None


def _are_paired(masks: str, pictures: str) -> bool:
    """Whether one path goes through a folder like "masks" where the other goes through one like "images"."""
    first, second = set(masks.lower().split("/")), set(pictures.lower().split("/"))
    return any(map(_MASK_FOLDER.fullmatch, first - second)) and any(map(_PICTURE_FOLDER.fullmatch, second - first))


def _is_flat(tree: Tree, name: str) -> bool:
    """Whether a few shades fill nearly all of the picture."""
    with suppress(UnusableError):
        shades = decode(tree.raw(name), None)[0].mean(axis=2).astype(np.int64) // 8
        return bool(np.sort(np.bincount(shades.ravel()))[-4:].sum() > FLAT_SHARE * shades.size)
    return False
