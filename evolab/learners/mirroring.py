"""Does a mirrored image keep its label? Not for arrows, letters or digits, which training with flips would confuse.

A quick kernel classifier is cross-validated on the training rows twice: as they are, and with their mirror images
added under the same labels. Flips are given up only if that clearly harms some class.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from evolab.data.resize import resize, shrunk_shape
from evolab.data.rows import Samples
from evolab.data.splits import stratified_folds

MOST_ROWS = 1500
SIDE, PATCH, FILTERS = 32, 5, 32
FOLDS = 5
RIDGE = 0.01
STANDARD_ERRORS = 3.5  # allows for looking at many classes
LEAST_HARM = 0.25  # the share by which a class's squared error must grow


def mirroring_keeps_labels(images: Samples, labels: np.ndarray, groups: np.ndarray | None) -> bool:
    """For uint8 images (N, H, W, C). It draws no random numbers of the fit's, so every seed decides alike."""
    rows = _sample(labels)
    labels = np.unique(labels[rows], return_inverse=True)[1]
    groups = np.arange(len(rows)) if groups is None else groups[rows]
    if len(np.unique(groups)) < 2:
        return True
    shape = shrunk_shape(images.shape[1:], SIDE)
    grey = np.concatenate(
        [resize(np.asarray(images[part]), shape) for part in np.array_split(rows, len(rows) // 64 + 1)]
    )
    grey = grey.mean(axis=3, dtype=np.float32) / 255
    plain, across = _kernels(_features(grey), _features(grey[:, :, ::-1]))
    before, after = (_held_out_errors(kernel, labels, groups) for kernel in (plain, (plain + across) / 2))
    return not any(_harmed(before[own], after[own]) for own in [slice(None), *(labels == k for k in np.unique(labels))])


def _sample(labels: np.ndarray) -> np.ndarray:
    """The classes take turns, so that a rare one is heard."""
    order = np.random.default_rng(0).permutation(len(labels))
    order = order[np.argsort(labels[order], kind="stable")]
    place = np.arange(len(order)) - np.searchsorted(labels[order], labels[order])
    return np.sort(order[np.argsort(place, kind="stable")][:MOST_ROWS])


def _features(grey: np.ndarray) -> list[np.ndarray]:
    """Responses to random patches: over the whole image, which finds a shape anywhere, and by ninths of it."""
    half = np.random.default_rng(0).standard_normal((FILTERS // 2, PATCH, PATCH)).cumsum(axis=1).cumsum(axis=2)
    half = (half - half.mean(axis=(1, 2), keepdims=True)).astype(np.float32)
    # With each filter's mirror image in the set, mirroring two images leaves their distance as it was.
    filters = np.concatenate([half, half[:, :, ::-1]]).reshape(FILTERS, -1).T
    padded = np.pad(grey, [(0, 0), (PATCH // 2,) * 2, (PATCH // 2,) * 2], mode="edge")
    down, across = (_thirds(length) for length in grey.shape[1:])
    cells = np.einsum("ah,bw->abhw", down, across).reshape(9, -1)
    pooled = []
    for part in np.array_split(padded, len(padded) // 16 + 1):
        responses = sliding_window_view(part, (PATCH, PATCH), axis=(1, 2)).reshape(len(part), -1, PATCH**2) @ filters
        pooled.append(np.concatenate([cells @ responses.clip(min=0) ** 2, cells @ responses.clip(max=0) ** 2], axis=2))
    ninths = np.concatenate(pooled).astype(np.float64)
    roots = [np.sqrt(ninths.sum(axis=1)), np.sqrt(ninths).reshape(len(grey), -1)]
    return [root / (np.linalg.norm(root, axis=1, keepdims=True) + 1e-9) for root in roots]


def _thirds(length: int) -> np.ndarray:
    """(3, length) overlapping weights."""
    places = (np.arange(length) + 0.5) / length
    return (1 - 3 * np.abs(places - np.array([[1], [3], [5]]) / 6)).clip(min=0).astype(np.float32)


def _kernels(plain: list[np.ndarray], mirrored: list[np.ndarray]) -> np.ndarray:
    """(2, N, N): how alike each image is to each other one, and to that one's mirror image."""
    total = np.zeros((2, len(plain[0]), len(plain[0])))
    for own, other in zip(plain, mirrored, strict=True):
        distances = (2 - 2 * np.stack([own @ own.T, own @ other.T])).clip(min=0)
        total += np.exp(-distances / (distances[0].mean() + 1e-12))
    return total / len(plain)


def _held_out_errors(kernel: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each row's squared error under kernel ridge regression on the other folds."""
    targets = np.eye(labels.max() + 1)[labels]
    targets -= targets.mean(axis=0)
    inverse = np.linalg.inv(kernel + RIDGE * np.eye(len(kernel)))
    weights, errors = inverse @ targets, np.empty(len(labels))
    for _, held in stratified_folds(labels, groups, FOLDS, 0):
        errors[held] = np.square(np.linalg.solve(inverse[np.ix_(held, held)], weights[held])).sum(axis=1)
    return errors


def _harmed(before: np.ndarray, after: np.ndarray) -> bool:
    rise = after - before
    if len(rise) < FOLDS:
        return False
    return bool(rise.mean() > max(LEAST_HARM * before.mean(), STANDARD_ERRORS * rise.std(ddof=1) / len(rise) ** 0.5))
