"""The layout of CUB-200-2011."""

import re
from pathlib import Path

from evolab.data.readers.file_trees.class_folders import labelled_files
from evolab.data.readers.file_trees.tree import Tree
from evolab.data.source import Listing
from evolab.errors import InputError

CUB_LISTS = ("images.txt", "train_test_split.txt")


def cub_prefix(tree: Tree) -> str | None:
    """The folder that holds the two lists, if one does."""
    prefix = next((name.removesuffix(CUB_LISTS[1]) for name in tree.names if name.endswith(CUB_LISTS[1])), None)
    return prefix if prefix is not None and prefix + CUB_LISTS[0] in tree.names else None


def cub_layout(tree: Tree, root: Path, prefix: str) -> Listing:
    """CUB-200-2011 under `root / prefix`: pictures in images/, their split in two numbered lists."""
    try:
        files, in_training = (
            dict(line.split(maxsplit=1) for line in (root / prefix / name).read_text("utf-8").splitlines() if line)
            for name in CUB_LISTS
        )
        rows = [
            (f"{prefix}images/{file}", "train" if int(in_training[number]) else "test", file.partition("/")[0])
            for number, file in files.items()
        ]
    except (KeyError, ValueError):
        raise InputError(f"{' and '.join(CUB_LISTS)} in {root.name} do not match. Unpack the data again.") from None
    return labelled_files(tree, [(name, split, re.sub(r"^\d+\.", "", label)) for name, split, label in rows])
