"""Stratified splits that keep each group of rows on one side."""

from collections.abc import Iterator

import numpy as np

from evolab.errors import InputError

Partition = tuple[np.ndarray, np.ndarray]
"""Sorted training rows and held-out rows."""


def stratified_folds(labels: np.ndarray, groups: np.ndarray | None, folds: int, seed: int) -> list[Partition]:
    """Every row is held out once. With fewer groups than `folds` there are fewer folds, and none is empty."""
    fold_of = _deal(labels, groups, np.full(folds, 1 / folds), seed)
    return [(np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold)) for fold in np.unique(fold_of)]


def hold_out(labels: np.ndarray, groups: np.ndarray | None, fraction: float, seed: int) -> Partition:
    """About `fraction` of each class is held out, in whole groups. Every class keeps some training rows."""
    part_of = _deal(labels, groups, np.array([1 - fraction, fraction]), seed)
    group_of = np.arange(len(labels)) if groups is None else groups
    for label in np.setdiff1d(labels, labels[part_of == 0]):
        returning = group_of == group_of[np.argmax(labels == label)]
        if part_of[~returning].any():
            part_of[returning] = 0
    return np.flatnonzero(part_of == 0), np.flatnonzero(part_of == 1)


def disjoint_draws(labels: np.ndarray, groups: np.ndarray, per_class: int, seed: int) -> Iterator[Partition]:
    """Training sets of `per_class` rows a class, each with the rows that neither it nor an earlier one touches.

    No group is in two sets. A set is (classes, per_class), so that its first columns are a smaller set. The sets end
    before one would leave a class without test rows.
    """
    group_of = np.unique(groups, return_inverse=True)[1]
    rng = np.random.default_rng(seed)
    free = np.lexsort((rng.random(len(labels)), rng.permutation(group_of.max() + 1)[group_of], labels))
    classes = np.unique(labels)
    while np.bincount(labels[free])[classes].min() > per_class:
        drawn = free[np.searchsorted(labels[free], classes)[:, None] + np.arange(per_class)]
        free = free[~np.isin(group_of[free], group_of[drawn])]
        if not np.isin(classes, labels[free]).all():
            return
        yield drawn, np.sort(free)


def classes_in_turn(labels: np.ndarray, seed: int | None) -> np.ndarray:
    """All rows, shuffled so that the classes take turns. Even a short head of them holds the rare classes."""
    order = np.random.default_rng(seed).permutation(len(labels))
    order = order[np.argsort(labels[order], kind="stable")]
    place = np.arange(len(order)) - np.searchsorted(labels[order], labels[order])
    return order[np.argsort(place, kind="stable")]


def _deal(labels: np.ndarray, groups: np.ndarray | None, shares: np.ndarray, seed: int) -> np.ndarray:
    """Each row's part: groups go, largest first, to the part that most lacks their classes.

    scikit-learn's StratifiedGroupKFold deals likewise, but takes half a minute on 60,000 groups and has no
    unequal shares.
    """
    rng = np.random.default_rng(seed)
    group_of = np.arange(len(labels)) if groups is None else np.unique(groups, return_inverse=True)[1]
    labels = np.unique(labels, return_inverse=True)[1]
    sizes = np.bincount(group_of)
    if len(sizes) < 2:
        raise InputError("All rows are copies of one picture or belong to one group, so none can be held out.")
    lacking = shares[:, None] * np.bincount(labels)
    part_of = np.empty(len(labels), np.int64)

    members = np.argsort(group_of, kind="stable")
    ends = np.cumsum(sizes)
    shared = rng.permutation(np.flatnonzero(sizes > 1))
    for group in shared[np.argsort(-sizes[shared], kind="stable")]:
        rows = members[ends[group] - sizes[group] : ends[group]]
        counts = np.bincount(labels[rows], minlength=lacking.shape[1])
        part = np.lexsort((-lacking.sum(axis=1), -(lacking @ counts / shares).round(9)))[0]
        part_of[rows] = part
        lacking[part] -= counts

    single = rng.permutation(np.flatnonzero(sizes[group_of] == 1))
    for label in np.unique(labels[single]):
        rows = single[labels[single] == label]
        wanted = lacking[:, label].clip(min=0)
        counts = np.floor(wanted / wanted.sum() * len(rows) + 1e-9).astype(np.int64)
        # Rows left over by rounding go to the parts that are furthest behind over all classes dealt so far.
        behind = lacking[:, : label + 1].sum(axis=1) - counts
        counts[np.argsort(-behind.round(9), kind="stable")[: len(rows) - counts.sum()]] += 1
        part_of[rows] = np.repeat(np.arange(len(shares)), counts)
        lacking[:, label] -= counts
    if np.ptp(part_of) == 0:
        part_of[group_of == sizes.argmin()] = (part_of[0] + 1) % len(shares)
    return part_of
