"""What splitting knows of a dataset, and the splits that it makes."""

from dataclasses import dataclass

import numpy as np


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
    """The rows that a trial trains on and is tested on, and its seed."""

    train: np.ndarray
    test: np.ndarray
    seed: int
    curve_rows: int | None = None  # how many of the test rows the curves watch, if not all


@dataclass(frozen=True)
class Splits:
    """All splits of one protocol, with the settings that made them."""

    kind: str
    settings: dict[str, float]
    splits: list[Split]
    learners: dict[str, int]  # each runs on this many of the first splits
    splits_a_round: int = 1  # the folds of one repeat


def untrained_classes(layout: Layout) -> list[str]:
    """Those that only the data's own test split has."""
    labels, tested = layout.labels, layout.official_test
    return [layout.classes[label] for label in np.setdiff1d(labels[tested], labels[~tested])]


def leaked(split: Split, layout: Layout) -> np.ndarray:
    """Which test rows have a copy, or a row of their group, among the training rows."""
    return np.isin(layout.units[split.test], layout.units[split.train])


def independent_counts(labels: np.ndarray, units: np.ndarray) -> dict[int, int]:
    """For each class present, its rows that are not copies of one another or of one group."""
    pairs = np.unique(labels.astype(np.int64) * (int(units.max()) + 1) + units) // (int(units.max()) + 1)
    return dict(zip(*(column.tolist() for column in np.unique(pairs, return_counts=True)), strict=True))
