"""Which rows each split tested: all that the statistics need to know of a protocol."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from evolab.errors import InputError
from evolab.stats.outcomes import Outcomes

Results = Sequence[Outcomes]
"""One learner's outcomes, one for each of a design's splits, or of its first ones."""


@dataclass(frozen=True)
class Design:
    """A protocol's splits, as far as the statistics need them.

    `scheme` says what differs between the splits. With "seeds" only the seed does, with "draws" the training images
    do too, and with "folds" the test images as well. A later draw may test only a part of the earlier ones' rows.
    """

    scheme: Literal["seeds", "draws", "folds"]
    labels: np.ndarray  # (N,)
    units: np.ndarray  # (N,); rows with one id are copies or of one group, and count as one observation
    classes: int
    tests: tuple[np.ndarray, ...]  # each split's test rows; a row may stand twice
    train_sizes: tuple[int, ...]
    class_sizes: np.ndarray | None = None  # of the data, where the test rows do not have its shares of the classes

    @property
    def fixed(self) -> bool:
        """Whether all splits are scored on one test set."""
        return self.scheme != "folds"

    def first(self, splits: int) -> "Design":
        """The design of a learner that ran on the first `splits` only."""
        if not 0 < splits < len(self.tests):
            return self
        return replace(self, tests=self.tests[:splits], train_sizes=self.train_sizes[:splits])

    @cached_property
    def rows(self) -> np.ndarray:
        """The row behind each column of `pooled`."""
        return self.tests[-1] if self.fixed else np.concatenate(self.tests)

    @cached_property
    def truth(self) -> np.ndarray:
        """The true class of each of `rows`."""
        return self.labels[self.rows].astype(np.intp)

    @cached_property
    def weights(self) -> np.ndarray:
        """How much each of `rows` counts, so that each class has its share of the data. Their mean is 1."""
        if self.class_sizes is None:
            return np.ones(len(self.rows))
        weights = self.class_sizes[self.truth] / np.bincount(self.truth)[self.truth]
        return weights / weights.mean()

    @cached_property
    def balanced_weights(self) -> np.ndarray:
        """Each of `rows`' share of a score in which every tested class counts the same."""
        sizes = np.bincount(self.truth, self.weights)
        return self.weights / (sizes[self.truth] * np.count_nonzero(sizes))

    @cached_property
    def unit_index(self) -> np.ndarray:
        """The unit of each of `rows`, counted from 0 among the tested ones."""
        return np.unique(self.units[self.rows], return_inverse=True)[1]

    def sum_by_unit(self, values: np.ndarray) -> np.ndarray:
        """From one value for each of `rows` to one for each tested unit."""
        return np.bincount(self.unit_index, values)

    @cached_property
    def _cell_index(self) -> tuple[np.ndarray, np.ndarray]:
        units, splits = self.unit_index.max() + 1, np.arange(len(self.tests))
        if self.fixed:
            codes = splits[:, None] * units + self.unit_index
            return np.arange(len(splits) * units), codes.ravel()
        codes = np.repeat(splits, [len(test) for test in self.tests]) * units + self.unit_index
        return np.unique(codes, return_inverse=True)

    @cached_property
    def cells(self) -> tuple[np.ndarray, np.ndarray]:
        """The split and the unit of each cell. There is a cell for each unit that a split tests."""
        return np.divmod(self._cell_index[0], self.unit_index.max() + 1)

    def sum_by_cell(self, values: np.ndarray) -> np.ndarray:
        """From values (replicas, `rows`) to each cell's part of their sum, averaged over the replicas."""
        tables = len(self.tests) if self.fixed else 1
        by_split = values.reshape(tables, -1, values.shape[1]).sum(axis=1) / len(values)
        return np.bincount(self._cell_index[1], by_split.ravel())

    def pooled(self, results: Results) -> Outcomes:
        """All splits as one table (replicas, `rows`), in which each replica is scored on its own.

        A fixed design's seeds are replicas. Folds are joined end to end instead, because a small fold lacks
        classes and its own precision and F1 are biased.
        """
        shapes = [outcomes.predicted.shape for outcomes in results]
        if not shapes or shapes != [(shapes[0][0], len(test)) for test in self.tests]:
            sizes = [len(test) for test in self.tests]
            raise InputError(f"Splits of {sizes} images need outcomes with equally many runs, not of shapes {shapes}.")
        if self.fixed and len(self.tests[0]) > len(self.rows):
            results = [own.where(np.isin(test, self.rows)) for own, test in zip(results, self.tests, strict=True)]
        columns = zip(*(vars(outcomes).values() for outcomes in results), strict=True)
        return Outcomes(*(np.concatenate(column, axis=0 if self.fixed else 1) for column in columns))
