"""Checked downloads, unpacked whole or not at all."""

import logging
import os
import shutil
import sys
import tarfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from evolab.data.files import FREE_EXPANSION_BYTES, MAX_EXPANSION
from evolab.errors import InputError, UnavailableError
from evolab.folders import data_folder

TIMEOUT_SECONDS = (4, 60)  # to connect; between bytes


@dataclass(frozen=True)
class Remote:
    url: str
    checksum: str  # "sha256:..." or "md5:..."
    file: str  # where it lies under EVOLAB_DATA/downloads, and under a mirror


def download(remote: Remote) -> Path:
    import pooch
    import requests

    target = data_folder() / "downloads" / remote.file
    mirror = os.environ.get("EVOLAB_MIRROR")
    url = f"{mirror.rstrip('/')}/{remote.file}" if mirror else remote.url
    by_hand = f"Fetch {remote.url} and save it as {target}."

    def transfer(url: str, output: str, cache: object) -> None:
        if os.environ.get("EVOLAB_OFFLINE", "0") not in ("", "0"):
            if target.exists():
                raise InputError(f"{target} does not have the expected checksum. {by_hand}")
            raise UnavailableError(f"{remote.file} is not on disk, and EVOLAB_OFFLINE forbids downloads. {by_hand}")
        pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), timeout=TIMEOUT_SECONDS)(url, output, cache)

    pooch.get_logger().setLevel(logging.WARNING)
    try:
        return Path(pooch.retrieve(url, remote.checksum, target.name, target.parent, downloader=transfer))
    except requests.RequestException as error:
        if isinstance(error, requests.exceptions.ChunkedEncodingError):
            cause = "the transfer was cut short"
        else:
            cause = "no answer" if error.response is None else f"HTTP {error.response.status_code}"
        raise UnavailableError(f"Could not download {url} ({cause}). Try again later. Or: {by_hand}") from None
    except InputError:
        raise
    except ValueError:
        raise InputError(f"The download from {url} has the wrong checksum and was discarded. {by_hand}") from None


def unpack(archive: Path, folder: Path, rename: Callable[[str], str | None]) -> None:
    """Write the plain files of a tar archive under the names that `rename` gives them, where it gives one."""
    room = max(FREE_EXPANSION_BYTES, MAX_EXPANSION * archive.stat().st_size)
    with tarfile.open(archive, "r|*") as tar:
        for member in tar:
            if not member.isfile() or not (name := rename(member.name)):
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
