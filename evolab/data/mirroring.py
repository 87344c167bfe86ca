"""Does a mirrored image keep its label? Not for arrows, letters or digits, which training with flips would confuse.

A quick kernel classifier is cross-validated on the training rows twice: as they are, and with their mirror images
added under the same labels. On few rows that can neither show harm nor rule it out, so the burden of proof goes by
handedness, which few rows do show. Images that face either way are mirrored unless that clearly harms some class.
Images that face one way within their class are mirrored only if harm is also ruled out.
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.special import stdtrit

from evolab.data.resize import resize, shrunk_shape
from evolab.data.rows import Samples
from evolab.data.splits import classes_in_turn, stratified_folds

MOST_ROWS, MOST_CLASSES = 1500, 300
SIDE = 32
STEPS = (-4, -2, 0, 2, 4)  # pixels between two edges that are counted together
FOLDS = 5
RIDGE = 0.03
RISK = 0.001  # that chance alone shows harm, or rules it out
LEAST_HARM = 0.05  # the share by which the error must grow for harm to be shown
NEGLIGIBLE_HARM = 0.02  # the share that its growth must stay under for harm to be ruled out
HANDED = 2.5  # standard errors, which chance exceeds in one or two sets of a hundred


def mirroring_keeps_labels(images: Samples, labels: np.ndarray, groups: np.ndarray | None) -> bool:
    """For uint8 images (N, H, W, C). It draws no random numbers of the fit's, so every seed decides alike."""
    rows = _tested_rows(labels)
    labels = np.unique(labels[rows], return_inverse=True)[1]
    groups = np.arange(len(rows)) if groups is None else np.unique(groups[rows], return_inverse=True)[1]
    shape = shrunk_shape(images.shape[1:], SIDE)
    # A shot is a group's images of one class. They face the same way, so they count once.
    _, firsts, shots = np.unique(labels * len(rows) + groups, return_index=True, return_inverse=True)
    pairs = np.triu(labels[firsts, None] == labels[firsts], 1)
    if pairs.sum() <= HANDED**2 or min(shape) < 2:  # no handedness could show, however strong
        return False
    parts = [resize(np.asarray(images[part]), shape) for part in np.array_split(rows, len(rows) // 64 + 1)]
    plain, mirrored = (np.concatenate([_features(part[:, :, ::way]) for part in parts]) for way in (1, -1))
    alike, across = _kernels(plain, mirrored)
    before, after = (_held_out_errors(kernel, labels, groups) for kernel in (alike, (alike + across) / 2))
    if _handed(alike - across, shots, pairs) and not _harm_ruled_out(before, after):
        return False
    looks = [slice(None), *(labels == label for label in range(labels.max() + 1))]
    return not any(_harmed(before[own], after[own], len(looks)) for own in looks)


def _tested_rows(labels: np.ndarray) -> np.ndarray:
    """The classes take turns. Of very many, only the largest do, so that each has several rows to compare."""
    classes, sizes = np.unique(labels, return_counts=True)
    rows = classes_in_turn(labels, 0)
    largest = classes[np.argsort(-sizes, kind="stable")[:MOST_CLASSES]]
    return np.sort(rows[np.isin(labels[rows], largest)][:MOST_ROWS])


def _features(images: np.ndarray) -> np.ndarray:
    """How often edges of two directions lie a given step apart, which finds a shape anywhere and in any colour."""
    pixels = np.moveaxis(images, 3, 0).astype(np.float32)
    falling, rising = pixels[..., 1:, 1:] - pixels[..., :-1, :-1], pixels[..., 1:, :-1] - pixels[..., :-1, 1:]
    slopes = (falling, rising, (falling + rising) / 2**0.5, (falling - rising) / 2**0.5)
    edges = np.stack([np.sqrt(np.square(slope).sum(axis=0)) for slope in slopes], axis=1)
    edges = (edges - edges.mean(axis=1, keepdims=True)).clip(min=0)  # (N, directions, H, W)
    edges *= edges * edges  # so that a sign's strong edges outweigh the many weak ones of its background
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


def _handed(agreement: np.ndarray, shots: np.ndarray, pairs: np.ndarray) -> bool:
    """Whether images are more like the others of their class than like those images' mirror images.

    If each shot is as likely to face either way, the pairs' agreements have random signs and are uncorrelated.
    """
    members = csr_array((np.ones(len(shots)), (shots, np.arange(len(shots)))))
    paired = (members @ agreement @ members.T)[pairs]
    return bool(paired.sum() > HANDED * np.linalg.norm(paired) + 1e-6)  # symmetric images leave only rounding errors


def _harm_ruled_out(before: np.ndarray, after: np.ndarray) -> bool:
    rise = after - before
    return bool(rise.mean() + _margin(rise, RISK) < NEGLIGIBLE_HARM * before.mean())


def _harmed(before: np.ndarray, after: np.ndarray, looks: int) -> bool:
    rise = after - before
    return len(rise) >= FOLDS and bool(rise.mean() > max(LEAST_HARM * before.mean(), _margin(rise, RISK / looks)))


def _margin(values: np.ndarray, risk: float) -> float:
    """How far a one-sided confidence bound lies from the mean."""
    return stdtrit(len(values) - 1, 1 - risk) * values.std(ddof=1) / len(values) ** 0.5
