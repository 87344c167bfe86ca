"""A file that is being downloaded: one request at a time adds to it, and it outlives the process."""

import hashlib
import sys
import time
from pathlib import Path

import requests

from evolab.progress_bar import progress_bar

TIMEOUT_SECONDS = (3, 60)  # to connect; between bytes
CHUNK_BYTES = 2**16
LOG_INTERVAL = 20  # seconds between lines where the output is not a terminal
BUSY_STATUSES = (408, 429, 500, 502, 503, 504)


class AddressError(Exception):
    """Why an address did not give the file. Asking it again would not help."""


class WrongFileError(AddressError):
    """An address has sent a whole file with another checksum."""

    def __init__(self) -> None:
        super().__init__("the file had the wrong checksum and was discarded")


class PassingError(AddressError):
    """A fault that another try may not meet."""


class NoAnswerError(PassingError):
    """Nothing came back, as on a machine without a network."""


class StalePartError(PassingError):
    """The rest of the file did not fit the part on disk, so either may have been wrong."""


def has_checksum(file: Path, checksum: str) -> bool:
    """Whether `file` exists and has the checksum, which is written as "sha256:..." or "md5:..."."""
    algorithm, _, expected = checksum.partition(":")
    if not file.is_file():
        return False
    with file.open("rb") as stream:
        return (
            hashlib.file_digest(stream, lambda: hashlib.new(algorithm, usedforsecurity=False)).hexdigest() == expected
        )


class PartialDownload:
    """All addresses serve the same bytes, so one may continue what another began."""

    def __init__(self, target: Path, checksum: str) -> None:
        self.target, self.checksum = target, checksum
        self.part = target.with_name(f"{target.name}.partial")
        # An answer that starts over may be an error page, so it must not overwrite the part.
        self.restart = target.with_name(f"{target.name}.restart")

    @property
    def size(self) -> int:
        """The number of bytes that are on disk so far."""
        return _size(self.part)

    def finish_from(self, url: str) -> None:
        """Put the checked file at `target`, or keep what arrived and raise an `AddressError`."""
        self.target.parent.mkdir(parents=True, exist_ok=True)
        self._keep_longer_part()  # a killed process may have left two
        held = self.size
        response = _request(url, held)
        resumed = response.status_code == 206 and response.headers.get("Content-Range", "").startswith(f"bytes {held}-")
        if held and not resumed and response.status_code in (206, 416):
            response.close()
            if self._accept(self.part):  # nothing was missing
                return
            response = _request(url, 0)
        file = self.restart if held and not resumed else self.part
        try:
            with response:
                self._receive(response, file)
            if not self._accept(file):
                raise _discard(file, resumed)
        finally:
            self._keep_longer_part()

    def _receive(self, response: requests.Response, file: Path) -> None:
        if not response.ok:
            error = PassingError if response.status_code in BUSY_STATUSES else AddressError
            raise error(f"HTTP {response.status_code}")
        total, logged = _whole_size(response), time.monotonic()
        with progress_bar(self.target.name, total, delay=0, in_bytes=True) as advance, file.open("ab") as output:
            advance(_size(file))
            try:
                for chunk in response.iter_content(CHUNK_BYTES):
                    output.write(chunk)
                    advance(len(chunk))
                    if not sys.stderr.isatty() and time.monotonic() - logged > LOG_INTERVAL:
                        logged = time.monotonic()
                        of_total = f" of {total / 1e6:,.0f}" if total else ""
                        print(f"{self.target.name}: {output.tell() / 1e6:,.0f}{of_total} MB", file=sys.stderr)
            except requests.RequestException:
                raise PassingError("the transfer was cut short") from None
        if total and _size(file) < total:
            raise PassingError("the transfer was cut short")

    def _accept(self, file: Path) -> bool:
        if not has_checksum(file, self.checksum):
            return False
        file.replace(self.target)
        self.part.unlink(missing_ok=True)
        return True

    def _keep_longer_part(self) -> None:
        if _size(self.restart) > self.size:
            self.restart.replace(self.part)
        self.restart.unlink(missing_ok=True)


def _request(url: str, start: int) -> requests.Response:
    headers = {"Accept-Encoding": "identity"}  # a range counts bytes as they are sent
    if start:
        headers["Range"] = f"bytes={start}-"
    try:
        return requests.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS)
    except (requests.ConnectionError, requests.Timeout):
        raise NoAnswerError("no answer") from None
    except requests.RequestException as error:
        raise AddressError(str(error).rstrip(".")) from None


def _whole_size(response: requests.Response) -> int | None:
    if response.status_code == 206:
        size = response.headers.get("Content-Range", "").rpartition("/")[2]
    else:
        size = response.headers.get("Content-Length", "")
    return int(size) if size.isdecimal() else None


def _discard(file: Path, resumed: bool) -> AddressError:
    """Delete a complete file that failed its checksum, and return the error that explains it."""
    with file.open("rb") as stream:
        is_page = stream.read(1024).lstrip()[:1] in (b"<", b"")
    file.unlink()
    if resumed:
        return StalePartError("the rest did not fit the part on disk")
    if is_page:
        return AddressError("it sent an error page instead of the file")
    return WrongFileError()


def _size(file: Path) -> int:
    return file.stat().st_size if file.exists() else 0
