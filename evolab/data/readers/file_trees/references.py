"""The files on disk that a sheet refers to."""

import os
from functools import cache
from pathlib import Path, PurePosixPath, PureWindowsPath

from evolab.data.readers.file_trees.exclusion import Exclusion
from evolab.data.readers.file_trees.finder import Finder, fold, spellings
from evolab.data.readers.file_trees.tree import composed, folder_tree
from evolab.errors import InputError

SAMPLE = 50


def locate(entries: list[str], sheet: Path, exclusion: Exclusion) -> tuple[list[str], list[str | None]]:
    """Each entry's relative name and its file, which may not exist.

    Entries may come from Windows (backslashes, any case) or lack their suffix. If they lead nowhere, they are sought
    in the folders beside the sheet.
    """
    root = sheet.parent
    entries = [str(PurePosixPath(entry.replace("\\", "/"))) if entry else "" for entry in entries]

    @cache
    def contents(folder: Path) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name in sorted(os.listdir(folder)) if folder.is_dir() else ():  # noqa: PTH208
            for key in spellings(name):
                found.setdefault(key, []).append(name)
        return found

    def find(entry: str) -> Path:
        path = root / entry
        if not entry or os.path.exists(path):  # noqa: PTH110 (False, not an error, for a name that is too long)
            return path
        path = root
        for part in Path(entry).parts:
            matches = contents(path).get(fold(part), []) if os.path.isdir(path) else []  # noqa: PTH112
            path /= matches[0] if len(matches) == 1 else part
        return path

    sample = [entry for entry in entries[:: len(entries) // SAMPLE + 1] if entry]
    if not any(os.path.isfile(find(entry)) for entry in sample):  # noqa: PTH113
        found = Finder(exclusion.tree(folder_tree(root))).find(entries, sheet.name)
        if not any(found):
            raise InputError(
                f"The files in {sheet.name}, such as {next(iter(sample), '')!r}, were not found. Write their paths "
                "relative to the sheet, give the folder that holds both, or name the right column with --path-column."
            )
        entries = [name or entry for name, entry in zip(found, entries, strict=True)]
    files = [find(entry) for entry in entries]
    names = [_name(entry, file, root) for entry, file in zip(entries, files, strict=True)]
    return names, [str(file) if entry else None for entry, file in zip(entries, files, strict=True)]


def _name(entry: str, file: Path, root: Path) -> str:
    """Never an absolute path, since names end up in reports."""
    if not entry:
        return ""
    if file.is_relative_to(root) and not PureWindowsPath(entry).drive:
        return composed(file.relative_to(root).as_posix())
    return composed("/".join(PureWindowsPath(entry).parts[1:][-2:]))
