"""Archives, unpacked whole or not at all."""

import shutil
import tarfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from evolab.data.readers.file_trees.archives import most_expansion
from evolab.errors import InputError


def unpack(archive: Path, folder: Path, rename: Callable[[str], str | None]) -> None:
    """Write the plain files of a tar archive under the names that `rename` gives them, where it gives one."""
    room = most_expansion(archive)
    with tarfile.open(archive, "r|*") as tar:
        for member in tar:
            name = rename(member.name) if member.isfile() else None
            if not name:
                continue
            target, room = folder / name, room - member.size
            if room < 0 or not target.resolve().is_relative_to(folder.resolve()):
                raise InputError(f"{archive.name} is refused: {member.name!r} is too large or leads outside it.")
            target.parent.mkdir(parents=True, exist_ok=True)
            if stream := tar.extractfile(member):
                with target.open("wb") as output:
                    shutil.copyfileobj(stream, output)


@contextmanager
def filling(folder: Path) -> Iterator[Path]:
    """Yield a scratch folder that becomes `folder` on success. The caller holds the download lock."""
    scratch = folder.with_name(f".{folder.name}.partial")
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True)
    try:
        yield scratch
        if folder.is_dir() and not any(folder.iterdir()):
            folder.rmdir()
        if folder.exists():
            raise InputError(f"{folder} holds only part of its dataset. Remove it and try again.")
        scratch.rename(folder)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
