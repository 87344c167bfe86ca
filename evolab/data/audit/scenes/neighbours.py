"""Approximate nearest neighbours in N log N time, by random projection trees.

Points are int8, so every product is exact in float32 and each processor finds the same neighbours.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from evolab.data.audit.parallel import batches, on_all_cores

LEAF = 768
LENGTH = 127  # of a point, so a product of LENGTH ** 2 is a perfect match


def quantised(vectors: np.ndarray) -> np.ndarray:
    """The directions of (..., D) vectors, as points."""
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.rint(vectors * (LENGTH / (lengths + 1e-6))).astype(np.int8)


def nearest(points: np.ndarray, count: int, trees: int) -> tuple[np.ndarray, np.ndarray]:
    """(N, count) neighbours, nearest first, and their cosine distances, for (N, V, D) points seen in V views.

    A point's first view is compared with all views of the others.
    """
    total = len(points)
    count = min(count, total - 1)
    rng = np.random.default_rng(0)
    # A product and its row share one integer, which sorts by both and makes repeats equal.
    best = np.full((total, count), np.iinfo(np.int64).min)
    for _ in range(trees if total > LEAF else 1):
        leaves = list(_leaves(_upright(points, rng), np.arange(total), rng))
        found = on_all_cores(partial(_nearest_in_leaf, points, best), leaves, "finding similar images")
        for leaf, merged in zip(leaves, found, strict=True):
            best[leaf] = merged
    return best % total, 1 - (best // total).astype(np.float32) / LENGTH**2


def _upright(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(N, D): each point in the view that leans most in a random direction, so that turned copies meet."""
    direction = points[rng.integers(len(points)), 0].astype(np.float32)
    views = np.concatenate([(part.astype(np.float32) @ direction).argmax(axis=1) for part in batches(points, 4096)])
    return points[np.arange(len(points)), views]


def _leaves(points: np.ndarray, rows: np.ndarray, rng: np.random.Generator) -> Iterator[np.ndarray]:
    if len(rows) <= LEAF:
        yield np.sort(rows)
        return
    # The line through two of the points follows the data's spread, so a cut across it seldom parts close ones.
    # They are drawn by lot, not by position, so that a point that rounds otherwise does not change the whole tree.
    lots = rows.astype(np.uint64) * (rng.integers(2**64, dtype=np.uint64) | np.uint64(1)) + rng.integers(
        2**64, dtype=np.uint64
    )
    first, second = points[rows[np.argpartition(lots, (0, 1))[:2]]].astype(np.float32)
    along = np.concatenate([points[part].astype(np.float32) @ (first - second) for part in batches(rows, 4096)])
    for half in np.array_split(rows[np.argsort(along, kind="stable")], 2):
        yield from _leaves(points, half, rng)


def _nearest_in_leaf(points: np.ndarray, best: np.ndarray, leaf: np.ndarray) -> np.ndarray:
    own, count = points[leaf].astype(np.float32), best.shape[1]
    products = own[:, 0] @ own[:, 0].T
    for view in range(1, own.shape[1]):
        np.maximum(products, own[:, 0] @ own[:, view].T, out=products)
    np.fill_diagonal(products, -2 * LENGTH**2)
    places = np.sort(products.astype(np.int32) * LEAF + np.arange(len(leaf), dtype=np.int32), axis=1)[:, -count:]
    merged = np.sort(np.hstack([best[leaf], (places // LEAF).astype(np.int64) * len(points) + leaf[places % LEAF]]))
    merged[:, 1:][merged[:, 1:] == merged[:, :-1]] = np.iinfo(np.int64).min
    return np.sort(merged)[:, : -count - 1 : -1]
