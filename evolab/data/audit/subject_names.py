"""Files whose names carry the id of one patient, video or the like."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from evolab.data.readers.file_trees.tree import stem_of
from evolab.data.subjects import SAMPLES, SUBJECTS, id_key

MOST_ALONE = 0.9  # of the files with an id; if more have one of their own, it only counts the files
# A date is taken whole, and the first digits of a hash are no number.
_ID = re.compile(rf"(?<![a-z])({'|'.join(SUBJECTS)})(?:[ _-]?(?:id|no))?[ _-]?(\d{{4}}-\d\d-\d\d|\d+)(?!\d|[a-f]+\d)")
_NUMBERED_WORD = re.compile(r"(?<![a-z])(?!frame|slice|tile|patch|img|image|aug|rot|class)[a-z]+[ _-]?\d+")

Id = tuple[str, ...]


def subject_links(names: Sequence[str], labels: np.ndarray) -> np.ndarray:
    """(P, 2) rows that are named after one subject. Their classes may differ, as those of a patient's slices do."""
    classes, found = labels.tolist(), list(map(_ids, names))
    class_sizes = Counter(classes)
    counts: dict[tuple[int, str], Counter[Id]] = defaultdict(Counter)
    for label, ids in zip(classes, found, strict=True):
        for own in ids:
            counts[label, own[0]][own] += 1
    # The only subject of a class is that class, as in face recognition.
    whole = {key for key, seen in counts.items() if len(seen) == 1 and 2 * seen.total() > class_sizes[key[0]]}
    rows_of: dict[Id, list[int]] = defaultdict(list)
    for row, ids in enumerate(found):
        if usable := [own for own in ids if (classes[row], own[0]) not in whole]:
            rows_of[usable[0]].append(row)
    # Each folder may have its own person_1.jpg, so an id is shared only by files of different names.
    alone = sum(len(rows) for rows in rows_of.values() if len({stem_of(names[row]) for row in rows}) == 1)
    if alone > MOST_ALONE * sum(map(len, rows_of.values())):
        rows_of.clear()
    return np.array([(first, row) for first, *others in rows_of.values() for row in others], np.int64).reshape(-1, 2)


def subject_of(name: str) -> str | None:
    """The first subject that a file's name gives, or None."""
    return next((" ".join(own) for own in _ids(name)), None)


def _ids(name: str) -> list[Id]:
    """The ids in a file's name, widest first. Each begins with its word."""
    path = name.lower().replace("\\", "/")
    ids = []
    for match in _ID.finditer(path, path.rfind("/") + 1):
        # Each patient may have a slide 1, as in p003_slide1, and to tie those would join all patients.
        owners = _NUMBERED_WORD.findall(path, 0, match.start()) if match[1] in SAMPLES else []
        ids.append((match[1], id_key(match[2]), *owners))
    return sorted(ids, key=lambda own: SUBJECTS.index(own[0]))
