"""Which row of the new data each row of the old data has become."""

from collections import defaultdict, deque
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from evolab.report.identities import Identities
from evolab.report.record import Evidence

NOWHERE = -1


@dataclass(frozen=True)
class RowMap:
    """How the rows of two reports correspond. Masks and `rows` have an entry for each row of their side's data."""

    rows: np.ndarray | None  # each old row's new row, or NOWHERE; None if a report is too old to tell
    classes: dict[int, int]  # each old class's new class, where it has one
    old_shared: np.ndarray  # the rows that both sides have under the same label, or without `rows`, of shared classes
    new_shared: np.ndarray


def map_rows(old: Evidence, new: Evidence) -> RowMap:
    """A row whose label has changed is not shared: the two sides were asked for different answers on it."""
    before, after = old.layout, new.layout
    classes = {label: after.classes.index(name) for label, name in enumerate(before.classes) if name in after.classes}
    if old.record.data.fingerprint == new.record.data.fingerprint:
        rows = np.arange(len(before.labels))
    elif old.identities and new.identities:
        rows = _found_again(_keys(old, old.identities), _keys(new, new.identities))
        classes |= _renamed_classes(before.labels[rows != NOWHERE], after.labels[rows[rows != NOWHERE]])
    else:
        return RowMap(None, classes, np.isin(before.labels, list(classes)), np.isin(after.labels, [*classes.values()]))
    expected = np.array([classes.get(label, NOWHERE) for label in range(len(before.classes))])[before.labels]
    shared = (rows != NOWHERE) & (after.labels[rows] == expected)
    return RowMap(rows, classes, shared, np.isin(np.arange(len(after.labels)), rows[shared]))


def _keys(side: Evidence, identities: Identities) -> list[Sequence[Hashable]]:
    """Ways to recognise each row, the surest first: by values and name, by values, and by name within its class."""
    shape, layout = tuple(side.record.data.shape), side.layout
    values = [(shape, own) for own in identities.hashes.tolist()]
    classes = [layout.classes[label] for label in layout.labels.tolist()]
    return [list(zip(values, identities.names, strict=True)), values, list(zip(identities.names, classes, strict=True))]


def _found_again(old: list[Sequence[Hashable]], new: list[Sequence[Hashable]]) -> np.ndarray:
    """Rows with one key, such as copies of a picture, are paired in their order."""
    rows = np.full(len(old[0]), NOWHERE)
    for old_keys, new_keys in zip(old, new, strict=True):
        waiting: dict[Hashable, deque[int]] = defaultdict(deque)
        for row in np.setdiff1d(np.arange(len(new_keys)), rows).tolist():
            waiting[new_keys[row]].append(row)
        for row in np.flatnonzero(rows == NOWHERE).tolist():
            if candidates := waiting.get(old_keys[row]):
                rows[row] = candidates.popleft()
    return rows


def _renamed_classes(old: np.ndarray, new: np.ndarray) -> dict[int, int]:
    """Two classes are one, whatever their names, if they share more than half of each one's rows."""
    pairs, counts = np.unique([old, new], axis=1, return_counts=True)
    sizes = np.maximum(np.bincount(old)[pairs[0]], np.bincount(new)[pairs[1]])
    return dict(pairs.T[2 * counts > sizes].tolist())
