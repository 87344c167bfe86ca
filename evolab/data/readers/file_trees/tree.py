"""The files of a folder, without system litter."""

import os
import tempfile
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

from evolab.data.source import UnusableError
from evolab.errors import InputError

MAX_FILES = 5_000_000
PICTURE_SUFFIXES = tuple(
    f".{suffix}"
    for suffix in "jpg jpeg jpe jfif png webp bmp gif tif tiff ppm pgm pbm heic heif avif jp2".split()  # noqa: SIM905
)
SHEET_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm")
_LITTER = {"__macosx", "thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "@eadir", "$recycle.bin", "__pycache__"}
_LITTER |= {"system volume information", "lost+found"}


@dataclass(frozen=True)
class Tree:
    """Sorted relative posix names; an empty folder's ends in "/"."""

    names: list[str]
    raw: Callable[[str], Any]  # a name to something that can be decoded

    def on_disk(self, name: str, scratch: Path) -> Path:
        """The file itself, or a copy in `scratch` if it lies in an archive."""
        raw = self.raw(name)
        if not callable(raw):
            return Path(raw)
        copy = Path(tempfile.mkdtemp(dir=scratch), PureWindowsPath(name).name)
        try:
            copy.write_bytes(raw())
        except (UnusableError, zipfile.BadZipFile, zlib.error):
            raise InputError(f"{name} cannot be read from its archive. Unpack it and give the folder.") from None
        return copy


def is_picture(name: str) -> bool:
    """Whether the suffix of `name` is that of a picture."""
    return name.lower().endswith(PICTURE_SUFFIXES)


def folder_of(name: str) -> str:
    """The folder in a tree's path, which is "" at the top."""
    return name.rpartition("/")[0]


def stem_of(name: str) -> str:
    """A file's own name without its suffix. pathlib takes ten times as long, which tells on 600,000 files."""
    file = name.rpartition("/")[2]
    return file.rpartition(".")[0] or file


def composed(name: str) -> str:
    """macOS stores "é" as two characters, other systems as one."""
    return unicodedata.normalize("NFC", name)


def folder_tree(root: Path) -> Tree:
    """The files under `root`, sorted by name."""
    names = []
    for name in _walk(str(root), "", frozenset()):
        names.append(name)
        if len(names) > MAX_FILES:
            raise InputError(f"{root.name} holds more than {MAX_FILES:,} files. Give the folder of the images alone.")
    return Tree(sorted(names, key=composed), lambda name: f"{root}/{name}")


def is_litter(name: str) -> bool:
    """Whether a file or folder is hidden, or was left by an operating system or an editor."""
    return name.startswith((".", "~$")) or name.lower() in _LITTER or name.endswith(":Zone.Identifier")


def _walk(folder: str, prefix: str, ancestors: frozenset[str]) -> Iterator[str]:
    real = os.path.realpath(folder)
    if real in ancestors:  # a link back to a folder above
        return
    try:
        with os.scandir(folder) as scan:
            entries = {entry.name: _is_folder(entry) for entry in scan if not is_litter(entry.name)}
    except PermissionError:
        raise InputError(f"The folder {prefix or folder} may not be read. Change its permissions or move it.") from None
    if prefix and _holds_reports(folder, entries):
        return
    if prefix and not entries:
        yield prefix
    for name, is_folder in entries.items():
        if is_folder:
            yield from _walk(f"{folder}/{name}", f"{prefix}{name}/", ancestors | {real})
        else:
            yield prefix + name


def _holds_reports(folder: str, entries: dict[str, bool]) -> bool:
    """evolab's own output, whose pictures are not samples: one report, or a folder of nothing else."""
    if {"results.json", "cost.md", "predictions"} <= entries.keys():
        return True
    inside = entries.keys() - {"README.md"}
    return bool(inside) and all(Path(folder, name, "predictions", "rows.npz").is_file() for name in inside)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link that leads nowhere is reported when it is decoded
        return False
