"""The sheets and lists among a folder's files that say something about its pictures."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from evolab.data.readers.file_trees.finder import Finder, NamesakeError
from evolab.data.readers.file_trees.tree import SHEET_SUFFIXES, Tree, is_picture, stem_of
from evolab.data.readers.tables.columns import Columns, plain
from evolab.data.readers.tables.json_rows import JSON_SUFFIXES
from evolab.data.readers.tables.sheet import Cells, Roles, Sheet, complete_roles, open_sheet
from evolab.data.source import Listing, each, split_named
from evolab.errors import InputError

LIST_SUFFIXES = (".txt", *JSON_SUFFIXES)
MOST_LISTS = 100  # at one depth; more are notes on single pictures or classes
_PLACEHOLDERS = re.compile(r"submission|prediction", re.IGNORECASE)


@dataclass(frozen=True)
class FolderSheet:
    """A sheet inside a folder, and the rows that it gives."""

    name: str
    listing: Listing  # its names are those of the tree, or the sheet's own for files that are not there


def sheet_names(tree: Tree, suffixes: tuple[str, ...] = SHEET_SUFFIXES + LIST_SUFFIXES) -> list[str]:
    """The files that may be sheets. A competition's sample submission holds placeholders, and is none."""
    names = [name for name in tree.names if name.lower().endswith(suffixes)]
    lists = Counter(name.count("/") for name in names if name.lower().endswith(LIST_SUFFIXES))
    return [
        name
        for name in names
        if not _PLACEHOLDERS.search(stem_of(name))
        and (name.lower().endswith(SHEET_SUFFIXES) or lists[name.count("/")] <= MOST_LISTS)
    ]


def folder_sheets(tree: Tree, classes: set[str], columns: Columns, scratch: Path) -> list[FolderSheet]:
    """`classes` are those that the folders give. Beside them, a header or the sheet's name must announce labels."""
    finder, found = Finder(tree), []
    headers, any_headed = _survey(finder, columns, scratch)
    for name, header in headers.items():
        sheet = open_sheet(tree.on_disk(name, scratch), columns, finder.knows, name)
        # A competition's test.csv is its train.csv without the labels, so no column of it may be taken for them.
        is_excerpt = any(header < other for other in headers.values())
        may_label = not classes or bool(re.search("label|truth", stem_of(name).lower()))
        guess_label = may_label and not any_headed and not is_excerpt
        cells = Cells(sheet, _roles(sheet, finder, columns, guess_label)).read_all()
        try:
            names = finder.find(cells.of("path"), name)
        except NamesakeError:
            if classes and set(cells.of("label")) <= {*classes, ""}:  # it has nothing to add to the folders
                continue
            raise
        if any(names):
            entries = zip(names, cells.of("path"), cells.lines, strict=True)
            names = [own or _shown(entry) or f"line {line}" for own, entry, line in entries]
            listing = cells.annotate(Listing(names, each(names.__getitem__)), columns)
            if listing.split is None and (split := split_named(stem_of(name))):
                listing = replace(listing, split=[split] * len(names))
            if classes and columns.label is None and not _are_classes(listing):
                listing = replace(listing, labels=None)
            found.append(FolderSheet(name, listing))
    return [sheet for sheet in found if sheet.listing.labels or sheet.listing.split or sheet.listing.groups]


def _survey(finder: Finder, columns: Columns, scratch: Path) -> tuple[dict[str, set[str]], bool]:
    """The headers of each sheet that is about the pictures, and whether any has a column that is headed as labels."""
    headers, any_headed, lacking = {}, False, []
    for name in sheet_names(finder.tree):
        file = finder.tree.on_disk(name, scratch)
        if not file.is_file():
            continue
        try:
            sheet = open_sheet(file, columns, finder.knows, name)
            is_prediction = {"confidence", "problem"} <= set(map(plain, sheet.header))  # from `evolab predict`
            if is_prediction or _path_column(sheet, finder) is None:
                continue
        except (InputError, PermissionError):
            if name.lower().endswith(SHEET_SUFFIXES) and _mentions_pictures(file):
                raise
            continue
        try:
            any_headed |= _roles(sheet, finder, columns, guess_label=False).has_labels
            headers[name] = set(sheet.header)
        except InputError as error:  # a column that the user named may be in another sheet
            lacking.append(error)
    if lacking and not headers:
        raise lacking[0]
    return headers, any_headed


def _roles(sheet: Sheet, finder: Finder, columns: Columns, guess_label: bool) -> Roles:
    single = columns.roles(sheet.header)
    path = None if columns.path else _path_column(sheet, finder)
    if path is not None:
        single = {role: column for role, column in single.items() if column != path} | {"path": path}
    return complete_roles(sheet, single, columns, guess_label)


def _path_column(sheet: Sheet, finder: Finder) -> int | None:
    """The column that names pictures of the tree, if one does."""
    usual = Columns().roles(sheet.header)

    def merit(column: int) -> tuple[bool, bool, int]:
        known = set(filter(finder.knows, sheet.first_cells(column)))
        return column == usual.get("path"), any(map(is_picture, known)), len(known)

    others = {column for role, column in usual.items() if role not in ("path", "id")}
    fitting = [column for column in range(len(sheet.header)) if sheet.share(column, finder.knows) > 0.5]
    fitting = [column for column in fitting if column not in others]
    return max(fitting, key=merit, default=None)


def _mentions_pictures(file: Path) -> bool:
    """A sheet that cannot be read must not be passed over if it may hold the labels."""
    with file.open("rb") as stream:
        return any(map(is_picture, re.split(r"[\s,;|\"]", stream.read(4096).decode(errors="replace"))))


def _are_classes(listing: Listing) -> bool:
    """A bare list may also give each picture a score or a checksum."""
    labels = listing.labels or ()
    return not any(re.fullmatch(r"-?\d*\.\d*[1-9]\d*|[0-9a-f]{32,}", label) for label in set(labels))


def _shown(entry: str) -> str:
    """Never an absolute path, since names end up in reports."""
    parts = entry.replace("\\", "/").split("/")
    return "/".join(parts[1:][-2:] if not parts[0] or ":" in parts[0] else parts)
