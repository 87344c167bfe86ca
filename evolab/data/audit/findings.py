"""What in a dataset could make a result flatter it: imbalance, copies, and copies across its own split."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from evolab.data.audit import duplicates
from evolab.data.dataset import Dataset
from evolab.data.rows import take
from evolab.folders import cache_folder, replacing

IMBALANCE = 2.0  # the largest class over the smallest
UNIFORM_ROWS = 5


@dataclass(frozen=True, eq=False)
class Audit:
    class_counts: tuple[int, ...]
    imbalanced: bool
    copies: np.ndarray  # (N,) an id shared by exact and near duplicates
    units: np.ndarray  # (N,) an id joining copies and the user's groups: what a split keeps together
    duplicates: tuple[tuple[int, ...], ...]  # the rows of each set of copies
    conflicts: tuple[tuple[int, ...], ...]  # those sets that have more than one label
    leaked: np.ndarray  # test rows of the dataset's own split with a copy in training or validation


def audit(dataset: Dataset) -> Audit:
    copies, units = _cached_ids(dataset)
    repeated = np.flatnonzero(np.bincount(copies)[copies] > 1)
    sets: dict[int, list[int]] = {}
    for row, copy in zip(repeated.tolist(), copies[repeated].tolist(), strict=True):
        sets.setdefault(copy, []).append(row)
    is_test = np.zeros(len(copies), bool) if dataset.split is None else dataset.split == "test"
    counts = np.bincount(dataset.labels, minlength=len(dataset.classes))
    return Audit(
        class_counts=tuple(counts.tolist()),
        imbalanced=bool(counts.max() > IMBALANCE * counts.min()),
        copies=copies,
        units=units,
        duplicates=tuple(map(tuple, sets.values())),
        conflicts=tuple(tuple(rows) for rows in sets.values() if np.ptp(dataset.labels[rows])),
        leaked=np.flatnonzero(is_test & np.isin(copies, copies[~is_test])),
    )


def _cached_ids(dataset: Dataset) -> tuple[np.ndarray, np.ndarray]:
    code = Path(__file__).read_bytes() + Path(duplicates.__file__).read_bytes()
    file = cache_folder("audits") / f"{hashlib.sha256(dataset.fingerprint.encode() + code).hexdigest()[:32]}.npz"
    with suppress(Exception), file.open("rb") as stream:  # missing or damaged, in any of many ways
        stored = dict(np.load(stream))
        os.utime(file)
        return stored["copies"], stored["units"]
    copies, units = _ids(dataset)
    with suppress(OSError), replacing(file) as scratch:  # a full disk costs only time
        np.savez(scratch, copies=copies, units=units)
    return copies, units


def _ids(dataset: Dataset) -> tuple[np.ndarray, np.ndarray]:
    exact = _links(np.ascontiguousarray(dataset.digests).view("V16").ravel())
    links = [exact]
    if dataset.images.ndim == 4:
        distinct = np.flatnonzero(exact[:, 0] == exact[:, 1])
        pairs = duplicates.near_pairs(take(dataset.images, distinct))
        links.append(distinct[_without_uniform_classes(pairs, dataset.labels[distinct])])
    copies = _components(links, len(exact))
    return copies, copies if dataset.groups is None else _components([*links, _links(dataset.groups)], len(exact))


def _without_uniform_classes(pairs: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Where most of a class looks the same, as with drawn shapes or a fixed camera, that is its look, not copying."""
    ids = _components([pairs], len(labels))
    _, cell, counts = np.unique(ids * (labels.max() + 1) + labels, return_inverse=True, return_counts=True)
    uniform = (counts[cell] >= UNIFORM_ROWS) & (2 * counts[cell] > np.bincount(labels)[labels])
    return pairs[~np.isin(ids[pairs[:, 0]], ids[uniform])]


def _links(keys: np.ndarray) -> np.ndarray:
    """(N, 2): each row, and the first row with its key."""
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return np.column_stack([np.arange(len(keys)), first[inverse]])


def _components(links: list[np.ndarray], count: int) -> np.ndarray:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    starts, ends = np.concatenate(links).T.astype(np.int32)
    graph = coo_array((np.ones(len(starts), bool), (starts, ends)), shape=(count, count))
    return connected_components(graph, directed=False)[1].astype(np.int64)
