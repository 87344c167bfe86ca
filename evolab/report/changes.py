"""Where two nested tables differ."""

import math
from collections.abc import Iterator
from typing import Any

from evolab.report.record import Record
from evolab.study.definition.nones import NULL, WORD

Change = tuple[str, Any, Any]
"""A dotted key, the old value and the new one. None stands for absent."""


def changes(old: Any, new: Any, path: str = "") -> Iterator[Change]:
    """Each place at which two nested tables differ."""
    if isinstance(old, list) and isinstance(new, list) and any(isinstance(item, dict) for item in old + new):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from changes(old.get(key), new.get(key), f"{path}.{key}".lstrip("."))
    elif old != new:
        yield path, old, new


def setting_changes(old: dict[str, Any], new: dict[str, Any]) -> list[Change]:
    """Between two studies. Format 1 did not keep how "none" was spelled, so that is no change."""
    return [change for change in changes(old, new) if _spelled_alike(change[1]) != _spelled_alike(change[2])]


def close(old: Any, new: Any) -> bool:
    """Whether two figures agree. Another processor's special functions may differ in the last digit kept."""
    return isinstance(old, float) and isinstance(new, float) and math.isclose(old, new, rel_tol=2e-5)


def new_revision(part: str, revision: int, record: Record) -> str:
    """That a part's revision is not the one in a record."""
    return f"{part} has revision {revision} here, and had {record.revision_of(part)} in evolab {record.evolab}"


def some(names: list[str], most: int = 5, total: int | None = None) -> str:
    """The first `most` names, and how many more there are, in `names` or of a `total`."""
    shown, more = ", ".join(names[:most]), (total or len(names)) - most
    return f"{shown} and {more} more" if more > 0 else shown


def _spelled_alike(value: Any) -> Any:
    if isinstance(value, list):
        return [_spelled_alike(item) for item in value]
    return WORD if value == NULL else value
