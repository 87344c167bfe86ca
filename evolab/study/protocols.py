"""Protocols: how the rows are split, and with which seeds."""

from dataclasses import dataclass

import numpy as np

from evolab.data.splits import Partition, hold_out, stratified_folds
from evolab.errors import InputError
from evolab.learners.seeds import derive_seed
from evolab.study.definition import Protocol, Study

CONFIRM = "confirm"
DEFAULTS: dict[str, dict[str, float]] = {
    "kfold": {"folds": 5, "repeats": 1},
    "fixed": {"seeds": 3},
    "holdout": {"seeds": 3, "test_fraction": 0.2},
    "duplicated": {"repeats": 10, "test_fraction": 0.2},
}


@dataclass(frozen=True)
class Layout:
    """All that splitting needs to know of a dataset. Reports keep it, so that their splits can be checked."""

    labels: np.ndarray
    units: np.ndarray  # shared by copies of one picture, and by the rows of one group
    official_test: np.ndarray  # bool: the data's own test rows
    classes: tuple[str, ...]
    lots: np.ndarray | None = None  # uint32, from each row's content or group; a study with a seal has them


@dataclass(frozen=True)
class Split:
    train: np.ndarray
    test: np.ndarray
    seed: int


@dataclass(frozen=True)
class Splits:
    kind: str
    settings: dict[str, float]
    splits: list[Split]
    learners: list[str]


def make_splits(study: Study, layout: Layout, confirm: bool = False) -> dict[str, Splits]:
    # Only the fixed protocol reads the data's own test rows, so that nothing else can tune on them.
    pool = np.flatnonzero(~layout.official_test)
    if confirm and not study.sealed:
        raise InputError("--confirm evaluates the sealed hold-out, and this study has none. Add `sealed = 0.2`.")
    if study.sealed:
        pool, sealed = _seal(layout, pool, study.sealed)
        if confirm:
            if not len(sealed):
                raise InputError("No image has fallen into the sealed hold-out. Add images or groups.")
            question = next(question for question in study.questions if question.primary)
            splits = [Split(pool, sealed, derive_seed(study.seed, "sealed", index)) for index in range(3)]
            return {CONFIRM: Splits("sealed", {"seeds": 3}, splits, [*question.challengers, question.b])}
    made = {}
    for name, protocol in study.protocols.items():
        try:
            kind, settings = _settings(protocol, layout)
            partitions = _partitions(kind, settings, layout, pool, study.seed)
        except InputError as error:
            raise InputError(f"protocols.{name}: {error}") from error
        splits = [Split(*rows, derive_seed(study.seed, kind, index)) for index, rows in enumerate(partitions)]
        made[name] = Splits(kind, settings, splits, study.learners_of(name))
    return made


def untrained_classes(layout: Layout) -> list[str]:
    """Those that only the data's own test split has."""
    labels, tested = layout.labels, layout.official_test
    return [layout.classes[label] for label in np.setdiff1d(labels[tested], labels[~tested])]


def leaked(split: Split, layout: Layout) -> np.ndarray:
    """Which test rows have a copy, or a row of their group, among the training rows."""
    return np.isin(layout.units[split.test], layout.units[split.train])


def sealed_rows(layout: Layout, share: float) -> np.ndarray:
    """A row's own lot seals it and all that is related to it, so no other row, size or seed can unseal it."""
    assert layout.lots is not None
    drawn = (layout.lots < share * 2**32) & ~layout.official_test
    return np.flatnonzero(np.isin(layout.units, layout.units[drawn]) & ~layout.official_test)


def _seal(layout: Layout, pool: np.ndarray, share: float) -> Partition:
    sealed = sealed_rows(layout, share)
    kept = np.setdiff1d(pool, sealed)
    for label in np.setdiff1d(layout.labels[pool], layout.labels[kept]):
        raise InputError(
            f"The sealed hold-out takes all of the class {layout.classes[label]!r}. Add images or lower `sealed`."
        )
    return kept, sealed


def _settings(protocol: Protocol, layout: Layout) -> tuple[str, dict[str, float]]:
    given = {key: getattr(protocol, key) for key in ("folds", "repeats", "seeds", "test_fraction")}
    given = {key: value for key, value in given.items() if value is not None}
    likely = ["fixed", "kfold", "holdout"] if layout.official_test.any() else ["kfold", "holdout"]
    fitting = [kind for kind in likely if given.keys() <= DEFAULTS[kind].keys()]
    kind = protocol.kind or (fitting or ["kfold"])[0]
    for key in given.keys() - DEFAULTS[kind].keys():
        raise InputError(f"a {kind} protocol takes {' and '.join(DEFAULTS[kind])}, but not {key}.")
    return kind, DEFAULTS[kind] | given


def _partitions(kind: str, settings: dict[str, float], layout: Layout, pool: np.ndarray, seed: int) -> list[Partition]:
    labels, units = layout.labels[pool], layout.units[pool]
    if len(np.unique(labels)) < 2:
        raise InputError("the training images hold fewer than two classes.")
    if kind == "fixed":
        test = np.flatnonzero(layout.official_test)
        if not len(test):
            raise InputError('the data has no test split of its own. Use kind = "holdout" or "kfold".')
        if leaked(Split(pool, test, 0), layout).all():
            raise InputError(
                "every test image has a copy, or an image of its group, in the training split, so that split cannot "
                "be trusted. Remove the split's column or merge its folders, and evolab splits by group."
            )
        return [(pool, test)] * int(settings["seeds"])
    _check_class_sizes(labels, units, layout.classes, int(settings.get("folds", 2)))
    if kind == "holdout":
        partitions = [hold_out(labels, units, settings["test_fraction"], derive_seed(seed))] * int(settings["seeds"])
    else:
        seeds = [derive_seed(seed, repeat) for repeat in range(int(settings["repeats"]))]
        if kind == "kfold":
            partitions = [fold for s in seeds for fold in stratified_folds(labels, units, int(settings["folds"]), s)]
        else:
            partitions = [_duplicate_then_split(len(pool), settings["test_fraction"], s) for s in seeds]
    return [(pool[train], pool[test]) for train, test in partitions]


def _duplicate_then_split(rows: int, test_fraction: float, seed: int) -> Partition:
    """Leaks on purpose: most test rows are training rows too."""
    shuffled = np.random.default_rng(seed).permutation(2 * rows) % rows
    cut = min(2 * rows - 2, max(1, round(2 * rows * test_fraction)))
    return np.sort(shuffled[cut:]), np.sort(shuffled[:cut])


def independent_counts(labels: np.ndarray, units: np.ndarray) -> dict[int, int]:
    """For each class present, its rows that are not copies of one another or of one group."""
    pairs = np.unique(labels.astype(np.int64) * (int(units.max()) + 1) + units) // (int(units.max()) + 1)
    return dict(zip(*(column.tolist() for column in np.unique(pairs, return_counts=True)), strict=True))


def _check_class_sizes(labels: np.ndarray, units: np.ndarray, classes: tuple[str, ...], least: int) -> None:
    counts = independent_counts(labels, units)
    label = min(counts, key=counts.__getitem__)
    if counts[label] < least:
        images = np.count_nonzero(labels == label)
        fix = f"set folds = {counts[label]}" if counts[label] > 1 else "leave the class out"
        if counts[label] == images:
            raise InputError(
                f"the class {classes[label]!r} has {images} image(s), too few to split into {least} folds. "
                f"Add images or {fix}."
            )
        raise InputError(
            f"the {images} images of the class {classes[label]!r} form only {counts[label]} group(s), too few "
            f"to split into {least} folds. Add photos of other subjects or {fix}. `evolab inspect` says "
            "what was grouped and why. If evolab has guessed wrongly, set auto_group = false (--no-auto-group)."
        )
