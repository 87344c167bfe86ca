"""One learner's old and new results, cut down to the images on which they can be compared."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from evolab.report.diff.row_map import RowMap
from evolab.stats.across import compare_across
from evolab.stats.comparison import Comparison, compare
from evolab.stats.design import Design, Results

# Below this share of common test images, pairing on them alone is less exact than using each side's own.
ENOUGH = 0.5


class Tested(NamedTuple):
    """A learner's results, with the splits that it ran on."""

    design: Design
    results: Results

    @property
    def images(self) -> np.ndarray:
        """The distinct rows that it is scored on."""
        return np.unique(self.design.rows)

    def first(self, splits: int) -> "Tested":
        """On the first `splits` alone."""
        return Tested(self.design.first(splits), self.results[:splits])

    def where(self, kept: list[np.ndarray]) -> "Tested":
        """On each split's `kept` test rows alone. A split that keeps none is dropped."""
        design, left = self.design, [index for index, mask in enumerate(kept) if mask.any()]
        tests, sizes = tuple(design.tests[i][kept[i]] for i in left), tuple(design.train_sizes[i] for i in left)
        return Tested(replace(design, tests=tests, train_sizes=sizes), [self.results[i].where(kept[i]) for i in left])

    def on(self, rows: np.ndarray) -> "Tested":
        """On those `rows` of the data alone."""
        return self.where([np.isin(test, rows) for test in self.design.tests])


@dataclass(frozen=True)
class Pair:
    """Two sides, and what they have in common: their splits, only their test images, or not even those."""

    old: Tested
    new: Tested
    common: Literal["splits", "images", "nothing"]

    @property
    def unchanged(self) -> bool:
        """Whether both predict the same class for every image in every fit."""
        sides = zip(self.old.results, self.new.results, strict=False)
        return self.common == "splits" and all(np.array_equal(old.predicted, new.predicted) for old, new in sides)

    def comparison(self, metric: str, margin: float, questions: int) -> Comparison:
        """New minus old."""
        if self.common == "splits":
            return compare(self.new.design, self.new.results, self.old.results, metric, margin, questions)
        return compare_across(self.new, self.old, metric, margin, questions)


def pair_up(old: Tested, new: Tested, row_map: RowMap) -> Pair | None:
    """None if most of each side's test images are not in the other side's data."""
    shares = [shared[side.images].mean() for side, shared in ((old, row_map.old_shared), (new, row_map.new_shared))]
    if min(shares) == 0 or max(shares) < ENOUGH:
        return None
    old, new = old.on(np.flatnonzero(row_map.old_shared)), new.on(np.flatnonzero(row_map.new_shared))
    rows = row_map.rows
    units = new.design.units[rows] if rows is not None else old.design.units + new.design.units.max() + 1
    old = Tested(replace(old.design, units=units), old.results)
    if rows is None:
        return Pair(old, new, "nothing")

    if paired := _split_by_split(old, new, rows):
        return paired
    both = old.images[np.isin(rows[old.images], new.images)]
    if len(both) < ENOUGH * min(len(old.images), len(new.images)):
        return Pair(old, new, "nothing")
    old, new = old.on(both), new.on(rows[both])
    # Equal test images no longer show that the training images were equal. Equal predictions do.
    paired = _split_by_split(old, new, rows)
    return paired if paired and paired.unchanged else Pair(old, new, "images")


def _split_by_split(old: Tested, new: Tested, rows: np.ndarray) -> Pair | None:
    """The pair on the splits that both ran, if those are the same."""
    splits = min(len(old.results), len(new.results))
    pair = Pair(old.first(splits), new.first(splits), "splits")
    if not _same_splits(pair.old.design, pair.new.design, rows):
        return None
    # Pairing seeds gains little, so none is left out for it.
    spare_seeds = new.design.scheme == "seeds" and len(old.results) != len(new.results)
    return None if spare_seeds and not pair.unchanged else pair


def _same_splits(old: Design, new: Design, rows: np.ndarray) -> bool:
    return (
        (old.scheme, old.classes, old.train_sizes) == (new.scheme, new.classes, new.train_sizes)
        and all(np.array_equal(rows[before], after) for before, after in zip(old.tests, new.tests, strict=True))
        and np.array_equal(old.truth, new.truth)
    )
