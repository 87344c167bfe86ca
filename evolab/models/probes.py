"""Made-up samples on which two ways of computing a model's probabilities would show any difference."""

from collections.abc import Sequence

import numpy as np

from evolab.data.resize import resize

PATCHES = (1, 2, 3, 5, 8, 13, 21)  # along each side of an image
TABLE_ROWS = 16


def image_probes(shape: Sequence[int]) -> np.ndarray:
    """uint8 (N, H, W, C): smooth and sharp-edged patches of several sizes, and noise.

    Noise alone would not do: it shrinks to an even grey, and a model gives every such image the same answer.
    """
    height, width, channels = shape
    rng = np.random.default_rng(0)
    images = [rng.integers(0, 256, (1, *shape), np.uint8)]
    for count in PATCHES:
        patches = rng.integers(0, 256, (1, count, count, channels), np.uint8)
        rows, columns = np.arange(height) * count // height, np.arange(width) * count // width
        images += [resize(patches, (height, width)), patches[:, rows][:, :, columns]]
    return np.concatenate(images)


def table_probes(means: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """float32 (N, features), in the range of the training rows: far outside it every answer is certain."""
    return np.random.default_rng(0).normal(means, deviations, (TABLE_ROWS, len(means))).astype(np.float32)
