"""A forest's trees as plain arrays, which mean the same under every version of scikit-learn."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

WALKS_AT_ONCE = 2**15  # pairs of a row and a tree; more would not stay in the processor's cache
ROWS_AT_ONCE = 1024
STEPS_BETWEEN_CHECKS = 4  # dropping the finished walks costs more than a step does


class GrownTree(NamedTuple):
    """A tree as scikit-learn numbers it: the root is node 0, and a leaf's children are -1."""

    left: np.ndarray
    right: np.ndarray
    features: np.ndarray
    thresholds: np.ndarray
    shares: np.ndarray  # (nodes, classes)


@dataclass(frozen=True, eq=False)
class TreeNodes:
    """The nodes of all trees. The distinct leaves come first, and each is its own child; the splits follow."""

    roots: np.ndarray  # int32 (trees,)
    children: np.ndarray  # int32 (nodes, 2): where a row goes if its feature is at most the threshold, and if above
    features: np.ndarray  # int32 (nodes,)
    thresholds: np.ndarray  # float32 (nodes,)
    shares: np.ndarray  # float64 (leaves, classes)

    @classmethod
    def of(cls, trees: Sequence[GrownTree]) -> Self:
        """The nodes of scikit-learn's `trees`, with equal leaves stored once."""
        places: dict[bytes, int] = {}  # most leaves hold one class, so few of them differ
        leaves = [
            [places.setdefault(shares.tobytes(), len(places)) for shares in tree.shares[tree.left == -1]]
            for tree in trees
        ]
        count = len(places)
        roots, children = [], [np.arange(count).repeat(2).reshape(count, 2)]
        features, thresholds = [np.zeros(count, np.int32)], [np.zeros(count, np.float32)]
        for tree, own_leaves in zip(trees, leaves, strict=True):
            splits = np.flatnonzero(tree.left != -1)
            numbers = np.empty(len(tree.left), np.int32)
            numbers[tree.left == -1] = own_leaves
            numbers[splits] = count + np.arange(len(splits))
            count += len(splits)
            roots.append(numbers[0])
            children.append(numbers[np.stack([tree.left[splits], tree.right[splits]], axis=1)])
            features.append(tree.features[splits])
            thresholds.append(_rounded_down(tree.thresholds[splits]))
        return cls(
            np.array(roots),
            np.concatenate(children, dtype=np.int32),
            np.concatenate(features, dtype=np.int32),
            np.concatenate(thresholds),
            np.frombuffer(bytearray().join(places)).reshape(len(places), -1),
        )

    def check(self, features: int, classes: int) -> None:
        """Raise `ValueError` unless every walk over rows of that many features ends in a leaf of that many classes."""
        nodes, leaves = len(self.children), len(self.shares)
        found = [(array.dtype.name, array.shape) for array in vars(self).values()]
        wanted = [("int32", (len(self.roots),)), ("int32", (nodes, 2)), ("int32", (nodes,)), ("float32", (nodes,))]
        if found != [*wanted, ("float64", (leaves, classes))] or not (len(self.roots) and 0 < leaves <= nodes):
            raise ValueError("the arrays of its trees do not fit together")
        for indices, end in ((self.roots, nodes), (self.children, nodes), (self.features, features)):
            if indices.min() < 0 or indices.max() >= end:
                raise ValueError("a tree points outside itself")
        numbers, below = np.arange(nodes)[:, None], self.children[leaves:]
        descends = (below < leaves) | (below > numbers[leaves:])
        if not descends.all() or (self.children[:leaves] != numbers[:leaves]).any():
            raise ValueError("a tree runs in a circle")
        if np.isnan(self.thresholds).any() or (self.shares < 0).any() or not np.allclose(self.shares.sum(axis=1), 1):
            raise ValueError("a tree holds impossible numbers")

    def probabilities(self, table: np.ndarray) -> np.ndarray:
        """float32 (rows, features) to the mean of the trees' class shares (rows, classes)."""
        totals = np.zeros((len(table), self.shares.shape[1]))
        for start in range(0, len(table), ROWS_AT_ONCE):
            rows, total = table[start : start + ROWS_AT_ONCE], totals[start : start + ROWS_AT_ONCE]
            trees = WALKS_AT_ONCE // len(rows)
            for first in range(0, len(self.roots), trees):
                # Adding tree by tree rounds as scikit-learn does, so that ties fall the same way.
                for leaves in self._leaves(rows, self.roots[first : first + trees]):
                    total += self.shares.take(leaves, axis=0)
        return totals / len(self.roots)

    def _leaves(self, rows: np.ndarray, roots: np.ndarray) -> np.ndarray:
        """(trees, rows): every row walks down every tree, all a step at a time."""
        values, children = rows.ravel(), self.children.ravel()
        nodes = roots.repeat(len(rows)).astype(np.intp)
        row_starts = np.tile(np.arange(len(rows)) * rows.shape[1], len(roots))
        walks, ends = np.arange(len(nodes)), np.empty_like(nodes)
        while len(walks):
            for _ in range(STEPS_BETWEEN_CHECKS):
                above = values.take(row_starts + self.features.take(nodes)) > self.thresholds.take(nodes)
                nodes = children.take(2 * nodes + above).astype(np.intp)
            ends[walks] = nodes
            going = np.flatnonzero(nodes >= len(self.shares))
            nodes, row_starts, walks = nodes.take(going), row_starts.take(going), walks.take(going)
        return ends.reshape(len(roots), len(rows))


def _rounded_down(thresholds: np.ndarray) -> np.ndarray:
    """A float32 feature is above the result exactly when it is above the float64 threshold."""
    nearest = thresholds.astype(np.float32)
    return np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)
