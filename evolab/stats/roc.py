"""The area under the ROC curve, taken apart by image (DeLong et al. 1988)."""

import numpy as np


def misranked(probabilities: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each row's part in the pairs that are ranked wrongly, where a tie counts half.

    The mean of these parts, with every class counting the same, is one minus the mean of each class's area against the
    rest. Only classes that have rows count. With fewer than two of them there is no area, and the parts are NaN.
    """
    sizes = np.bincount(labels, weights)
    if np.count_nonzero(sizes) < 2:
        return np.full(len(labels), np.nan)
    if probabilities.shape[1] == 2:  # rounding may tie other rows in one column than in the other
        probabilities = probabilities[:, 1:] * [-1, 1]
    parts = np.zeros(len(labels))
    for label in np.flatnonzero(sizes):
        own, levels = labels == label, np.unique(probabilities[:, label], return_inverse=True)[1]
        lost = _share_below(levels.max() - levels, weights * ~own)[own]
        displaced = _share_below(levels, weights * own)[~own] - np.average(lost, weights=weights[own])
        parts[own] += lost
        parts[~own] += displaced * sizes[labels[~own]] / (sizes.sum() - sizes[label])
    return parts


def _share_below(levels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each row, the share of the weight that lies at lower levels, with half of that at its own."""
    at_level = np.bincount(levels, weights)
    return (at_level.cumsum() - at_level / 2)[levels] / at_level.sum()
