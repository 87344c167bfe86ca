"""Finding resized and re-encoded copies without comparing every pair.

Each image is reduced to a tiny thumbnail. Random projection trees put similar thumbnails in the same small leaf,
where all pairs are compared. Close pairs are then compared in detail, allowing for one being the blurrier.
"""

from collections.abc import Iterator

import numpy as np

from evolab.data.rows import Samples, chunks

COARSE_SIDE, FINE_SIDE = 8, 24
TREES, LEAF = 8, 128
LUMA = np.array([0.299, 0.587, 0.114], np.float32)
# Root mean square differences, in grey levels.
COARSE_TOLERANCE = 6.0
COLOUR_TOLERANCE = 8.0
# In detail: as a share of the images' contrast, and of their distance to a typical neighbour. Where everything
# looks alike, as handwritten ones or parts on a conveyor do, the second leaves room for little but true copies.
CONTRAST_SHARE = 0.1
NEIGHBOUR_SHARE = 0.15
SPOT_TOLERANCE = 25.0  # the largest difference at any one place


def near_pairs(images: Samples) -> np.ndarray:
    """(P, 2) rows that show one picture, among uint8 (N, H, W, C) images of which no two are equal."""
    coarse = np.empty((len(images), COARSE_SIDE**2), np.float32)
    start = 0
    for chunk in chunks(images):
        coarse[start : start + len(chunk)] = _grey(_thumbnails(chunk, COARSE_SIDE)).reshape(len(chunk), -1)
        start += len(chunk)
    pairs, typical = _candidates(coarse)
    alike = np.zeros(len(pairs), bool)
    step = max(1, min(2048, 2**24 // int(np.prod(images.shape[1:]))))
    for start in range(0, len(pairs), step):
        batch = pairs[start : start + step]
        alike[start : start + step] = _alike(images[batch[:, 0]], images[batch[:, 1]], typical[batch].min(axis=1))
    return pairs[alike]


def _candidates(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of close points, and each point's distance to a typical neighbour."""
    rng = np.random.default_rng(0)
    pairs, typical = np.empty((0, 2), np.int64), np.full(len(points), np.inf)
    for _ in range(TREES if len(points) > LEAF else 1):
        found = [pairs]
        for leaf in _leaves(points, np.arange(len(points)), rng):
            own = points[leaf].astype(np.float64)
            squares = (own**2).sum(axis=1)
            distance = np.sqrt((squares[:, None] + squares - 2 * own @ own.T).clip(min=0) / own.shape[1])
            if len(leaf) > 4:
                typical[leaf] = np.minimum(typical[leaf], np.sort(distance, axis=1)[:, len(leaf) // 2])
            limit = np.minimum(COARSE_TOLERANCE, 2 * NEIGHBOUR_SHARE * typical[leaf])
            found.append(leaf[np.argwhere(np.triu(distance <= limit, 1))])
        pairs = np.unique(np.concatenate(found), axis=0)
    return pairs, typical


def _leaves(points: np.ndarray, rows: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    if len(rows) <= LEAF:
        yield np.sort(rows)
        return
    # The line through two of the points follows the data's spread, so a cut across it seldom parts close ones.
    first, second = points[rows[rng.choice(len(rows), 2, replace=False)]]
    order = np.argsort(points[rows] @ (first - second), kind="stable")
    for half in np.array_split(rows[order], 2):
        yield from _leaves(points, half, rng)


def _alike(first: np.ndarray, second: np.ndarray, typical: np.ndarray) -> np.ndarray:
    first, second = _thumbnails(first, FINE_SIDE), _thumbnails(second, FINE_SIDE)
    same_colours = _spread(_blurred(first - second)) < COLOUR_TOLERANCE
    first, second = _grey(first), _grey(second)
    # Resampling blurs: take out the part of the difference that blurring the pair's mean would explain.
    mean, difference = (first + second) / 2, first - second
    blur = _blurred(mean) - mean
    amount = (difference * blur).sum(axis=(1, 2)) / ((blur**2).sum(axis=(1, 2)) + 1e-6)
    residue = difference - amount.clip(-2, 2)[:, None, None] * blur
    limit = np.minimum(CONTRAST_SHARE * mean.std(axis=(1, 2)), NEIGHBOUR_SHARE * typical)
    return same_colours & (_spread(residue) < limit) & (np.abs(residue).max(axis=(1, 2)) < SPOT_TOLERANCE)


def _thumbnails(images: np.ndarray, side: int) -> np.ndarray:
    """float32 (N, C, side, side), by a triangle filter that is wide enough to hide how an image was resampled."""
    count, height, width, channels = images.shape
    down, across = (_triangle(length, side, min(side, length / 2)) for length in (height, width))
    flat = images.reshape(count, height, -1)
    step = max(1, 2**18 // flat[0].size)  # the float copy stays in the processor's cache
    rows = np.concatenate([down @ flat[start : start + step].astype(np.float32) for start in range(0, count, step)])
    rows = rows.reshape(count, side, width, channels).transpose(0, 3, 1, 2)
    return (rows.reshape(-1, width) @ across.T).reshape(count, channels, side, side)


def _triangle(length: int, side: int, sharpness: float) -> np.ndarray:
    """(side, length) filter weights, which reach 1 / sharpness of the way across."""
    distance = np.abs((np.arange(length) + 0.5) / length - (np.arange(side)[:, None] + 0.5) / side)
    weights = (1 - distance * sharpness).clip(min=0).astype(np.float32)
    return weights / weights.sum(axis=1, keepdims=True)


def _blurred(thumbnails: np.ndarray) -> np.ndarray:
    weights = _triangle(FINE_SIDE, FINE_SIDE, FINE_SIDE / 2)
    return weights @ thumbnails @ weights.T


def _grey(thumbnails: np.ndarray) -> np.ndarray:
    """As JPEG weighs the channels, since it keeps their weighted sum far better than their differences."""
    return thumbnails[:, 0] if thumbnails.shape[1] == 1 else np.einsum("nchw,c->nhw", thumbnails, LUMA)


def _spread(differences: np.ndarray) -> np.ndarray:
    return np.sqrt((differences**2).reshape(len(differences), -1).mean(axis=1))
