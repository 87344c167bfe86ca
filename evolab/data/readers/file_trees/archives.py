"""The files of a zip or tar archive. None is unpacked under the path that the archive gives it."""

import gzip
import lzma
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import IO

from evolab.data.readers.file_trees.tree import MAX_FILES, Tree, composed, is_litter
from evolab.data.source import UnusableError
from evolab.errors import InputError

MAX_MEMBER_BYTES = 2**29
MAX_EXPANSION = 200  # times an archive's size, once that is more than FREE_EXPANSION_BYTES
FREE_EXPANSION_BYTES = 2**30
TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
_TOO_LARGE = f"is larger than {MAX_MEMBER_BYTES // 2**20} MiB"


def zip_tree(file: Path) -> Tree:
    """The files of a zip archive, which are read only when they are asked for."""
    archive = open_zip(file)
    members = {member.filename.replace("\\", "/").removeprefix("./"): member for member in archive.infolist()}
    members = {name: member for name, member in members.items() if name and not any(map(is_litter, name.split("/")))}

    def read(name: str) -> bytes:
        if members[name].flag_bits & 1:
            raise UnusableError("is protected by a password")
        if members[name].file_size > MAX_MEMBER_BYTES:
            raise UnusableError(_TOO_LARGE)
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
        _refuse_outside(file, member.filename)
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # others inflate without bound
            raise InputError(f"{file.name} uses an unusual kind of compression. Unpack it and give the folder.")
    expanded = sum(member.file_size for member in members)
    if len(members) > MAX_FILES or expanded > most_expansion(file):
        raise InputError(
            f"{file.name} expands to {expanded:,} bytes in {len(members):,} files; the limits are {MAX_EXPANSION} "
            f"times its size and {MAX_FILES:,} files. If you trust it, store it without compression."
        )
    return archive


def tar_tree(archives: Mapping[str, Path], scratch: Path) -> Tree:
    """The files of each archive, with its key in front of their names.

    A compressed tar file can only be read from its start, so the members are copied end to end into `scratch`.
    """
    copy, places = scratch / "members", {}
    with copy.open("wb") as output:
        for prefix, file in archives.items():
            for name, offset, size in _copy_members(file, output):
                places[prefix + name] = offset, size

    def read(name: str) -> bytes:
        offset, size = places[name]
        if size > MAX_MEMBER_BYTES:
            raise UnusableError(_TOO_LARGE)
        with copy.open("rb") as stream:
            stream.seek(offset)
            return stream.read(size)

    return Tree(sorted(places, key=composed), lambda name: partial(read, name))


def most_expansion(archive: Path) -> int:
    """The number of bytes to which `archive` may unpack."""
    return max(FREE_EXPANSION_BYTES, MAX_EXPANSION * archive.stat().st_size)


def _copy_members(file: Path, output: IO[bytes]) -> Iterator[tuple[str, int, int]]:
    """The name, offset in `output` and size of each plain file."""
    room = most_expansion(file)
    try:
        with tarfile.open(file) as archive:
            for count, member in enumerate(archive, 1):
                _refuse_outside(file, member.name)
                room -= member.size
                if room < 0 or count > MAX_FILES:
                    raise InputError(
                        f"{file.name} expands to more than {MAX_EXPANSION} times its size or {MAX_FILES:,} files. "
                        "If you trust it, unpack it and give the folder."
                    )
                name = member.name.removeprefix("./")
                stream = archive.extractfile(member) if member.isfile() else None
                if stream and not any(map(is_litter, name.split("/"))):
                    yield name, output.tell(), member.size
                    shutil.copyfileobj(stream, output)
    except (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile):
        raise InputError(f"{file.name} is damaged, cut short or not a tar file. Copy it again.") from None


def _refuse_outside(archive: Path, member: str) -> None:
    path = PureWindowsPath(member)
    if path.anchor or ".." in path.parts:
        raise InputError(f"{archive.name} holds the path {member!r}, which leads outside it. Pack it again.")
