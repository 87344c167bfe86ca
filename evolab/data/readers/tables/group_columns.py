"""Columns that name a patient, a lesion, a video or the like."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise

from evolab.data.dataset import Skipped
from evolab.data.readers.tables.columns import Columns, plain
from evolab.data.source import Grouping
from evolab.data.subjects import SUBJECTS, id_key
from evolab.errors import InputError

# Without "id" or the like behind them, these are as likely to name a measurement or a kind.
OTHER_UNITS = (
    "family user animal mouse plant tree case study exam encounter visit session series scan tumor tumour nodule "
    "wsi recording clip sequence scene track object product item part wafer"
)
_UNITS = [*SUBJECTS, *OTHER_UNITS.split()]
_ID = r"(?:id|uid|uuid|instanceuid|identifier|no|nr|num|number|code|key|#)"
_ID_HEADER = re.compile(
    rf"(?:source|orig|original|anon)?(?:({'|'.join(SUBJECTS)})(?:{_ID}|name|idx|index)?"
    rf"|({OTHER_UNITS.replace(' ', '|')}){_ID}|id({'|'.join(_UNITS)}))"
)
_ANSWERS = {"", "0", "1", "yes", "no", "true", "false"}


def id_columns(headers: Iterable[str], columns: Columns) -> list[str]:
    """The headers that name such a unit. The features of a fitted model stay features."""
    features = set(map(plain, columns.features))
    ranks = {}
    for header in headers:
        match = _ID_HEADER.fullmatch(plain(header).replace(".", ""))
        if match and plain(header) not in features:
            ranks[header] = _UNITS.index(next(filter(None, match.groups())))
    return sorted(ranks, key=ranks.__getitem__)


def no_features(ids: Iterable[str]) -> list[Skipped]:
    """A note for each column that is left out of the features because it holds ids."""
    return [Skipped(f"column {header}", "is named like an id, so it is not a feature") for header in ids]


def column_groupings(
    cells: Mapping[str, Sequence[str]],
    ids: Sequence[str],
    labels: Sequence[str] | None,
    columns: Columns,
    where: Callable[[int], str],
) -> list[Grouping]:
    """One for each column of `cells`, which are in the sheet's order. Those among `ids` are guesses."""
    found: list[Grouping] = []
    for header, values in cells.items():
        guessed = header in ids
        if guessed and not (columns.auto_group and _tells_units_apart(values)):
            continue
        if not any(values) and columns.group is None:
            continue
        if _looks_merged(values):
            values = _filled_down(values)
        blank = next((row for row, value in enumerate(values) if not value and (labels is None or labels[row])), None)
        if blank is not None and not found:  # in a later column, the first one still gives the row a group
            other_remedy = ", or pass --no-auto-group to ignore the column" if guessed else ""
            raise InputError(
                f"{where(blank)} has no value in the column {header!r}, so its group is unknown. Fill in every cell, "
                f"with a value of its own for a row that stands alone{other_remedy}."
            )
        found.append(Grouping(f"they share a value in the column {header!r}", values, guessed))
    return found


def _tells_units_apart(values: Sequence[str]) -> bool:
    """A column "lesion" of yes and no does not, and neither does one that is the same throughout."""
    distinct = set(map(id_key, set(values)))
    return len(distinct - {""}) > 1 and not distinct <= _ANSWERS


def _looks_merged(values: Sequence[str]) -> bool:
    """Merged cells export as a value with blanks under it, so no value stands right under itself."""
    return bool(values[0]) and not any(above and above == value for above, value in pairwise(values))


def _filled_down(values: Sequence[str]) -> list[str]:
    filled: list[str] = []
    for value in values:
        filled.append(value or filled[-1])
    return filled
