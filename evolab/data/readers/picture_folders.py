"""A folder or archive of pictures. Its sheets outrank its folders, and those outrank the files' names."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from evolab.data.dataset import Skipped
from evolab.data.readers.file_trees.class_folders import (
    Labelled,
    folder_rows,
    labelled_files,
    splits_of_paths,
    with_subject_folders,
)
from evolab.data.readers.file_trees.file_names import named_rows
from evolab.data.readers.file_trees.levels import LevelError, are_parts
from evolab.data.readers.file_trees.masks import find_masks
from evolab.data.readers.file_trees.tree import Tree, composed, is_picture
from evolab.data.readers.folder_sheets import FolderSheet, folder_sheets, sheet_names
from evolab.data.readers.tables.columns import Columns, plain
from evolab.data.source import Grouping, Listing, UnusableError, each
from evolab.errors import InputError

_BATCH = re.compile(r"(.*[ _-])?(batch|fold|chunk|shard|images([ _-]part)?)[ _-]?\d+", re.IGNORECASE)


def all_files(tree: Tree) -> Listing:
    """Every file of the tree, without labels."""
    names = [name for name in tree.names if not name.endswith("/")]
    return Listing(list(map(composed, names)), each(lambda row: tree.raw(names[row])))


def picture_listing(name: str, tree: Tree, columns: Columns, scratch: Path) -> Listing:
    """The pictures of a tree, with the labels, splits and groups that its sheets, folders or file names give."""
    if not columns.labelled:
        return all_files(tree)
    doubt = None
    try:
        rows, skipped = folder_rows(tree)
    except LevelError as error:  # a sheet may settle it
        rows, skipped, doubt = [], [], error
    classes = {label for file, _, label in rows if is_picture(file)} or {label for _, _, label in rows}
    are_classes = len(classes) > 1 and not are_parts(classes)
    sheets = folder_sheets(tree, classes if are_classes else set(), columns, scratch)
    if not sheets:
        columns.refuse(name)
    if not any(sheet.listing.labels for sheet in sheets):
        if doubt:
            raise doubt
        are_numbered_parts = not are_classes and all(label[-1:].isdigit() for label in classes)
        if (len(classes) < 2 or are_numbered_parts) and (named := _by_file_names(tree)):
            rows, skipped = named
        elif len(classes) > 1 and all(map(_BATCH.fullmatch, classes)):
            raise InputError(
                f"The folders of {name}, such as {min(classes)!r}, are named like batches, and no sheet labels their "
                "images. Add a sheet of paths and labels. If they are the classes, rename them, as to class_1."
            )
        elif not rows or (len(classes) < 2 and sheet_names(tree)):
            raise InputError(
                f"{name} holds no class folders with images, and no sheet with a column of their labels. Put each "
                "class in a folder of its own, or give a sheet of paths and labels and name its --label-column."
            )
    elif len(classes) < 2:
        rows = []
    listing = _with_sheets(tree, sheets, rows, skipped) if sheets else labelled_files(tree, rows, skipped)
    return with_subject_folders(listing) if columns.auto_group else listing


def _by_file_names(tree: Tree) -> tuple[list[Labelled], list[Skipped]] | None:
    masks = find_masks(tree)
    rows = named_rows([name for name in tree.names if is_picture(name) and name not in masks])
    used = {name for name, _, _ in rows}
    others = [composed(name) for name in tree.names if name not in used and not name.endswith("/")]
    return (rows, [Skipped(name, "is not named after a class and a number") for name in others]) if rows else None


def _with_sheets(tree: Tree, sheets: list[FolderSheet], rows: list[Labelled], skipped: list[Skipped]) -> Listing:
    """What the sheets say of each picture, with the folders' `rows` for what they leave open."""
    sources = _listed(sheets)
    labellers = _listed([sheet for sheet in sheets if sheet.listing.labels])
    labels, split = _stated(sheets, "label"), _stated(sheets, "split")
    if set(split.values()) == {"train"}:  # a lone train.csv says nothing about the split
        split = {}
    by_folder = {name: label for name, _, label in rows if is_picture(name)}
    notes = []
    if folder_named := _folder_names(labels, by_folder):
        labels = {name: folder_named[label] for name, label in labels.items()}
    elif _overrule(labels, by_folder, labellers):
        notes.append(Skipped("the names of the folders", f"are not the classes, since the labels are in {labellers}"))
        by_folder = {}
    listed = dict.fromkeys(name for sheet in sheets for name in sheet.listing.names)
    # A picture that the sheets pass over has no place in a split or among groups that they give in full.
    is_complete = any(sheet.listing.groups for sheet in sheets) or {"train"} < set(split.values())
    names = [*listed, *(name for name in by_folder if name not in listed and not is_complete)]
    label_of = [labels.get(name) or by_folder.get(name, "") for name in names]
    own_split = {name: part for name, part, _ in rows if part != "train"}
    in_paths = splits_of_paths(names, label_of) or ["train"] * len(names)
    present = set(tree.names)
    listing = Listing(
        list(map(composed, names)),
        each(lambda row: tree.raw(names[row]) if names[row] in present else _absent),
        labels=label_of,
        split=[split.get(name) or own_split.get(name, part) for name, part in zip(names, in_paths, strict=True)],
        groups=_groups(sheets, names),
    )
    used = {*listing.names, *(composed(sheet.name) for sheet in sheets)}
    reasons = {item.name: item.reason for item in skipped if "class folder" not in item.reason}
    others = [name for name in map(composed, tree.names) if name not in used and not name.endswith("/")]
    notes += [Skipped(name, reasons.get(name, f"is not listed in {sources}")) for name in others]
    return replace(listing, skipped=notes).in_order()


def _listed(sheets: Sequence[FolderSheet]) -> str:
    names = [sheet.name for sheet in sheets]
    return " and ".join(names if len(names) < 3 else [names[0], f"{len(names) - 1} other sheets"])


def _absent() -> bytes:
    raise UnusableError("does not exist")


def _stated(sheets: Sequence[FolderSheet], what: str) -> dict[str, str]:
    """The label or the split of each picture that a sheet gives one."""
    values: dict[str, tuple[str, str]] = {}
    for sheet in sheets:
        column = sheet.listing.labels if what == "label" else sheet.listing.split
        for name, value in zip(sheet.listing.names, column or (), strict=False):
            earlier, source = values.setdefault(name, (value, sheet.name)) if value else (value, "")
            if earlier != value:
                remedy = f"Correct it, or leave a sheet out, as with --exclude '{sheet.name}'."
                raise InputError(
                    f"{name} has the {what} {earlier!r} in {source} but {value!r} in {sheet.name}. "
                    + ("Keep one of the two rows." if source == sheet.name else remedy)
                )
    return {name: value for name, (value, _) in values.items()}


def _folder_names(labels: Mapping[str, str], by_folder: Mapping[str, str]) -> dict[str, str]:
    """Each label's folder, if the labels are the folders' classes as numbers or in another spelling."""
    pairs = {(label, by_folder[name]) for name, label in labels.items() if name in by_folder}
    names = dict(pairs)
    is_one_to_one = len(pairs) == len(names) == len(set(names.values())) == len(set(labels.values()))
    alike = all(label.isdigit() or plain(label) == plain(folder) for label, folder in pairs)
    return names if is_one_to_one and alike else {}


def _overrule(labels: Mapping[str, str], by_folder: Mapping[str, str], sources: str) -> bool:
    """Whether the sheets have other classes than the folders. It is refused if they cover too little to be meant."""
    classes = set(by_folder.values())
    if not labels or not classes or 2 * len(classes & set(labels.values())) > len(classes):
        return False
    if set(labels.values()) <= classes:
        return False
    covered = len(labels.keys() & by_folder.keys())
    if 2 * covered < len(by_folder) and not are_parts(classes):
        raise InputError(
            f"The labels in {sources} cover only {covered:,} of the {len(by_folder):,} images, and differ from their "
            "folders. Give the sheet's path to use it, or leave it out with --exclude to use the folders."
        )
    return True


def _groups(sheets: Sequence[FolderSheet], names: Sequence[str]) -> list[Grouping]:
    """A column of the same name in several sheets is one grouping, so a patient is one group in all of them."""
    values: dict[tuple[str, bool], dict[str, str]] = {}
    for sheet in sheets:
        for grouping in sheet.listing.groups:
            own = values.setdefault((grouping.reason, grouping.guessed), {})
            own.update(zip(sheet.listing.names, grouping.values, strict=True))
    return [
        Grouping(reason, [own.get(name, "") for name in names], guessed) for (reason, guessed), own in values.items()
    ]
