"""Columns that say which rows are held out."""

import re
import unicodedata
from collections.abc import Callable, Sequence

from evolab.data.readers.tables.columns import plain
from evolab.data.readers.tables.label_columns import flag
from evolab.data.source import split_named
from evolab.errors import InputError


def is_split_column(header: str, cells: Sequence[str]) -> bool:
    """Whether the cells name splits, or are true and false under a header such as fastai's "is_valid"."""
    filled = set(filter(None, cells))
    is_flag = _flagged_split(header) is not None and None not in map(flag, filled)
    names_splits = all(split_named(cell) and not re.search(r"\d", cell) for cell in filled)  # "test_7" is an id
    return bool(filled) and (is_flag or names_splits)


def splits_in(
    header: str, cells: Sequence[str], labels: Sequence[str] | None, where: Callable[[int], str]
) -> list[str] | None:
    """Each row's split. None if "is_valid" is true of most rows, since it then means that they are sound."""
    flagged = _flagged_split(header)
    if flagged and None not in map(flag, cells):
        flags = [bool(flag(cell)) for cell in cells]
        if plain(header) == "isvalid" and 2 * sum(flags) > len(flags):
            return None
        other = "test" if flagged == "train" else "train"
        return [flagged if is_set else other for is_set in flags]
    known: dict[str, str] = {}
    for row, cell in enumerate(cells):
        if cell not in known and (labels is None or labels[row]):
            split = split_named(unicodedata.normalize("NFKC", cell))
            if split is None:
                raise InputError(
                    f"{where(row)} has the split {cell!r}. Write train, validation or test, or remove the column "
                    f"{header!r}."
                )
            known[cell] = split
    return [known.get(cell, "train") for cell in cells]


def _flagged_split(header: str) -> str | None:
    match = re.fullmatch(r"(?:is|in|for)(.+?)(?:img|image)?", plain(header))
    return split_named(match[1]) if match else None
