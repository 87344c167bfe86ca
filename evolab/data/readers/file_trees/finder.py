"""Which of a tree's pictures the entries of a sheet mean."""

import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from evolab.data.readers.file_trees.masks import find_masks
from evolab.data.readers.file_trees.tree import Tree, composed, folder_of, is_picture, stem_of
from evolab.data.source import split_named
from evolab.errors import InputError

SAMPLE = 200
_UPLOAD_HASH = re.compile(r"^[0-9a-f]{8}-")  # Label Studio puts one before the name of an uploaded file

Correction = tuple[str, str]
"""The folders to drop from the start of an entry, and those to put there."""


class NamesakeError(InputError):
    """The entries fit the files of two folders equally well."""


def fold(name: str) -> str:
    """`name` in a form that ignores case and the way in which accents are encoded."""
    return composed(name).casefold()


def spellings(file: str) -> set[str]:
    """The folded names under which a sheet may mean this file."""
    return {fold(file), fold(stem_of(file) if is_picture(file) else file)}


class Finder:
    """Looks up the entries of a sheet among the pictures of a tree."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self._is_unindexed = True

    @cached_property
    def _masks(self) -> set[str]:
        return find_masks(self.tree)

    def knows(self, entry: str) -> bool:
        """Whether some picture has the file name in `entry`."""
        if not entry:
            return False
        entry = entry.replace("\\", "/")
        # A README's lines are ruled out by a plain search, which spares indexing a large tree for them.
        if self._is_unindexed and _UPLOAD_HASH.sub("", fold(entry.rpartition("/")[2])) not in self._text:
            return False
        self._is_unindexed = False
        return bool(self._namesakes(entry))

    def find(self, entries: Sequence[str], sheet: str) -> list[str]:
        """Each entry's name in the tree, or "". `sheet` is the sheet's own name there.

        Entries may begin in the wrong place, as bare names and another machine's paths do. One correction of the
        beginning serves the whole sheet, so a missing file is not replaced by a namesake from another folder. Only
        where names are unique may the files be spread over several folders.
        """
        entries = [entry.replace("\\", "/") for entry in entries]
        sample = [self._readings(entry) for entry in entries[:: len(entries) // SAMPLE + 1] if entry]
        votes = Counter(correction for readings in sample for correction in readings)
        home = folder_of(sheet)
        beside = [posixpath.normpath(posixpath.join(home, entry)) for entry in entries]
        if 2 * sum(name in self._names for name in beside) > len(entries):
            return [name if name in self._names else self._respelled(name) for name in beside]
        if 2 * sum(map(bool, sample)) <= len(sample):
            return [""] * len(entries)
        if all(len(readings) < 2 for readings in sample):
            dropped = {old for old, _ in votes}
            found = ([name for (old, _), name in self._readings(entry).items() if old in dropped] for entry in entries)
            return [names[0] if len(names) == 1 else "" for names in found]
        best = _best(votes, sample, sheet)
        return [self._readings(entry).get(best, "") for entry in entries]

    @cached_property
    def _text(self) -> str:
        return fold("\n".join(self.tree.names))

    @cached_property
    def _names(self) -> set[str]:
        return set(self.tree.names)

    @cached_property
    def _by_spelling(self) -> dict[str, list[str]]:
        index: dict[str, list[str]] = {}
        for name in filter(is_picture, self.tree.names):
            for spelling in spellings(name.rpartition("/")[2]):
                index.setdefault(spelling, []).append(name)
        return index

    def _namesakes(self, entry: str) -> list[str]:
        file = fold(entry.rpartition("/")[2])
        names = self._by_spelling.get(file) or self._by_spelling.get(_UPLOAD_HASH.sub("", file), [])
        return ([name for name in names if name not in self._masks] or names) if len(names) > 1 else names

    def _respelled(self, path: str) -> str:
        """The file at this path, in another case or with its suffix."""
        return next((name for name in self._namesakes(path) if fold(folder_of(name)) == fold(folder_of(path))), "")

    def _readings(self, entry: str) -> dict[Correction, str]:
        """Each file that the entry could mean, by the correction that leads to it."""
        readings = {}
        for name in self._namesakes(entry):
            old, new = entry.split("/")[:-1], name.split("/")[:-1]
            while old and new and fold(old[-1]) == fold(new[-1]):
                del old[-1], new[-1]
            readings["/".join(old), "/".join(new)] = name
        return readings


def _best(votes: Counter[Correction], sample: list[dict[Correction, str]], sheet: str) -> Correction:
    """The correction that serves most entries; of equal ones, that which leads near the sheet or to its split."""
    home, split = folder_of(sheet), split_named(stem_of(sheet))

    def merit(correction: Correction) -> tuple[int, bool, bool]:
        folder = correction[1]
        in_split = split is not None and split in map(split_named, folder.split("/"))
        return votes[correction], bool(home) and f"{folder}/".startswith(f"{home}/"), in_split

    first, second = sorted(votes, key=merit, reverse=True)[:2]
    served = [readings for readings in sample if readings]
    if merit(first) == merit(second) or 2 * votes[first] <= len(served):
        one, other = list(next(readings for readings in sample if len(readings) > 1).values())[:2]
        raise NamesakeError(
            f"The files in {sheet} could be those in {folder_of(one)!r} or in {folder_of(other)!r}. Write their "
            f"paths relative to the sheet, or leave one folder out, as with --exclude '{folder_of(other) or other}'."
        )
    return first
