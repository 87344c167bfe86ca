"""Bootstrap samples that keep every class, and draw a group's rows together."""

import numpy as np

# Below this share of rows, the groups are a few stray copies: drawing their rows apart leaves as much out of the bag.
GROUPED = 0.02


def grouped_share(groups: np.ndarray) -> float:
    """The share of the rows that are not alone in their group."""
    sizes = np.unique(groups, return_counts=True)[1]
    return float(sizes[sizes > 1].sum() / len(groups))


def bootstrap(labels: np.ndarray, groups: np.ndarray, fraction: float, rng: np.random.Generator) -> np.ndarray:
    """Sorted rows: `fraction` of each class's groups, drawn with replacement.

    A draw of single rows would touch nearly every large group, and leave only a few small ones out of the bag.
    """
    if grouped_share(groups) < GROUPED:
        groups = np.arange(len(labels))
    _, first, inverse = np.unique(groups, return_index=True, return_inverse=True)
    heads = first[inverse]  # a group goes by its first row, whatever its name
    # A group with several labels is drawn with the rarest of them.
    by_rarity = np.argsort(np.bincount(labels)[labels], kind="stable")
    drawable, rarest = np.unique(heads[by_rarity], return_index=True)
    strata = labels[by_rarity[rarest]]
    pools = [drawable[strata == label] for label in np.unique(strata)]
    draws = np.concatenate([rng.choice(pool, max(1, round(fraction * len(pool)))) for pool in pools])
    times = np.bincount(draws, minlength=len(labels))
    for label in np.setdiff1d(labels, labels[times[heads] > 0]):
        times[rng.choice(heads[labels == label])] = 1
    return np.repeat(np.arange(len(labels)), times[heads])
