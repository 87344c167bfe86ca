"""Checked downloads: which address is asked when, and when to give up."""

import os
import sys
import time
from pathlib import Path

from evolab.data.named.catalogue import Remote
from evolab.data.named.partial_download import (
    AddressError,
    NoAnswerError,
    PartialDownload,
    PassingError,
    StalePartError,
    WrongFileError,
    has_checksum,
)
from evolab.errors import InputError, UnavailableError
from evolab.folders import data_folder

PAUSE_SECONDS = (1, 2, 4, 8, 15)  # between rounds over the addresses, while no new bytes arrive
SILENCE_SECONDS = 2  # no round starts later than this, unless an address that may yet serve has answered


def download(remote: Remote) -> Path:
    """The file under EVOLAB_DATA/downloads, fetched unless it is there. The caller holds the download lock."""
    target = data_folder() / "downloads" / remote.file
    if has_checksum(target, remote.checksum):
        return target
    by_hand = f"Fetch {' or '.join(remote.urls)} and save it as {target}."
    if os.environ.get("EVOLAB_OFFLINE", "0") not in ("", "0"):
        if target.exists():
            raise InputError(f"{target} does not have the expected checksum. {by_hand}")
        raise UnavailableError(f"{remote.file} is not on disk, and EVOLAB_OFFLINE forbids downloads. {by_hand}")

    mirror = os.environ.get("EVOLAB_MIRROR")
    urls = (f"{mirror.rstrip('/')}/{remote.file}",) if mirror else remote.urls
    partial = PartialDownload(target, remote.checksum)
    errors = _Attempts(partial, urls).run()
    if not errors:
        return target
    causes = " or ".join(f"{url} ({error})" for url, error in errors.items())
    if any(isinstance(error, WrongFileError) for error in errors.values()):
        raise InputError(f"Could not download {causes}. {by_hand}")
    kept = f" The {partial.size / 1e6:,.1f} MB that arrived are kept." if partial.size else ""
    raise UnavailableError(f"Could not download {causes}.{kept} Try again later. Or: {by_hand}")


class _Attempts:
    """Rounds over a file's addresses. One that fails for good is left out of later rounds."""

    def __init__(self, partial: PartialDownload, urls: tuple[str, ...]) -> None:
        self.partial, self.urls = partial, urls
        self.errors: dict[str, AddressError] = {}
        self.started_over: set[str] = set()
        self.answered = False

    def run(self) -> dict[str, AddressError]:
        """Each address with its last error, or nothing if the file arrived."""
        began, waiting, pauses = time.monotonic(), self.urls, iter(PAUSE_SECONDS)
        while True:
            held = self.partial.size
            if any(self._ask(url) for url in waiting):
                return {}
            if self.partial.size > held:
                pauses = iter(PAUSE_SECONDS)
            waiting = tuple(url for url in waiting if isinstance(self.errors[url], PassingError))
            pause = next(pauses, None)
            if not waiting or pause is None:
                return self.errors
            if not self.answered and time.monotonic() + pause - began > SILENCE_SECONDS:
                return self.errors
            print(f"Trying again in {pause} s ({self.errors[waiting[0]]}).", file=sys.stderr)
            time.sleep(pause)

    def _ask(self, url: str) -> bool:
        """Whether the file arrived. The address is asked again at once for as long as that brings it nearer."""
        while True:
            held = self.partial.size
            if held:
                print(f"Downloading {url}, with {held / 1e6:,.1f} MB already on disk.", file=sys.stderr)
            elif url not in self.errors:
                print(f"Downloading {url}", file=sys.stderr)
            try:
                self.partial.finish_from(url)
            except AddressError as error:
                self.errors[url] = error
            else:
                return True
            failure = self.errors[url]
            self.answered |= isinstance(failure, PassingError) and not isinstance(failure, NoAnswerError)
            if isinstance(failure, StalePartError):
                if url in self.started_over:  # a second misfit is the address's fault
                    self.errors[url] = WrongFileError()
                    return False
                self.started_over.add(url)
            elif self.partial.size <= held:
                return False
