"""A short vector for each image that changes little when the image is slightly turned, cropped or lit otherwise.

Coarse maps of an image are projected by linear discriminant analysis. It is fitted to the dataset itself, with an
image and its randomly altered copy as a class, so what all the images share, such as a backdrop, carries no weight.
"""

import numpy as np
from scipy.linalg import eigh

from evolab.data.audit.parallel import batches, on_all_cores
from evolab.data.audit.scenes.greys import VIEWS, blurred, detail, greys, squares, warped
from evolab.data.audit.scenes.neighbours import quantised
from evolab.data.rows import Samples

SIDE, MAP_SIDE, DIMENSIONS = 24, 12, 64
EXAMPLES = 6000
RIDGE = 0.015


def sketches(images: Samples) -> np.ndarray:
    """int8 (N, 8, DIMENSIONS), for each of the VIEWS."""
    mean, projection = _discriminants(images)
    # Turning a map only reorders its cells, so each view has a reordered projection.
    cells = np.arange(MAP_SIDE**2, dtype=np.float32).reshape(1, MAP_SIDE, MAP_SIDE).repeat(len(VIEWS), axis=0)
    orders = np.rint(warped(cells, VIEWS)).reshape(len(VIEWS), -1).argsort(axis=1)
    by_cell = projection.reshape(-1, MAP_SIDE**2, DIMENSIONS)
    projections = np.hstack([by_cell[:, order].reshape(projection.shape) for order in orders])

    def sketch(rows: np.ndarray) -> np.ndarray:
        projected = _maps(squares(images[rows], SIDE)) @ projections
        return quantised(projected.reshape(len(rows), len(VIEWS), -1) - mean @ projection)

    result, parts = np.empty((len(images), len(VIEWS), DIMENSIONS), np.int8), batches(np.arange(len(images)), 128)
    for rows, found in zip(parts, on_all_cores(sketch, parts, "sketching images"), strict=True):
        result[rows] = found
    return result


def _discriminants(images: Samples) -> tuple[np.ndarray, np.ndarray]:
    """The mean of the maps, and the (F, DIMENSIONS) directions in which images differ most and copies least."""
    rng = np.random.default_rng(0)
    rows = np.sort(rng.permutation(len(images))[:EXAMPLES])
    plain, altered = [], []
    for part in batches(rows, 128):
        small = squares(images[part], min(2 * SIDE, *images.shape[1:3]))
        # A small dataset is altered several times over, up to the point where its pictures are all that is learned.
        for _ in range(min(EXAMPLES // len(rows), 16)):
            plain.append(_maps(squares(small, SIDE)))
            altered.append(_maps(squares(_altered(small, rng), SIDE)))
    maps = np.concatenate(plain + altered)
    changes, mean = np.concatenate(altered) - np.concatenate(plain), maps.mean(axis=0)
    within, total = ((part.T @ part).astype(np.float64) / len(part) for part in (changes, maps - mean))
    within += (RIDGE * within.diagonal().mean() + 1e-6) * np.eye(len(within))
    _, directions = eigh(total, within, subset_by_index=(len(within) - DIMENSIONS, len(within) - 1))
    directions *= np.sign(directions[np.abs(directions).argmax(axis=0), np.arange(DIMENSIONS)])
    return mean, directions.astype(np.float32)


def _altered(images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    count = len(images)
    angle, scale = rng.normal(0, 0.13, count), rng.uniform(0.85, 1.03, count)
    warps = np.tile(np.eye(3), (count, 1, 1))
    warps[:, 0, 0] = warps[:, 1, 1] = scale * np.cos(angle)
    warps[:, 1, 0], warps[:, 0, 1] = scale * np.sin(angle), -scale * np.sin(angle)
    warps[:, :2, 2] = rng.normal(0, 0.05, (count, 2))
    # Turning leaves black corners in some tools' copies.
    shown = warped(np.pad(images[:, 1:-1, 1:-1], ((0, 0), (1, 1), (1, 1), (0, 0))), warps)
    shown[::2] = warped(images[::2], warps[::2])
    return (shown * rng.uniform(0.75, 1.3, (count, 1, 1, 1))).clip(max=255).astype(np.uint8)


def _maps(images: np.ndarray) -> np.ndarray:
    """float32 (N, F): the shade, detail, edges and colours of uint8 (N, SIDE, SIDE, C), whatever the exposure."""
    grey = greys(images, SIDE).astype(np.float32)
    shade = grey - grey.mean(axis=(1, 2), keepdims=True)
    shade /= shade.std(axis=(1, 2), keepdims=True) + 1
    maps = [shade, detail(grey), 2 * np.sqrt(np.abs(shade - blurred(shade, 1.0)))]
    if images.shape[3] == 3:
        light = grey + 0.5 * grey.mean(axis=(1, 2), keepdims=True) + 1
        maps += [4 * (images[..., channel] - grey) / light for channel in (0, 2)]
    halving = np.eye(MAP_SIDE, dtype=np.float32).repeat(SIDE // MAP_SIDE, axis=1) * np.float32(MAP_SIDE / SIDE)
    return (halving @ np.stack(maps, axis=1) @ halving.T).reshape(len(images), -1)
