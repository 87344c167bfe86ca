"""Finding resized and re-encoded copies without comparing every pair.

Each image is reduced to a tiny thumbnail. Random projection trees put similar thumbnails in the same small leaf,
where all pairs are compared. A pair that is close, and far closer than its neighbours, is then compared in detail.
"""

from collections.abc import Iterator

import numpy as np

from evolab.data.rows import Samples, chunks, take

COARSE_SIDE, FINE_SIDE = 8, 24
TREES, LEAF = 8, 128
COARSE_TOLERANCE = 3.0  # root mean square difference of thumbnails, in grey levels
ISOLATION = 0.15  # the most that this may be of the distance to a typical neighbour
FINE_TOLERANCE = 0.12  # root mean square difference in detail, as a share of the images' contrast
SPOT_TOLERANCE = 40.0  # largest difference at any one place, in grey levels


def near_pairs(images: Samples) -> np.ndarray:
    """(P, 2) rows that show one picture, among uint8 (N, H, W, C) images of which no two are equal."""
    coarse = np.empty((len(images), COARSE_SIDE**2), np.float32)
    start = 0
    for chunk in chunks(images):
        coarse[start : start + len(chunk)] = _thumbnails(chunk, COARSE_SIDE).mean(axis=1).reshape(len(chunk), -1)
        start += len(chunk)
    rng = np.random.default_rng(0)
    pairs = np.empty((0, 2), np.int64)
    for _ in range(TREES if len(images) > LEAF else 1):
        found = [leaf[_close_pairs(coarse[leaf])] for leaf in _leaves(coarse, np.arange(len(images)), rng)]
        pairs = np.unique(np.concatenate([pairs, *found]), axis=0)
    sides = zip(chunks(take(images, pairs[:, 0])), chunks(take(images, pairs[:, 1])), strict=True)
    return pairs[np.concatenate([np.empty(0, bool), *(_alike(first, second) for first, second in sides)])]


def _thumbnails(images: np.ndarray, side: int) -> np.ndarray:
    """float32 (N, C, side, side), by a triangle filter that is wide enough to hide how an image was resampled."""
    count, height, width, channels = images.shape

    def weights(length: int) -> np.ndarray:
        distance = np.abs((np.arange(length) + 0.5) / length - (np.arange(side)[:, None] + 0.5) / side)
        triangle = (1 - distance * min(side, length / 2)).clip(min=0).astype(np.float32)
        return triangle / triangle.sum(axis=1, keepdims=True)

    down, across = weights(height), weights(width)
    flat = images.reshape(count, height, -1)
    step = max(1, 2**18 // flat[0].size)  # the float copy stays in the processor's cache
    rows = np.concatenate([down @ flat[start : start + step].astype(np.float32) for start in range(0, count, step)])
    rows = rows.reshape(count, side, width, channels).transpose(0, 3, 1, 2)
    return (rows.reshape(-1, width) @ across.T).reshape(count, channels, side, side)


def _leaves(points: np.ndarray, rows: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    if len(rows) <= LEAF:
        yield np.sort(rows)
        return
    # The line through two of the points follows the data's spread, so a cut across it seldom parts close ones.
    first, second = points[rows[rng.choice(len(rows), 2, replace=False)]]
    order = np.argsort(points[rows] @ (first - second), kind="stable")
    for half in np.array_split(rows[order], 2):
        yield from _leaves(points, half, rng)


def _close_pairs(points: np.ndarray) -> np.ndarray:
    points = points.astype(np.float64)
    squares = (points**2).sum(axis=1)
    distance = np.sqrt((squares[:, None] + squares - 2 * points @ points.T).clip(min=0) / points.shape[1])
    # Where everything looks alike, as handwritten ones or parts on a conveyor do, likeness proves little.
    typical = np.sort(distance, axis=1)[:, len(points) * 3 // 4] if len(points) > 4 else np.full(len(points), np.inf)
    limit = np.minimum(COARSE_TOLERANCE, ISOLATION * np.minimum(typical[:, None], typical))
    return np.argwhere(np.triu(distance <= limit, 1))


def _alike(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    first, second = _thumbnails(first, FINE_SIDE), _thumbnails(second, FINE_SIDE)
    difference = np.abs(first - second).reshape(len(first), -1)
    contrast = np.sqrt(np.minimum(first.var(axis=(2, 3)), second.var(axis=(2, 3))).mean(axis=1))
    spread = np.sqrt((difference**2).mean(axis=1))
    return (spread < FINE_TOLERANCE * contrast) & (difference.max(axis=1) < SPOT_TOLERANCE)
