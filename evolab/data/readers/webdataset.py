"""WebDataset shards: tar files in which KEY.cls holds the class of KEY.jpg."""

import re
from pathlib import Path

from evolab.data.dataset import Skipped
from evolab.data.readers.file_trees.class_folders import labelled_files, splits_of_paths
from evolab.data.readers.file_trees.tree import Tree, is_picture
from evolab.data.source import Listing
from evolab.errors import InputError


def is_webdataset(tree: Tree, archives: list[Path]) -> bool:
    """Whether tar files are WebDataset shards: they hold .cls files, or are numbered and flat."""
    are_numbered = len(archives) > 1 and all(re.search(r"(^|[_-])\d{4,}\.tar", file.name) for file in archives)
    is_flat = all(name.count("/") <= 1 for name in tree.names)
    return (are_numbered and is_flat) or any(name.endswith(".cls") for name in tree.names)


def webdataset_listing(tree: Tree) -> Listing:
    """Each shard is a folder of the tree, and its name may give the split."""
    classes = {name.removesuffix(".cls"): name for name in tree.names if name.endswith(".cls")}
    if not classes:
        raise InputError(
            "These WebDataset shards have no KEY.cls files with the classes. Unpack them and add a sheet of paths "
            "and labels."
        )
    keys = {name: name.rpartition(".")[0] for name in tree.names if is_picture(name)}
    pictures = [name for name, key in keys.items() if key in classes]
    labels = [tree.raw(classes[keys[name]])().decode(errors="replace").strip() for name in pictures]
    split = splits_of_paths(pictures, labels) or ["train"] * len(pictures)
    skipped = [Skipped(name, "has no .cls file") for name, key in keys.items() if key not in classes]
    return labelled_files(tree, zip(pictures, split, labels, strict=True), skipped)
