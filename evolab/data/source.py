"""What a reader hands to the decode cache: the rows of a dataset, not yet decoded."""

import hashlib
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from evolab.data.dataset import Skipped

SPLITS = ("train", "validation", "test")
SPLIT_SPELLINGS = ("train(?:ing|[ _-]?val)?", "val(?:id|idation)?|dev|eval(?:uation)?", "test(?:ing)?|h[eo]ld[ _-]?out")
CLOCK_TICK_NS = 20_000_000

Fetch = Callable[[Sequence[int]], Iterator[Any]]
"""Yields the given rows, which ascend: each a path, a file's bytes or a function that reads them, or an array."""


class UnusableError(Exception):
    """One row cannot be used; the message is the reason."""


@dataclass(frozen=True)
class Grouping:
    """Rows with the same value belong together."""

    reason: str  # completes "N images were grouped because ..."
    values: Sequence[str]  # "" where a row has none
    guessed: bool = False


@dataclass(frozen=True)
class Listing:
    """The rows of a dataset before they are decoded. `fetch` gives the raw content of the rows that it is asked for."""

    names: Sequence[str]
    fetch: Fetch
    labels: Sequence[str] | None = None  # class names; "" where one is missing
    classes: Sequence[str] = ()  # their order, where the source has one
    split: Sequence[str] | None = None
    groups: Sequence[Grouping] = ()  # all of them hold
    columns: Sequence[str] = ()  # present for a feature table
    skipped: Sequence[Skipped] = ()

    def take(self, rows: Sequence[int]) -> "Listing":
        """Just these rows. They have to ascend, unless `fetch` was made by `each`."""

        def chosen(values: Sequence[str]) -> list[str]:
            return [values[row] for row in rows]

        return replace(
            self,
            names=chosen(self.names),
            fetch=lambda wanted: self.fetch([rows[row] for row in wanted]),
            labels=self.labels and chosen(self.labels),
            split=self.split and chosen(self.split),
            groups=[replace(grouping, values=chosen(grouping.values)) for grouping in self.groups],
        )

    def in_order(self) -> "Listing":
        """Sorted by split, label and name, so that the order in which files are listed changes no result."""
        count = len(self.names)
        split = map(SPLITS.index, self.split or ["train"] * count)
        keys = list(zip(split, self.labels or [""] * count, self.names, strict=True))
        return self.take(sorted(range(count), key=keys.__getitem__))


@dataclass(frozen=True)
class Source:
    """A dataset that has been found but not yet read."""

    stamp: str  # changes whenever the content does
    listing: Callable[[Path], Listing]  # called only when the cache misses, with a scratch folder
    family: str | None = None


def each(item: Callable[[int], Any]) -> Fetch:
    """A `Fetch` that calls `item` for one row at a time."""
    return lambda rows: map(item, rows)


def split_named(word: str) -> str | None:
    """The split meant by a folder name, file name or cell such as "Training", "val", "seg_test" or "PublicTest"."""
    word = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", word).lower()
    ending = r"([\W_]?(set|data|images|imgs|labels|list|files|split|annotations))?[\W_\d]*(of-\d+.*)?"
    for split, spellings in zip(SPLITS, SPLIT_SPELLINGS, strict=True):
        if re.fullmatch(rf"(.*[\W_])?({spellings}){ending}", word):
            return split
    return None


def stamp(files: Iterable[str | Path], *facts: object) -> str:
    """A hash that changes when any of the files or facts does, without reading the files where that is safe.

    Programs can restore a file's size and modification time, but not its change time. Windows and file systems
    with a coarse clock have no dependable change time, so there the content is hashed.
    """
    digest = hashlib.sha256(repr(facts).encode())
    newest = 0
    for file in files:
        try:
            status = os.stat(file)  # noqa: PTH116 (a Path for each of 600,000 files costs more than the call)
            state: object = (status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
            newest = max(newest, status.st_ctime_ns)
            if (os.name == "nt" or status.st_ctime_ns % 10_000_000 == 0) and Path(file).is_file():
                with Path(file).open("rb") as stream:
                    state = hashlib.file_digest(stream, "sha256").hexdigest()
        except (OSError, ValueError):
            state = None
        digest.update(repr((str(file), state)).encode())
    # A second write within the same clock tick would leave the stamp as it is, so let that tick pass before reading.
    if abs(time.time_ns() - newest) < CLOCK_TICK_NS:
        time.sleep(CLOCK_TICK_NS / 1e9)
    return digest.hexdigest()
