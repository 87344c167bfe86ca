"""What differs in the inputs of two reports: settings, data, revisions and source code."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from evolab.report.analysis import aim
from evolab.report.changes import setting_changes
from evolab.report.diff.row_map import NOWHERE, RowMap
from evolab.report.markup import METRIC_NAMES, code, listing, plural, table
from evolab.report.record import Evidence
from evolab.report.sections.data_audit import scope

SETTINGS_SHOWN = 15
NAMES_SHOWN = 10


def input_changes(old: Evidence, new: Evidence, row_map: RowMap) -> Iterator[str]:
    """Blocks of markdown."""
    before, after = old.record, new.record
    changed = setting_changes(before.definition, after.definition)
    if changed:
        rows = [[code(key), *map(_setting, values)] for key, *values in changed[:SETTINGS_SHOWN]]
        yield table(["Study setting", "Old", "New"], rows, left=3)
    if len(changed) > SETTINGS_SHOWN:
        yield f"{len(changed) - SETTINGS_SHOWN} more settings changed."
    if before.data.fingerprint != after.data.fingerprint:
        yield f"**The data differs.** It was {scope(old)}, and is {scope(new)}."
        if lines := [f"- {line}" for line in (*_classes(old, new, row_map), *_rows(old, new, row_map))]:
            yield "\n".join(lines)
    was, now = (METRIC_NAMES[aim(side)] for side in (old, new))
    if was != now:
        yield f"The learners aimed at {was}, and now aim at {now}."
    for name, revision in after.revisions.items():
        if before.revisions.get(name, revision) != revision:
            yield f"evolab's {code(name)} went from revision {before.revisions[name]} to {revision}."
    if edited := [name for name, source in after.plugins.items() if before.plugins.get(name, source) != source]:
        yield f"The source code changed for {listing(map(code, edited))}."


def _setting(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return "–" if value is None else code(text if len(text) <= 80 else f"{text[:79]}…")


def _classes(old: Evidence, new: Evidence, row_map: RowMap) -> Iterator[str]:
    before, after, classes = old.layout.classes, new.layout.classes, row_map.classes
    kinds = {
        "added": [code(name) for label, name in enumerate(after) if label not in classes.values()],
        "removed": [code(name) for label, name in enumerate(before) if label not in classes],
        "renamed": [f"{code(before[a])} → {code(after[b])}" for a, b in classes.items() if before[a] != after[b]],
    }
    for verb, names in kinds.items():
        if names:
            yield f"{plural(len(names), 'class')} {verb}: {listing(names, NAMES_SHOWN)}."


def _rows(old: Evidence, new: Evidence, row_map: RowMap) -> Iterator[str]:
    if row_map.rows is None or not old.identities or not new.identities:
        yield f"A report of format 1 or 2 does not identify its {new.noun}s, so none can be named or paired."
        return
    before, after, rows = old.identities, new.identities, row_map.rows
    found, shared = rows != NOWHERE, np.flatnonzero(row_map.old_shared)
    kinds = {
        "added": [after.names[row] for row in np.setdiff1d(np.arange(len(after.names)), rows)],
        "removed": [before.names[row] for row in np.flatnonzero(~found)],
        "relabelled, and left out of the scores": [after.names[row] for row in rows[found & ~row_map.old_shared]],
        "renamed or moved": [before.names[row] for row in shared if before.names[row] != after.names[rows[row]]],
    }
    if old.record.data.shape == new.record.data.shape:
        edited = shared[before.hashes[shared] != after.hashes[rows[shared]]]
        kinds["changed under the same name"] = [before.names[row] for row in edited]
    for verb, names in kinds.items():
        if names:
            yield f"{plural(len(names), new.noun)} {verb}: {listing(map(code, names), NAMES_SHOWN)}."
