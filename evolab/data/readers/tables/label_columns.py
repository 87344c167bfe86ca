"""Labels that are spread over one-hot columns, and cells that hold several."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from itertools import compress

from evolab.errors import InputError

_ANSWERS = {"true": True, "yes": True, "false": False, "no": False, "": False}
MOST_UNMARKED = 0.2  # of the rows; if more have no mark, that is probably a class of its own
_ONE_LABEL = "evolab needs one class an image."


@lru_cache(maxsize=256)
def flag(cell: str) -> bool | None:
    """Whether the cell says yes, as "1.0" and "True" do. None if it says neither yes nor no."""
    try:
        return {0.0: False, 1.0: True}.get(float(cell.replace(",", ".")))
    except ValueError:
        return _ANSWERS.get(cell.lower())


def one_hot_labels(cells: Mapping[str, Sequence[str]], where: Callable[[int], str]) -> list[str]:
    """For each row, the header of the column that is marked."""
    remedy = f"To tell one of them from the rest, name it, as with --label-column '{next(iter(cells))}'."
    labels = []
    for row, values in enumerate(zip(*cells.values(), strict=True)):
        flags = list(map(flag, values))
        if None in flags:
            raise InputError(
                f"{where(row)} has {values[flags.index(None)]!r} in the column {[*cells][flags.index(None)]!r}, "
                "which marks a class. Write 0 or 1, or remove the row."
            )
        marked = list(compress(cells, flags))
        if len(marked) > 1:
            raise InputError(f"{where(row)} has several labels, {' and '.join(marked)}, but {_ONE_LABEL} {remedy}")
        labels.append(marked[0] if marked else "")
    if labels.count("") > MOST_UNMARKED * len(labels):
        raise InputError(
            f"{where(labels.index(''))} and many others are marked in none of the columns {', '.join(cells)}. "
            f"Add a column for their class. {remedy}"
        )
    return ["" if label.lower() in ("unlabeled", "unlabelled") else label for label in labels]  # Roboflow adds it


def refuse_several_labels(labels: Sequence[str], where: Callable[[int], str]) -> None:
    """A class name may hold spaces and commas too, so the evidence is that its parts also occur in other labels."""
    distinct = [label for label in dict.fromkeys(labels) if label]
    for separator in (r"[|;]", ",", r"\s"):
        parts = {label: _parts(label, separator) for label in distinct}
        alone = {words[0] for words in parts.values() if len(words) == 1}
        vocabulary = {word for words in parts.values() for word in words}
        are_combinations = len({*map(len, parts.values())}) > 1 and len(distinct) > len(vocabulary)
        for label, words in parts.items():
            is_list = separator == r"[|;]" and not alone.isdisjoint(words)
            if len(set(words)) > 1 and (are_combinations or is_list or alone.issuperset(words)):
                raise InputError(
                    f"{where(labels.index(label))} has several labels in one cell, {label!r}, but {_ONE_LABEL} "
                    f"Keep one of them, or write {'+'.join(words)!r} to make the combination a class."
                )


def refuse_several_rows(entries: Sequence[str], labels: Sequence[str], where: Callable[[int], str]) -> None:
    """A few files with two labels are slips, which the audit lists. Many are a sheet with a row for each label."""
    first: dict[str, str] = {}
    rows = [
        row
        for row, (entry, label) in enumerate(zip(entries, labels, strict=True))
        if entry and label and first.setdefault(entry, label) != label
    ]
    if len(rows) > max(2, len(first) / 10):
        entry = entries[rows[0]]
        raise InputError(
            f"{where(rows[0])} gives {entry} the label {labels[rows[0]]!r} beside {first[entry]!r}, and many images "
            f"have several labels, but {_ONE_LABEL} Keep one row an image."
        )


def _parts(label: str, separator: str) -> list[str]:
    listed = re.fullmatch(r"(?:\{.*)?\[(.*)\]\}?", label)  # ['a', 'b'], or Label Studio's {"choices": ["a", "b"]}
    words = (word.strip(" '\"") for word in re.split(separator, listed[1] if listed else label))
    return list(filter(None, words))
