"""What a model file remembers of its training samples, so that an evaluation can leave them and their groups out."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from evolab.data.audit.subject_names import subject_of
from evolab.data.dataset import HASH, Dataset, row_digest, text_hashes
from evolab.data.rows import Samples, chunks


@dataclass(frozen=True)
class TrainingRecord:
    """A hash of each sample and of each group's id, and the options by which the user named the groups."""

    hashes: np.ndarray
    grouping: dict[str, str]

    @classmethod
    def of_samples(cls, samples: Samples) -> Self:
        """For samples without names or groups."""
        digests = b"".join(row_digest(row) for chunk in chunks(samples) for row in chunk)
        return cls(np.unique(np.frombuffer(digests, HASH)[::2]), {})

    @classmethod
    def of_rows(cls, data: Dataset, rows: np.ndarray, by_subject: bool, grouping: dict[str, str]) -> Self:
        """For those `rows` of the data. With `by_subject`, the subjects that their names give count as groups."""
        marks = _marks(data, by_groups=True, by_subject=by_subject)[:, rows]
        return cls(np.unique(marks[marks > 0]), grouping)

    def covers(self, data: Dataset) -> np.ndarray:
        """For each row, whether it is a training sample or, unless automatic grouping is off, of a training group."""
        return np.isin(_marks(data, data.auto_group, data.auto_group), self.hashes).sum(axis=0) > 0


def _marks(data: Dataset, by_groups: bool, by_subject: bool) -> np.ndarray:
    """The hashes by which each row is known, as (ways, rows). Zero stands for none."""
    marks = [np.ascontiguousarray(data.digests).view(HASH)[:, 0]]
    if by_groups and data.group_hashes is not None:
        marks.extend(data.group_hashes)
    if by_subject:
        marks.append(text_hashes([subject_of(name) or "" for name in data.names]))
    return np.stack(marks)
