"""Rivals: look-alikes of an image that are taken to be strangers, and so show how well strangers fit it.

They are usually its neighbours from some way down the list. That fails inside a cluster of alike images, which is
either a series, where even those neighbours are relatives, or a set of strangers with a backdrop in common.
"""

from dataclasses import dataclass

import numpy as np

from evolab.data.audit.links import classmates, components, medians
from evolab.data.audit.parallel import batches
from evolab.data.audit.scenes.descriptors import Pictures

RIVALS = 3
MOST_RELATIVES = 20  # how many of an image's nearest neighbours are passed over
CLUSTER_ROWS = 8  # the labels of a smaller cluster say too little
PURITY = 0.9  # the share of a series that has one label
CLASS_SHARE, DATASET_SHARE = 0.75, 0.2  # a cluster that is more than this is the look of the data, not a series
COPY_MISFIT = 0.06  # images that fit this well are copies, whatever their labels
SERIES_RICHNESS = 560  # plainer pictures, such as digits, form clusters by chance
OUTSIDERS = 2048


@dataclass(frozen=True)
class Rivals:
    """For each image, the look-alikes that are taken to be strangers."""

    rows: np.ndarray  # (N, RIVALS), or fewer in a tiny dataset
    crowds: np.ndarray  # (N,) an id for each cluster of strangers, and -1 elsewhere
    lone: np.ndarray  # (N,) whether a row is in a scene that fills most of its class, and no other


def neighbours_needed(count: int) -> int:
    """How many neighbours of each of `count` images must be found in order to choose its rivals."""
    return _room_for_relatives(count) + RIVALS


def choose_rivals(
    pictures: Pictures, labels: np.ndarray, neighbours: np.ndarray, alike: np.ndarray, misfit: np.ndarray
) -> Rivals:
    """`alike` are the (P, 2) pairs that fit well, and `misfit` says how well."""
    count, room = len(labels), _room_for_relatives(len(labels))
    clusters = components([alike], count)
    sizes, same = np.bincount(clusters)[clusters], classmates(clusters, labels)
    pure = same >= PURITY * sizes
    one_class = np.isin(clusters, clusters[pure])
    part_of_class = np.isin(clusters, clusters[pure & (same <= CLASS_SHARE * np.bincount(labels)[labels])])
    copies = medians(misfit, clusters[alike[:, 0]], count)[clusters] < COPY_MISFIT
    rich = medians(pictures.richness, clusters, count)[clusters] >= SERIES_RICHNESS
    large = sizes >= CLUSTER_ROWS
    series = large & rich & (part_of_class | (copies & ~one_class & (sizes <= DATASET_SHARE * count)))
    # Too few share this backdrop to fill an image's neighbours, but their labels show that they are strangers.
    small_crowd = large & ~one_class & ~copies & (sizes <= 2 * room)
    crowded = small_crowd | (~series & (sizes > room))

    # A relative that only keypoints could find may lie anywhere in the list, and must not be taken for a rival.
    stranger = crowded[:, None] | (clusters[neighbours] != clusters[:, None])
    rows = np.take_along_axis(neighbours, np.argsort(stranger, axis=1, kind="stable")[:, room:], axis=1)
    rows[series] = _nearest_outsiders(pictures.sketches, labels, clusters, np.flatnonzero(series), rows.shape[1])
    for row in np.flatnonzero(small_crowd):
        others = neighbours[row][
            (clusters[neighbours[row]] == clusters[row]) & (labels[neighbours[row]] != labels[row])
        ]
        rows[row, 0] = others[-1] if len(others) else rows[row, 0]
    return Rivals(rows, np.where(crowded, clusters, -1), large & rich & pure & ~part_of_class)


def _room_for_relatives(count: int) -> int:
    return min(MOST_RELATIVES, max(6, count // 10), (count - 1) // 2)


def _nearest_outsiders(
    sketches: np.ndarray, labels: np.ndarray, clusters: np.ndarray, rows: np.ndarray, count: int
) -> np.ndarray:
    """(len(rows), count) the nearest of a sample that have another label and are in another cluster."""
    sample = np.random.default_rng(0).permutation(len(labels))[:OUTSIDERS]
    others, found = sketches[sample, 0].astype(np.float32), [np.empty((0, count), np.int64)]
    for part in batches(rows, 256):
        products = (sketches[part].astype(np.float32) @ others.T).max(axis=1)
        products[(labels[part, None] == labels[sample]) | (clusters[part, None] == clusters[sample])] = -np.inf
        found.append(sample[np.argsort(-products, axis=1, kind="stable")[:, :count]])
    return np.concatenate(found)
