"""Images that show one scene: altered copies, and further shots of one object.

Sketches and keypoints propose pairs, and each pair is laid one over the other. It is tied if it fits well, and far
better than either image fits its rivals. A backdrop, a watermark or the shape of a digit makes the rivals fit too,
and so raises the bar.
"""

import tempfile
from typing import NamedTuple

import numpy as np

from evolab.data.audit.links import medians
from evolab.data.audit.parallel import libraries_on_one_thread
from evolab.data.audit.scenes.descriptors import Pictures, prepare
from evolab.data.audit.scenes.neighbours import nearest
from evolab.data.audit.scenes.rivals import choose_rivals, neighbours_needed
from evolab.data.audit.scenes.surroundings import setting_links
from evolab.data.rows import Samples
from evolab.folders import cache_folder

SMALLEST_SIDE, FEWEST_IMAGES = 16, 3
TREES, CANDIDATES = 20, 3
# The worst misfit that can tie a pair rises with the pictures' richness, since plain ones fit by chance.
RICHNESS, CEILINGS = (500, 700, 2000), (0.022, 0.15, 0.45)
MARGIN = 0.2  # how much a pair's misfit may still fall as it is refined
# Shots from another angle fit badly, but their keypoints agree. That counts where rivals fit worse than this too.
KEYPOINT_CEILING = 0.7


class Scenes(NamedTuple):
    """The pairs of images that show one scene, and the classes that are mostly one scene."""

    links: np.ndarray  # (P, 2) rows that show one scene
    one_scene_labels: np.ndarray  # classes that are mostly one scene, which is left untied so that they can be split


def find_scenes(images: Samples, labels: np.ndarray) -> Scenes:
    """Among uint8 (N, H, W, C) images."""
    if len(images) < FEWEST_IMAGES or min(images.shape[1:3]) < SMALLEST_SIDE:
        return Scenes(np.empty((0, 2), np.int64), labels[:0])
    with libraries_on_one_thread(), tempfile.TemporaryFile(dir=cache_folder("audits")) as scratch:
        return _scenes(images, prepare(images, scratch), labels)


def _scenes(images: Samples, pictures: Pictures, labels: np.ndarray) -> Scenes:
    count = len(labels)
    neighbours, _ = nearest(pictures.sketches, neighbours_needed(count), TREES)
    pairs = _candidates(pictures, neighbours[:, :CANDIDATES])
    ceilings = np.interp(pictures.richness[pairs].min(axis=1), RICHNESS, CEILINGS)
    misfit, convincing = pictures.compare(pairs, hopeless=np.quantile(ceilings, 0.9) + MARGIN)
    close = misfit < ceilings
    convincing &= misfit < KEYPOINT_CEILING
    tied = close | convincing
    alike = pairs[tied]
    rivals = choose_rivals(pictures, labels, neighbours, alike, misfit[tied])
    crowded = np.flatnonzero(rivals.crowds >= 0)
    convincing &= rivals.crowds[pairs[:, 0]] < 0

    rival_misfit = np.ones(count)
    for turn, rival in enumerate(rivals.rows.T):  # each rival can only raise the bar, so fewer rows need the next
        rows = np.unique(pairs[tied])
        rival_misfit[rows] = np.minimum(rival_misfit[rows], pictures.compare(np.column_stack([rows, rival[rows]]))[0])
        if turn == 0:  # a row shares what its crowd shares, even if its own rivals happen not to
            typical = medians(rival_misfit[crowded], rivals.crowds[crowded], count)[rivals.crowds[crowded]]
            rival_misfit[crowded] = np.minimum(rival_misfit[crowded], 2 * typical)
        level = rival_misfit[pairs].min(axis=1)
        tied &= (close & (misfit < _bar(level))) | (convincing & (level > KEYPOINT_CEILING))
    links = pairs[tied]
    if pictures.keypoints:
        links = np.concatenate([links, setting_links(images, pictures, labels, neighbours, alike, links)])
    return Scenes(links, np.unique(labels[rivals.lone]))


def _bar(rival_misfit: np.ndarray) -> np.ndarray:
    """The misfit to beat: about half that of rivals that share nothing, and a fifth that of rivals that share much."""
    return rival_misfit * (0.2 + 0.35 * rival_misfit)


def _candidates(pictures: Pictures, neighbours: np.ndarray) -> np.ndarray:
    pairs = np.column_stack([np.arange(len(neighbours)).repeat(neighbours.shape[1]), neighbours.ravel()])
    if pictures.keypoints:
        pairs = np.concatenate([pairs, pictures.keypoints.candidates()])
    return np.unique(np.sort(pairs, axis=1), axis=0)
