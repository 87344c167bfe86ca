"""The training and test rows of the protocols "kfold", "fixed", "holdout" and "duplicated"."""

import numpy as np

from evolab.data.splits import Partition, hold_out, stratified_folds
from evolab.errors import InputError
from evolab.learners.seeds import derive_seed
from evolab.study.protocols.layout import Layout, Split, independent_counts, leaked


def partition(kind: str, settings: dict[str, float], layout: Layout, pool: np.ndarray, seed: int) -> list[Partition]:
    """The training and test rows of each split. Only "fixed" takes rows from outside `pool`."""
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
