"""Images that show one scene: altered copies, and further shots of one object.

Sketches and keypoints propose pairs, and each pair is laid one over the other. It is tied if it fits well, and far
better than either image fits its rivals: look-alikes that are taken to be strangers. A backdrop, a watermark or the
shape of a digit makes the rivals fit too, and so raises the bar.
"""

import tempfile

import numpy as np

from evolab.data.audit.batches import batches
from evolab.data.audit.links import classmates, components
from evolab.data.audit.neighbours import nearest
from evolab.data.audit.pictures import Pictures, prepare
from evolab.data.rows import Samples
from evolab.folders import cache_folder

SMALLEST_SIDE = 16
TREES, CANDIDATES = 20, 3
RIVALS = 3
FIRST_RIVAL = 20  # its place among an image's neighbours, which leaves room for that many relatives
# The worst misfit that can tie a pair rises with the pictures' richness, since plain ones fit by chance.
RICHNESS, CEILINGS = (200, 600, 2000), (0.08, 0.15, 0.45)
KEYPOINT_CEILING = 0.7
SERIES_ROWS, SERIES_PURITY, SERIES_SHARE = 8, 0.9, 0.75
SERIES_RICHNESS = 650
OUTSIDERS = 2048


def scene_links(images: Samples, labels: np.ndarray) -> np.ndarray:
    """(P, 2) rows that show one scene, among uint8 (N, H, W, C) images."""
    if len(images) < 2 or min(images.shape[1:3]) < SMALLEST_SIDE:
        return np.empty((0, 2), np.int64)
    with tempfile.TemporaryFile(dir=cache_folder("audits")) as scratch:
        return _links(prepare(images, scratch), labels)


def _links(pictures: Pictures, labels: np.ndarray) -> np.ndarray:
    count = len(labels)
    first_rival = min(FIRST_RIVAL, max(6, count // 10), count // 2)
    neighbours, _ = nearest(pictures.sketches, first_rival + RIVALS, TREES)
    pairs = _candidates(pictures, neighbours[:, :CANDIDATES])
    misfit, convincing = pictures.compare(pairs)
    close = misfit < np.interp(pictures.richness[pairs].min(axis=1), RICHNESS, CEILINGS)
    alike = close | (convincing & (misfit < KEYPOINT_CEILING))
    pairs, misfit, convincing, close = pairs[alike], misfit[alike], convincing[alike], close[alike]

    clusters = components([pairs], count)
    series = _in_series(clusters, labels, pictures.richness)
    crowded = ~series & (np.bincount(clusters)[clusters] > first_rival)
    rivals = neighbours[:, first_rival:]
    rivals[series] = _nearest_of_other_classes(pictures.sketches, labels, np.flatnonzero(series), rivals.shape[1])

    rival_misfit = np.ones(count)
    for turn, rival in enumerate(rivals.T):  # each rival can only raise the bar, so fewer rows are left for the next
        rows = np.unique(pairs)
        found, _ = pictures.compare(np.column_stack([rows, rival[rows]]))
        rival_misfit[rows] = np.minimum(rival_misfit[rows], found)
        if turn == 0:
            _cap_at_typical(rival_misfit, clusters, crowded)
        level = rival_misfit[pairs].min(axis=1)
        tied = (close & (misfit < level * (0.15 + 0.45 * level))) | (
            convincing & (level > KEYPOINT_CEILING) & ~crowded[pairs[:, 0]]
        )
        pairs, misfit, convincing, close = pairs[tied], misfit[tied], convincing[tied], close[tied]
    return pairs


def _candidates(pictures: Pictures, neighbours: np.ndarray) -> np.ndarray:
    pairs = np.column_stack([np.arange(len(neighbours)).repeat(neighbours.shape[1]), neighbours.ravel()])
    if pictures.keypoints:
        pairs = np.concatenate([pairs, pictures.keypoints.candidates()])
    return np.unique(np.sort(pairs, axis=1), axis=0)


def _in_series(clusters: np.ndarray, labels: np.ndarray, richness: np.ndarray) -> np.ndarray:
    """(N,) whether a row's cluster is like the frames of one video: large, of one class, and not all of that class."""
    sizes, alike = np.bincount(clusters)[clusters], classmates(clusters, labels)
    typical = (alike >= SERIES_PURITY * sizes) & (alike <= SERIES_SHARE * np.bincount(labels)[labels])
    rich = np.bincount(clusters, richness)[clusters] >= SERIES_RICHNESS * sizes
    return (sizes >= SERIES_ROWS) & rich & np.isin(clusters, clusters[typical])


def _nearest_of_other_classes(sketches: np.ndarray, labels: np.ndarray, rows: np.ndarray, count: int) -> np.ndarray:
    """(len(rows), count) rivals from a sample. The neighbours of a row in a long series are all its relatives."""
    sample = np.random.default_rng(0).permutation(len(labels))[:OUTSIDERS]
    others, found = sketches[sample, 0].astype(np.float32), [np.empty((0, count), np.int64)]
    for part in batches(rows, 256):
        products = (sketches[part].astype(np.float32) @ others.T).max(axis=1)
        products[labels[part, None] == labels[sample]] = -np.inf
        found.append(sample[np.argsort(-products, axis=1, kind="stable")[:, :count]])
    return np.concatenate(found)


def _cap_at_typical(rival_misfit: np.ndarray, clusters: np.ndarray, crowded: np.ndarray) -> None:
    """A row of a crowd shares what the crowd shares, even if its own rivals happen not to."""
    rows = np.flatnonzero(crowded)
    rows = rows[np.lexsort((rival_misfit[rows], clusters[rows]))]
    _, starts, sizes = np.unique(clusters[rows], return_index=True, return_counts=True)
    rival_misfit[rows] = np.minimum(rival_misfit[rows], 2 * rival_misfit[rows[starts + sizes // 2]].repeat(sizes))
