"""Protocols: how the rows are split, and with which seeds."""

from dataclasses import dataclass
from itertools import islice

import numpy as np

from evolab.data.splits import Partition, disjoint_draws, hold_out, stratified_folds
from evolab.errors import InputError
from evolab.learners.seeds import derive_seed
from evolab.study.definition.schema import Protocol, Study

CONFIRM = "confirm"
DEFAULTS: dict[str, dict[str, float]] = {
    "kfold": {"folds": 5, "repeats": 1},
    "fixed": {"seeds": 3},
    "holdout": {"seeds": 3, "test_fraction": 0.2},
    "draws": {"per_class": 10, "draws": 12},
    "duplicated": {"repeats": 10, "test_fraction": 0.2},
}
ROUNDS = {"kfold": "repeats", "fixed": "seeds", "holdout": "seeds", "draws": "draws", "duplicated": "repeats"}
"""The setting that gives each kind more fits. Raising it adds splits and leaves the earlier ones as they are."""
MOST_ROUNDS = {"repeats": 16, "seeds": 48, "draws": 48}  # that evolab runs or advises of its own accord
DRAWN_SHARE = 0.75  # of the smallest class, which the default number of draws may take
CURVE_ROWS = 200  # with far more test than training images, watching them all would take longer than training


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
    curve_rows: int | None = None  # how many of the test rows the curves watch, if not all


@dataclass(frozen=True)
class Splits:
    kind: str
    settings: dict[str, float]
    splits: list[Split]
    learners: dict[str, int]  # each runs on this many of the first splits
    splits_a_round: int = 1  # the folds of one repeat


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
            return {
                CONFIRM: Splits("sealed", {"seeds": 3}, splits, dict.fromkeys([*question.challengers, question.b], 3))
            }
    made: dict[str, Splits] = {}
    for name in study.protocols:
        try:
            made |= _protocol_splits(study, name, layout, pool)
        except InputError as error:
            raise InputError(f"protocols.{name}: {error}") from error
    return made


def most_draws(study: Study, protocol: str, layout: Layout, enough: int) -> int:
    """How many draws the data allows this protocol, counted up to `enough`."""
    pool = np.flatnonzero(~layout.official_test)
    if study.sealed:
        pool = _seal(layout, pool, study.sealed)[0]
    return len(_draws(study.protocols[protocol], layout, pool, study.seed, enough))


def _protocol_splits(study: Study, name: str, layout: Layout, pool: np.ndarray) -> dict[str, Splits]:
    protocol = study.protocols[name]
    if len(np.unique(layout.labels[pool])) < 2:
        raise InputError("the training images hold fewer than two classes.")
    kind, settings = _settings(protocol, layout, pool, study.seed)
    common = int(settings[ROUNDS[kind]])
    rounds = {learner: max(common, protocol.extended.get(learner, 0)) for learner in study.learners_of(name)}
    most = max(rounds.values())
    if kind != "draws":
        partitions = _partitions(kind, settings | {ROUNDS[kind]: most}, layout, pool, study.seed)
        splits = [Split(*rows, derive_seed(study.seed, kind, index)) for index, rows in enumerate(partitions)]
        each = len(splits) // most
        return {name: Splits(kind, settings, splits, {learner: each * own for learner, own in rounds.items()}, each)}

    draws = _draws(protocol, layout, pool, study.seed, most)
    if len(draws) < most:
        raise _too_few_for_draws(layout, pool, int(settings["per_class"]), most, len(draws))
    made = {}
    for point, size in zip(study.points_of(name), protocol.sizes or [int(settings["per_class"])], strict=True):
        splits = []
        for index, (drawn, _) in enumerate(draws):
            # The common draws share one test set. Each further draw takes its images from that set.
            train, test = np.sort(drawn[:, :size], axis=None), draws[max(index, common - 1)][1]
            splits.append(Split(train, test, derive_seed(study.seed, kind, index), max(CURVE_ROWS, len(train))))
        made[point] = Splits(kind, settings | {"per_class": size}, splits, rounds)
    return made


def _draws(protocol: Protocol, layout: Layout, pool: np.ndarray, seed: int, count: int) -> list[Partition]:
    """At the protocol's largest size. There are fewer than `count` where the images run out."""
    size = max(protocol.sizes, default=int(DEFAULTS["draws"]["per_class"]))
    draws = disjoint_draws(layout.labels[pool], layout.units[pool], size, derive_seed(seed))
    return [(pool[drawn], pool[rest]) for drawn, rest in islice(draws, count)]


def _too_few_for_draws(layout: Layout, pool: np.ndarray, size: int, wanted: int, possible: int) -> InputError:
    counts = independent_counts(layout.labels[pool], layout.units[pool])
    label = min(counts, key=counts.__getitem__)
    fix = f"Lower per_class, or use at most {possible} draws" if possible > 1 else 'Lower per_class, or use "kfold"'
    return InputError(
        f"{wanted} draws of {size} images a class leave no test images for some class. The smallest, "
        f"{layout.classes[label]!r}, has {counts[label]} separate images or groups. {fix}."
    )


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


def _settings(protocol: Protocol, layout: Layout, pool: np.ndarray, seed: int) -> tuple[str, dict[str, float]]:
    given = {key: getattr(protocol, key) for key in ("folds", "repeats", "seeds", "test_fraction", "draws")}
    given["per_class"] = max(protocol.sizes, default=None)
    given = {key: value for key, value in given.items() if value is not None}
    likely = ["fixed", "kfold", "holdout", "draws"] if layout.official_test.any() else ["kfold", "holdout", "draws"]
    fitting = [kind for kind in likely if given.keys() <= DEFAULTS[kind].keys()]
    kind = protocol.kind or (fitting or ["kfold"])[0]
    known = [*DEFAULTS[kind], *(["per_class"] if kind == "duplicated" else [])]
    for key in sorted(given.keys() - known):
        raise InputError(f"a {kind} protocol takes {' and '.join(known)}, but not {key}.")
    if kind != "draws" and len(protocol.sizes) > 1:
        raise InputError('only kind = "draws" takes several values for per_class.')
    settings = DEFAULTS[kind] | given
    if kind == "draws" and protocol.draws is None:
        counts = np.bincount(layout.labels[pool])
        room = int(DRAWN_SHARE * counts[counts > 0].min() / settings["per_class"] + 1e-9)
        settings["draws"] = max(2, len(_draws(protocol, layout, pool, seed, min(int(settings["draws"]), room))))
    return kind, settings


def _partitions(kind: str, settings: dict[str, float], layout: Layout, pool: np.ndarray, seed: int) -> list[Partition]:
    if "per_class" in settings:
        classes = (pool[layout.labels[pool] == label] for label in np.unique(layout.labels[pool]))
        pool = np.sort(np.concatenate([rows[: int(settings["per_class"])] for rows in classes]))
    labels, units = layout.labels[pool], layout.units[pool]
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
