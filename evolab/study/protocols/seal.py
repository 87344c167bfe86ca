"""The sealed hold-out: rows that no protocol sees until `--confirm` evaluates them."""

import numpy as np

from evolab.errors import InputError
from evolab.learners.seeds import derive_seed
from evolab.study.definition.schema import Study
from evolab.study.protocols.layout import Layout, Split, Splits

CONFIRM = "confirm"  # the name under which the sealed hold-out is reported
SEEDS = 3


def sealed_rows(layout: Layout, share: float) -> np.ndarray:
    """A row's own lot seals it and all that is related to it, so no other row, size or seed can unseal it."""
    assert layout.lots is not None
    drawn = (layout.lots < share * 2**32) & ~layout.official_test
    return np.flatnonzero(np.isin(layout.units, layout.units[drawn]) & ~layout.official_test)


def open_rows(study: Study, layout: Layout) -> np.ndarray:
    """The rows that protocols may split: all but the data's own test rows and the sealed ones."""
    # Only the fixed protocol reads the data's own test rows, so that nothing else can tune on them.
    pool = np.flatnonzero(~layout.official_test)
    if not study.sealed:
        return pool
    kept = np.setdiff1d(pool, sealed_rows(layout, study.sealed))
    lost = np.setdiff1d(layout.labels[pool], layout.labels[kept])
    if len(lost):
        raise InputError(
            f"The sealed hold-out takes all of the class {layout.classes[lost[0]]!r}. Add images or lower `sealed`."
        )
    return kept


def confirming_splits(study: Study, layout: Layout) -> Splits:
    """The two learners of the primary question train on all open rows, and are tested on the sealed ones."""
    if not study.sealed:
        raise InputError("--confirm evaluates the sealed hold-out, and this study has none. Add `sealed = 0.2`.")
    pool, sealed = open_rows(study, layout), sealed_rows(layout, study.sealed)
    if not len(sealed):
        raise InputError("No image has fallen into the sealed hold-out. Add images or groups.")
    question = next(question for question in study.questions if question.primary)
    splits = [Split(pool, sealed, derive_seed(study.seed, "sealed", index)) for index in range(SEEDS)]
    return Splits("sealed", {"seeds": SEEDS}, splits, dict.fromkeys([*question.challengers, question.b], SEEDS))
