"""Links, which are (P, 2) pairs of rows, and the groups that they form."""

import numpy as np

UNIFORM_ROWS = 5


def links_by(keys: np.ndarray) -> np.ndarray:
    """(N, 2): each row, and the first row with its key."""
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return np.column_stack([np.arange(len(keys)), first[inverse]])


def components(links: list[np.ndarray], count: int) -> np.ndarray:
    """(count,) an id shared by linked rows. Ids ascend with their first row, so equal groups get equal numbers."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    starts, ends = np.concatenate(links).T.astype(np.int32)
    graph = coo_array((np.ones(len(starts), bool), (starts, ends)), shape=(count, count))
    return connected_components(graph, directed=False)[1].astype(np.int64)


def rows_sharing(ids: np.ndarray) -> tuple[tuple[int, ...], ...]:
    """The rows of each id that has more than one."""
    repeated = np.flatnonzero(np.bincount(ids)[ids] > 1)
    sets: dict[int, list[int]] = {}
    for row, shared in zip(repeated.tolist(), ids[repeated].tolist(), strict=True):
        sets.setdefault(shared, []).append(row)
    return tuple(map(tuple, sets.values()))


def classmates(ids: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(N,) how many rows have both this row's id and its label."""
    _, cell, counts = np.unique(ids * (labels.max() + 1) + labels, return_inverse=True, return_counts=True)
    return counts[cell]


def without_uniform_classes(links: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Where most of a class looks the same, as with drawn shapes or a fixed camera, that is its look, not copying."""
    ids = components([links], len(labels))
    counts = classmates(ids, labels)
    uniform = (counts >= UNIFORM_ROWS) & (2 * counts > np.bincount(labels)[labels])
    return links[~np.isin(ids[links[:, 0]], ids[uniform])]


def medians(values: np.ndarray, ids: np.ndarray, count: int) -> np.ndarray:
    """(count,) the median of the values with each id, or infinity where there are none."""
    order, result = np.lexsort((values, ids)), np.full(count, np.inf)
    present, starts, sizes = np.unique(ids[order], return_index=True, return_counts=True)
    result[present] = values[order[starts + sizes // 2]]
    return result
