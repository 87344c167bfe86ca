"""Does a mirrored image keep its label? Not for arrows, letters or digits, which training with flips would confuse.

A quick kernel classifier is cross-validated on the training rows twice: as they are, and with their mirror images
added under the same labels. Flips are given up only if that clearly harms some class.
"""

import numpy as np
from scipy.special import stdtrit

from evolab.data.resize import resize, shrunk_shape
from evolab.data.rows import Samples
from evolab.data.splits import classes_in_turn, stratified_folds

MOST_ROWS = 1500
SIDE = 32
STEPS = (-4, -2, 0, 2, 4)  # pixels between two edges that are counted together
FOLDS = 5
RIDGE = 0.03
FALSE_ALARMS = 0.001
LEAST_HARM = 0.05  # the share by which the error must grow


def mirroring_keeps_labels(images: Samples, labels: np.ndarray, groups: np.ndarray | None) -> bool:
    """For uint8 images (N, H, W, C). It draws no random numbers of the fit's, so every seed decides alike."""
    rows = np.sort(classes_in_turn(labels, 0)[:MOST_ROWS])
    labels = np.unique(labels[rows], return_inverse=True)[1]
    groups = np.arange(len(rows)) if groups is None else groups[rows]
    shape = shrunk_shape(images.shape[1:], SIDE)
    if len(np.unique(groups)) < 2 or min(shape) < 2:
        return True
    parts = [resize(np.asarray(images[part]), shape) for part in np.array_split(rows, len(rows) // 64 + 1)]
    plain, mirrored = (np.concatenate([_features(part[:, :, ::way]) for part in parts]) for way in (1, -1))
    alike, across = _kernels(plain, mirrored)
    before, after = (_held_out_errors(kernel, labels, groups) for kernel in (alike, (alike + across) / 2))
    looks = [slice(None), *(labels == label for label in range(labels.max() + 1))]
    return not any(_harmed(before[own], after[own], len(looks)) for own in looks)


def _features(images: np.ndarray) -> np.ndarray:
    """How often edges of two directions lie a given step apart, which finds a shape anywhere and in any colour."""
    pixels = np.moveaxis(images, 3, 0).astype(np.float32)
    falling, rising = pixels[..., 1:, 1:] - pixels[..., :-1, :-1], pixels[..., 1:, :-1] - pixels[..., :-1, 1:]
    slopes = (falling, rising, (falling + rising) / 2**0.5, (falling - rising) / 2**0.5)
    edges = np.stack([np.sqrt(np.square(slope).sum(axis=0)) for slope in slopes], axis=1)
    edges = (edges - edges.mean(axis=1, keepdims=True)).clip(min=0)  # (N, directions, H, W)
    reach, (count, directions, height, width) = max(STEPS), edges.shape
    padded = np.pad(edges, [(0, 0), (0, 0), (reach, reach), (reach, reach)])
    pairs = [
        edges.reshape(count, directions, -1)
        @ padded[:, :, reach + down :, reach + right :][:, :, :height, :width].reshape(count, directions, -1).mT
        for down in STEPS
        for right in STEPS
        if down >= 0
    ]
    counts = np.concatenate(pairs, axis=1).reshape(count, -1).astype(np.float64)
    return np.sqrt(counts / (counts.sum(axis=1, keepdims=True) + 1e-9))


def _kernels(plain: np.ndarray, mirrored: np.ndarray) -> np.ndarray:
    """(2, N, N): how alike each image is to each other one, and to that one's mirror image."""
    both = np.concatenate([plain, mirrored])
    both = (both - both.mean(axis=0)) / (both.std(axis=0) + 1e-9)
    squares = np.square(both).sum(axis=1)
    distances = squares[: len(plain), None] + squares - 2 * both[: len(plain)] @ both.T
    return np.stack(np.split(np.exp(-distances / (2 * both.shape[1])), 2, axis=1))


def _held_out_errors(kernel: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each row's error under kernel ridge regression on the other folds."""
    targets = np.eye(labels.max() + 1)[labels]
    targets -= targets.mean(axis=0)
    inverse = np.linalg.inv(kernel + RIDGE * np.eye(len(kernel)))
    weights, errors = inverse @ targets, np.empty(len(labels))
    for _, held in stratified_folds(labels, groups, FOLDS, 0):
        errors[held] = np.linalg.norm(np.linalg.solve(inverse[np.ix_(held, held)], weights[held]), axis=1)
    return errors


def _harmed(before: np.ndarray, after: np.ndarray, looks: int) -> bool:
    rise = after - before
    if len(rise) < FOLDS:
        return False
    noise = stdtrit(len(rise) - 1, 1 - FALSE_ALARMS / looks) * rise.std(ddof=1) / len(rise) ** 0.5
    return bool(rise.mean() > max(LEAST_HARM * before.mean(), noise))
