"""What in a dataset could make a result flatter it: imbalance, copies, related photos, and leaks across its split."""

import hashlib
import json
import os
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from evolab.data.audit import duplicates
from evolab.data.audit.links import components, links_by, rows_sharing, without_uniform_classes
from evolab.data.audit.names import variant_links
from evolab.data.audit.subject_names import subject_links
from evolab.data.dataset import Dataset
from evolab.data.rows import take
from evolab.fingerprints import code_fingerprint
from evolab.folders import cache_folder, replacing

IMBALANCE = 2.0  # the largest class over the smallest
REASONS = {
    "names": "their names mark them as variants of one file",
    "subjects": "their names give the same patient, person, video or the like",
    "pixels": "they look like altered copies or further shots of one scene",
}


@dataclass(frozen=True)
class Related:
    """Groups that the audit formed for one reason, beyond plain copies."""

    reason: str  # completes "N images were grouped because ..."
    sets: tuple[tuple[int, ...], ...]  # the rows of each group


@dataclass(frozen=True, eq=False)
class Audit:
    """What the audit has found in one dataset."""

    class_counts: tuple[int, ...]
    imbalanced: bool
    copies: np.ndarray  # (N,) an id shared by exact and near duplicates
    units: np.ndarray  # (N,) an id joining copies, related photos and the user's groups: what a split keeps together
    duplicates: tuple[tuple[int, ...], ...]  # the rows of each set of copies
    conflicts: tuple[tuple[int, ...], ...]  # those sets that have more than one label
    leaked: np.ndarray  # test rows of the dataset's own split with a copy or related photo in training or validation
    related: tuple[Related, ...] = ()
    one_scene: tuple[str, ...] = ()  # classes most of whose images show one scene


def audit(dataset: Dataset) -> Audit:
    """Look for imbalance, copies, related photos and leaks. The costly part is cached."""
    ids = _cached_ids(dataset)
    copies = kin = ids["copies"]
    related = []
    for key in filter(ids.__contains__, REASONS):
        # A group that copies or an earlier reason already hold together is not listed again.
        if sets := tuple(rows for rows in rows_sharing(ids[key]) if np.ptp(kin[list(rows)])):
            related.append(Related(REASONS[key], sets))
        kin = ids[f"up to {key}"]
    sets = rows_sharing(copies)
    is_test = np.zeros(len(copies), bool) if dataset.split is None else dataset.split == "test"
    counts = np.bincount(dataset.labels, minlength=len(dataset.classes))
    return Audit(
        class_counts=tuple(counts.tolist()),
        imbalanced=bool(counts.max() > IMBALANCE * counts.min()),
        copies=copies,
        units=ids["units"],
        duplicates=sets,
        conflicts=tuple(rows for rows in sets if np.ptp(dataset.labels[list(rows)])),
        leaked=np.flatnonzero(is_test & np.isin(kin, kin[~is_test])),
        related=tuple(related),
        one_scene=tuple(dataset.classes[label] for label in ids.get("one_scene", ())),
    )


def _cached_ids(dataset: Dataset) -> dict[str, np.ndarray]:
    # The fingerprint leaves out the names and the option, and both decide what is grouped.
    names = dataset.names if dataset.auto_group else None
    key = hashlib.sha256(json.dumps([dataset.fingerprint, names, code_fingerprint(__name__)]).encode())
    file = cache_folder("audits") / f"{key.hexdigest()[:32]}.npz"
    with suppress(Exception), file.open("rb") as stream:  # missing or damaged, in any of many ways
        stored = dict(np.load(stream))
        os.utime(file)
        return stored
    ids: dict[str, Any] = _joined(_ids(dataset), dataset.groups)
    with suppress(OSError), replacing(file) as scratch:  # a full disk costs only time
        np.savez(scratch, **ids)
    return ids


def _joined(ids: dict[str, np.ndarray], groups: np.ndarray | None) -> dict[str, np.ndarray]:
    """With the ids that each reason makes together with the earlier ones, so that a cached audit needs no scipy."""
    kin, joined = ids["copies"], {}
    for key in filter(ids.__contains__, REASONS):
        kin = joined[f"up to {key}"] = components([links_by(kin), links_by(ids[key])], len(kin))
    return ids | joined | {"units": kin if groups is None else components([links_by(kin), links_by(groups)], len(kin))}


def _ids(dataset: Dataset) -> dict[str, np.ndarray]:
    """For "copies" and for each of the REASONS that applies, (N,) an id shared by the rows that it ties."""
    exact = links_by(np.ascontiguousarray(dataset.digests).view("V16").ravel())
    count = len(exact)
    if dataset.images.ndim != 4:
        return {"copies": components([exact], count)}
    distinct = np.flatnonzero(exact[:, 0] == exact[:, 1])
    with threadpool_limits(1, "blas"):  # the products are small, so more threads would only wait for each other
        near = duplicates.near_pairs(take(dataset.images, distinct))
    ids = {"copies": components([exact, distinct[without_uniform_classes(near, dataset.labels[distinct])]], count)}
    if dataset.auto_group:
        ids["names"] = components([variant_links(dataset.names, dataset.labels)], count)
        ids["subjects"] = components([subject_links(dataset.names, dataset.labels)], count)
        ids["pixels"], ids["one_scene"] = _scenes(dataset, exact)
    return ids


def _scenes(dataset: Dataset, exact: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    from evolab.data.audit.scenes.related import find_scenes

    images = dataset.images
    if dataset.at_default_size:  # a small `size` must not hide what the photos show
        original = dataset.at_default_size()
        images = original.images if original.names == dataset.names else images
    distinct = np.flatnonzero(exact[:, 0] == exact[:, 1])
    found = find_scenes(take(images, distinct), dataset.labels[distinct])
    return components([exact, distinct[found.links]], len(exact)), found.one_scene_labels
