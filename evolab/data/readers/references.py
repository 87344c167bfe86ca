"""Finding the files that a sheet refers to."""

import os
from collections import Counter
from functools import cache
from pathlib import Path, PurePosixPath, PureWindowsPath

from evolab.data.readers.files import composed, folder_tree, is_picture
from evolab.errors import InputError

SAMPLE = 50


def locate(entries: list[str], sheet: Path) -> tuple[list[str], list[str | None]]:
    """Each entry's relative name and its file, which may not exist.

    Entries may come from Windows (backslashes, any case), lack their suffix, or begin in the wrong place: bare
    names of files in a subfolder, or another machine's absolute paths. One correction of the beginning serves the
    whole sheet, so a missing file is never replaced by a namesake from another folder.
    """
    root = sheet.parent
    entries = [str(PurePosixPath(entry.replace("\\", "/"))) if entry else "" for entry in entries]

    @cache
    def contents(folder: Path) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name in sorted(os.listdir(folder)) if folder.is_dir() else ():  # noqa: PTH208
            for key in _keys(name):
                found.setdefault(key, []).append(name)
        return found

    def find(entry: str) -> Path:
        path = root / entry
        if not entry or os.path.exists(path):  # noqa: PTH110 (False, not an error, for a name that is too long)
            return path
        path = root
        for part in Path(entry).parts:
            matches = contents(path).get(_fold(part), []) if os.path.isdir(path) else []  # noqa: PTH112
            path /= matches[0] if len(matches) == 1 else part
        return path

    sample = [entry for entry in entries[:: len(entries) // SAMPLE + 1] if entry]
    if not any(os.path.isfile(find(entry)) for entry in sample):  # noqa: PTH113
        old, new = _correction(sample, sheet)
        entries = [new + entry.removeprefix(old) if entry and entry.startswith(old) else entry for entry in entries]
    files = [find(entry) for entry in entries]
    names = [_name(entry, file, root) for entry, file in zip(entries, files, strict=True)]
    return names, [str(file) if entry else None for entry, file in zip(entries, files, strict=True)]


def _fold(name: str) -> str:
    return composed(name).casefold()


def _keys(name: str) -> set[str]:
    """The spellings under which a sheet may mean this file."""
    return {_fold(name), _fold(name.rpartition(".")[0] if is_picture(name) else name)}


def _correction(sample: list[str], sheet: Path) -> tuple[str, str]:
    """The beginning to drop and the one to add that lead most of the entries to a file."""
    wanted: dict[str, list[list[str]]] = {}
    for entry in sample:
        *folders, name = entry.split("/")
        wanted.setdefault(_fold(name), []).append(folders)
    votes: Counter[tuple[str, str]] = Counter()
    for file in folder_tree(sheet.parent).names:
        *folders, name = file.split("/")
        for written in (written for key in _keys(name) for written in wanted.get(key, ())):
            old, new = list(written), list(folders)
            while old and new and _fold(old[-1]) == _fold(new[-1]):
                del old[-1], new[-1]
            votes["".join(f"{part}/" for part in old), "".join(f"{part}/" for part in new)] += 1
    ranked = votes.most_common(2)
    if not ranked or ranked[0][1] <= len(sample) / 2:
        raise InputError(
            f"The files in {sheet.name}, such as {next(iter(sample), '')!r}, were not found. Write their paths "
            "relative to the sheet, or name the right column with --path-column."
        )
    if len(ranked) > 1 and ranked[0][1] == ranked[1][1]:
        raise InputError(
            f"The files in {sheet.name} could be those in {ranked[0][0][1]!r} or in {ranked[1][0][1]!r}. "
            "Write their paths relative to the sheet."
        )
    return ranked[0][0]


def _name(entry: str, file: Path, root: Path) -> str:
    """Never an absolute path, since names end up in reports."""
    if not entry:
        return ""
    if file.is_relative_to(root) and not PureWindowsPath(entry).drive:
        return composed(file.relative_to(root).as_posix())
    return composed("/".join(PureWindowsPath(entry).parts[1:][-2:]))
