"""Which rows each split tested: all that the statistics need to know of a protocol."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from evolab.errors import InputError
from evolab.stats.outcomes import Outcomes

Results = Sequence[Outcomes]
"""One learner's outcomes, one for each split of a design."""


@dataclass(frozen=True)
class Design:
    fixed: bool  # all splits share one test set and differ by seed only; otherwise k-fold or random splits
    labels: np.ndarray  # (N,)
    units: np.ndarray  # (N,); rows with one id are copies or of one group, and count as one observation
    classes: int
    tests: tuple[np.ndarray, ...]  # each split's test rows; a row may stand twice
    train_sizes: tuple[int, ...]

    @cached_property
    def rows(self) -> np.ndarray:
        """The row behind each column of `pooled`."""
        return self.tests[0] if self.fixed else np.concatenate(self.tests)

    @cached_property
    def truth(self) -> np.ndarray:
        """The true class of each of `rows`."""
        return self.labels[self.rows].astype(np.intp)

    @cached_property
    def _unit_index(self) -> np.ndarray:
        return np.unique(self.units[self.rows], return_inverse=True)[1]

    def sum_by_unit(self, values: np.ndarray) -> np.ndarray:
        """From one value for each of `rows` to one for each tested unit."""
        return np.bincount(self._unit_index, values)

    def pooled(self, results: Results) -> Outcomes:
        """All splits as one table (replicas, `rows`), in which each replica is scored on its own.

        A fixed design's seeds are replicas. Folds are joined end to end instead, because a small fold lacks
        classes and its own precision and F1 are biased.
        """
        shapes = [outcomes.predicted.shape for outcomes in results]
        if not shapes or shapes != [(shapes[0][0], len(test)) for test in self.tests]:
            sizes = [len(test) for test in self.tests]
            raise InputError(f"Splits of {sizes} images need outcomes with equally many runs, not of shapes {shapes}.")
        columns = ([getattr(outcomes, field.name) for outcomes in results] for field in fields(Outcomes))
        return Outcomes(*(np.concatenate(column, axis=0 if self.fixed else 1) for column in columns))
