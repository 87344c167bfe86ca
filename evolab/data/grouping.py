"""From what a source says about its rows to one group a row."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from evolab.data.dataset import text_hashes
from evolab.data.source import Grouping, Listing
from evolab.data.subjects import id_key
from evolab.errors import InputError


def with_pattern(listing: Listing, pattern: str) -> Listing:
    """With the groups that a regular expression finds in the files' names or paths. Other files join none."""
    try:
        search = re.compile(pattern).search
    except (re.error, TypeError) as error:
        raise InputError(f"The group pattern {pattern!r} is not a regular expression: {error}.") from None
    files = [name.rpartition("/")[2] for name in listing.names]
    what, values = "names", [_group_name(search(file)) for file in files]
    if 2 * values.count("") > len(values):  # names come first, since a class folder may match by chance
        in_paths = [_group_name(search(name)) for name in listing.names]
        if in_paths.count("") < values.count(""):
            what, values = "paths", in_paths
    if files and not any(values):
        raise InputError(
            f"The group pattern '{pattern}' matches no file's name or path, such as {listing.names[0]!r}. "
            r"It is a regular expression, such as '^(patient\d+)_'."
        )
    reason = f"their {what} give the same match of the pattern '{pattern}'"
    if unmatched := values.count(""):
        reason += f" (it does not match {unmatched:,} of the {len(values):,} {what})"
    return replace(listing, groups=[Grouping(reason, values), *listing.groups])


def joined_groups(groupings: Sequence[Grouping], rows: Sequence[int]) -> tuple[np.ndarray | None, str]:
    """The group of each of `rows`, numbered in order of appearance, and the phrase that says why they are grouped."""
    group_of, reasons = None, []
    for grouping in groupings:
        numbers = _numbered([id_key(grouping.values[row]) or row for row in rows])
        if grouping.guessed and numbers.max() == len(rows) - 1:  # it ties no two rows
            continue
        group_of = numbers if group_of is None else _join(group_of, numbers)
        reasons.append(grouping.reason)
    return group_of, ", or ".join(dict.fromkeys(reasons))


def group_names(groupings: Sequence[Grouping], count: int) -> list[str]:
    """Each row's first value, or "". Of several spellings of an id, one stands for all."""
    names = [""] * count
    for grouping in groupings:
        spelling = {id_key(value): value for value in sorted(set(grouping.values), reverse=True)}
        names = [name or spelling[id_key(value)] for name, value in zip(names, grouping.values, strict=True)]
    return names


def group_hashes(groupings: Sequence[Grouping], rows: Sequence[int]) -> np.ndarray:
    """A hash of each row's id in each grouping, as (groupings, rows), and zero where it has none.

    Patient 5 is not scan 5, so an id is hashed with its grouping's place. That counts from the end, because a pattern
    goes in front.
    """
    keys = ([id_key(grouping.values[row]) for row in rows] for grouping in reversed(groupings))
    return np.stack([text_hashes([key and f"{place} {key}" for key in own]) for place, own in enumerate(keys)])


def _group_name(match: re.Match[str] | None) -> str:
    return next(filter(None, match.groups()), match[0]) if match else ""


def _numbered(values: Sequence[object]) -> np.ndarray:
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(value, len(numbers)) for value in values], np.int64)


def _join(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The smallest groups that part neither a group of `first` nor one of `second`."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    count = len(first)
    links = coo_array((np.ones(count), (first, second + count)), shape=(2 * count, 2 * count))
    return _numbered(connected_components(links, directed=False)[1][first].tolist())
