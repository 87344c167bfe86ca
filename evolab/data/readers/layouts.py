"""Labels and splits read off the folders that pictures lie in."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from evolab.data.dataset import Skipped
from evolab.data.readers.files import SHEET_SUFFIXES, Tree, composed, is_picture
from evolab.data.source import SPLITS, Listing, each, split_named
from evolab.errors import InputError

SYNSET = re.compile(r"^n\d{8}-(?=.)")  # how Stanford Dogs begins a breed's folder name
CUB_LISTS = ("images.txt", "train_test_split.txt")

Folder = tuple[str, ...]


def class_folders(tree: Tree) -> Listing:
    """[wrapper/][split/]class/[more/]file, or class/split/file."""
    places = folder_places(tree)
    rows, skipped = [], []
    for name in tree.names:
        place = places[name.rpartition("/")[0]]
        if name.endswith("/"):
            skipped.append(Skipped(composed(name[:-1]), "is an empty folder"))
        elif place is None and name.lower().endswith(SHEET_SUFFIXES):
            skipped.append(Skipped(composed(name), "is not read: to take the labels from it, give its path"))
        elif place is None:
            skipped.append(Skipped(composed(name), "is not in a class folder"))
        else:
            rows.append((name, *place))
    return labelled_files(tree, rows, skipped)


def labelled_files(tree: Tree, rows: Iterable[tuple[str, str, str]], skipped: Sequence[Skipped] = ()) -> Listing:
    """From each file's name, split and label."""
    ordered = sorted(rows, key=lambda row: (SPLITS.index(row[1]), row[2], composed(row[0])))
    return Listing(
        [composed(name) for name, _, _ in ordered],
        each(lambda row: tree.raw(ordered[row][0])),
        labels=[label for _, _, label in ordered],
        split=[split for _, split, _ in ordered],
        skipped=skipped,
    )


def all_files(tree: Tree) -> Listing:
    names = [name for name in tree.names if not name.endswith("/")]
    return Listing(list(map(composed, names)), each(lambda row: tree.raw(names[row])))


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


def class_name(folder: str) -> str:
    return SYNSET.sub("", composed(folder).strip())


def folder_places(tree: Tree) -> dict[str, tuple[str, str] | None]:
    """The split and class of each folder's files; None where they have no class."""
    folders = {name.rpartition("/")[0] for name in tree.names}
    filled = {name.rpartition("/")[0] for name in tree.names if is_picture(name)} or folders
    wrapper, inner = _unwrap({tuple(folder.split("/")) for folder in filled if folder})
    tops = {parts[0] for parts in inner}
    # A class may be called "train" too, but then it holds pictures instead of folders.
    split_first = any(split_named(parts[0]) == "train" and len(parts) > 1 for parts in inner)
    split_first &= len({split_named(top) for top in tops} - {None}) > 1
    split_second = not split_first and all(len(parts) > 1 and split_named(parts[1]) for parts in inner)

    def place(parts: Folder) -> tuple[str, str] | None:
        if parts[: len(wrapper)] != wrapper:
            return None
        parts, split = parts[len(wrapper) :], None
        if split_first and parts:
            if not (split := split_named(parts[0])):
                return None
            parts = parts[2:] if len(parts) > 2 and parts[1].lower() in (parts[0].lower(), "images") else parts[1:]
        elif split_second and len(parts) > 1:
            split = split_named(parts[1])
        return (split or "train", class_name(parts[0])) if parts else None

    return {folder: place(tuple(folder.split("/")) if folder else ()) for folder in folders}


def _unwrap(folders: set[Folder]) -> tuple[Folder, set[Folder]]:
    """The folders above the first level that branches, and the paths below them."""
    wrapper: Folder = ()
    while len({parts[0] for parts in folders}) == 1 and any(len(parts) > 1 for parts in folders):
        wrapper += next(iter(folders))[:1]
        folders = {parts[1:] for parts in folders if len(parts) > 1}
    return wrapper, folders
