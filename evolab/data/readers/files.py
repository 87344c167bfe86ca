"""The files of a folder or zip archive, without system litter."""

import os
import unicodedata
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any

from evolab.data.source import UnusableError
from evolab.errors import InputError

MAX_FILES = 5_000_000
MAX_MEMBER_BYTES = 2**29
MAX_EXPANSION = 200  # times an archive's size, once that is more than FREE_EXPANSION_BYTES
FREE_EXPANSION_BYTES = 2**30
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


def is_picture(name: str) -> bool:
    return name.lower().endswith(PICTURE_SUFFIXES)


def composed(name: str) -> str:
    """macOS stores "é" as two characters, other systems as one."""
    return unicodedata.normalize("NFC", name)


def folder_tree(root: Path) -> Tree:
    names = []
    for name in _walk(str(root), "", frozenset()):
        names.append(name)
        if len(names) > MAX_FILES:
            raise InputError(f"{root.name} holds more than {MAX_FILES:,} files. Give the folder of the images alone.")
    return Tree(sorted(names, key=composed), lambda name: f"{root}/{name}")


def zip_tree(file: Path) -> Tree:
    """Members are read in place, so nothing in an archive is ever written to disk under its own name."""
    archive = open_zip(file)
    members = {member.filename.replace("\\", "/").removeprefix("./"): member for member in archive.infolist()}
    members = {name: member for name, member in members.items() if name and not any(map(_is_litter, name.split("/")))}

    def read(name: str) -> bytes:
        if members[name].flag_bits & 1:
            raise UnusableError("is protected by a password")
        if members[name].file_size > MAX_MEMBER_BYTES:
            raise UnusableError(f"is larger than {MAX_MEMBER_BYTES // 2**20} MiB")
        with archive.open(members[name]) as stream:
            return stream.read(members[name].file_size)  # a bare read() would inflate past a false size

    parents = {name.rstrip("/").rpartition("/")[0] + "/" for name in members}
    return Tree(sorted(members.keys() - parents, key=composed), lambda name: partial(read, name))


def open_zip(file: Path) -> zipfile.ZipFile:
    """Open a zip archive (or .npz, or .xlsx) that is within the limits."""
    try:
        try:
            archive = zipfile.ZipFile(file, metadata_encoding="utf-8")  # macOS writes UTF-8 without saying so
        except UnicodeDecodeError:
            archive = zipfile.ZipFile(file)
    except (zipfile.BadZipFile, NotImplementedError, UnicodeDecodeError):
        raise InputError(f"{file.name} is damaged, cut short or not a {file.suffix} file. Copy it again.") from None
    members = archive.infolist()
    for member in members:
        path = PureWindowsPath(member.filename)
        if path.anchor or ".." in path.parts:
            raise InputError(f"{file.name} holds the path {member.filename!r}, which leads outside it. Pack it again.")
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # others inflate without bound
            raise InputError(f"{file.name} uses an unusual kind of compression. Unpack it and give the folder.")
    expanded = sum(member.file_size for member in members)
    if len(members) > MAX_FILES or expanded > max(FREE_EXPANSION_BYTES, MAX_EXPANSION * file.stat().st_size):
        raise InputError(
            f"{file.name} expands to {expanded:,} bytes in {len(members):,} files; the limits are {MAX_EXPANSION} "
            f"times its size and {MAX_FILES:,} files. If you trust it, store it without compression."
        )
    return archive


def _is_litter(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in _LITTER or name.endswith(":Zone.Identifier")


def _walk(folder: str, prefix: str, ancestors: frozenset[str]) -> Iterator[str]:
    real = os.path.realpath(folder)
    if real in ancestors:  # a link back to a folder above
        return
    try:
        with os.scandir(folder) as scan:
            entries = {entry.name: _is_folder(entry) for entry in scan if not _is_litter(entry.name)}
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
