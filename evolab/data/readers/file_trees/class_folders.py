"""Labels and splits read off the folders that pictures lie in."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from evolab.data.dataset import Skipped
from evolab.data.readers.file_trees.levels import Place, class_name, places
from evolab.data.readers.file_trees.masks import find_masks
from evolab.data.readers.file_trees.nested_copies import nested_copies
from evolab.data.readers.file_trees.tree import SHEET_SUFFIXES, Tree, composed, folder_of, is_picture
from evolab.data.source import SPLITS, Grouping, Listing, each, split_named
from evolab.data.subjects import SUBJECTS

_SUBJECT_FOLDER = re.compile(rf"(?:^|/)((?:{'|'.join(SUBJECTS)})[ _-]?\d+)(?:/|$)", re.IGNORECASE)

Labelled = tuple[str, str, str]
"""A file's name, split and label."""


def class_folders(tree: Tree) -> Listing:
    """The pictures of a tree, labelled by the folders that they lie in."""
    return labelled_files(tree, *folder_rows(tree))


def folder_rows(tree: Tree) -> tuple[list[Labelled], list[Skipped]]:
    """The files that their folders give a class, and the reason why each other file has none."""
    left_out = dict.fromkeys(find_masks(tree), "is the mask of another picture")
    filled = _filled_folders(tree, left_out)
    if copies := nested_copies(tree, filled):
        left_out |= {name: f"repeats {composed(other)}" for name, other in copies.items()}
        filled = _filled_folders(tree, left_out)
    found = places([tuple(folder.split("/")) for folder in filled if folder])
    place_of = {"/".join(folder): place for folder, place in found.items()}
    if _are_splits({label for _, label in place_of.values()}):
        place_of = {}
    _place_other_folders(tree, filled, place_of)
    rows, skipped = [], []
    for name in tree.names:
        place = place_of.get(folder_of(name))
        if name in left_out:
            skipped.append(Skipped(composed(name), left_out[name]))
        elif place is not None and not name.endswith("/"):
            rows.append((name, *place))
        elif name.endswith("/"):
            skipped.append(Skipped(composed(name[:-1]), "is an empty folder"))
        elif name.lower().endswith(SHEET_SUFFIXES):
            skipped.append(Skipped(composed(name), "is not read: to take the labels from it, give its path"))
        else:
            skipped.append(Skipped(composed(name), "is not in a class folder"))
    return rows, skipped


def labelled_files(tree: Tree, rows: Iterable[Labelled], skipped: Sequence[Skipped] = ()) -> Listing:
    """The listing of (file, split, label) rows, sorted by split, label and name."""
    ordered = sorted(rows, key=lambda row: (SPLITS.index(row[1]), row[2], composed(row[0])))
    return Listing(
        [composed(name) for name, _, _ in ordered],
        each(lambda row: tree.raw(ordered[row][0])),
        labels=[label for _, _, label in ordered],
        split=[split for _, split, _ in ordered],
        skipped=skipped,
    )


def with_subject_folders(listing: Listing) -> Listing:
    """With a group for each folder named like "patient_07", unless such folders are the classes."""
    folders = list(map(folder_of, listing.names))
    subjects = {folder: match[1] for folder in set(folders) if (match := _SUBJECT_FOLDER.search(folder))}
    if len(set(subjects.values())) < 2 or set(subjects.values()) & set(listing.labels or ()):
        return listing
    values = [subjects.get(folder, "") for folder in folders]
    reason = f"they lie in one folder such as {min(subjects.values())!r}"
    return replace(listing, groups=[*listing.groups, Grouping(reason, values, guessed=True)])


def splits_of_paths(names: Sequence[str], labels: Sequence[str]) -> list[str] | None:
    """The split that a folder in each path names, if they do. A folder named after the row's class is no split."""
    keys = list(zip(map(folder_of, names), labels, strict=True))
    found = {}
    for folder, label in set(keys):
        named = (split_named(part) for part in folder.split("/") if part != label)
        found[folder, label] = next(filter(None, named), "")
    splits = {split for (folder, label), split in found.items() if folder and label}
    return [found[key] or "train" for key in keys] if "train" in splits and "" not in splits else None


def _filled_folders(tree: Tree, left_out: dict[str, str]) -> set[str]:
    """Those with pictures; failing that those with any file, so that a message can say what the files are."""
    pictures = {folder_of(name) for name in tree.names if is_picture(name) and name not in left_out}
    return pictures or {folder_of(name) for name in tree.names if not name.endswith("/")}


def _place_other_folders(tree: Tree, filled: set[str], place_of: dict[str, Place]) -> None:
    """Pictures are told by their content, so a folder of files without a suffix may be a class, or part of one."""
    beside_classes = {
        folder_of(folder): split
        for folder, (split, label) in place_of.items()
        if class_name(folder.rpartition("/")[2]) == label
    }
    bare = {folder_of(name) for name in tree.names if name.rfind(".") <= name.rfind("/") < len(name) - 1}
    for folder in sorted(bare - filled - {""}):
        parent, _, own = folder.rpartition("/")
        if parent in place_of:
            place_of[folder] = place_of[parent]
        elif parent in beside_classes:
            place_of[folder] = beside_classes[parent], class_name(own)


def _are_splits(labels: set[str]) -> bool:
    """Flat train/ and test/ folders are not two classes, though positive_test/ and negative_test/ are."""
    splits = set(map(split_named, labels))
    return len(splits) > 1 and None not in splits
