"""Square grey thumbnails, and the filters and warps that compare them.

A warp is a 3x3 matrix from a place in one picture to a place in another, both measured from -1 to 1.
"""

from functools import cache

import cv2
import numpy as np

_TURN, _MIRROR = np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1]]), np.diag([-1, 1, 1])
VIEWS = np.array([np.linalg.matrix_power(_TURN, turns) @ side for side in (np.eye(3), _MIRROR) for turns in range(4)])
"""The eight warps that mirror a picture or turn it by right angles."""

FINE, COARSE = 0.7, 1.8  # detail lies between these two blurs, in pixels
FAINT = 0.3  # detail below this share of a picture's average is not amplified


def squares(images: np.ndarray, side: int) -> np.ndarray:
    """(N, H, W, ...) as (N, side, side, ...)."""
    if images.shape[1:3] == (side, side):
        return images
    resized = [cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA) for image in images]
    return np.stack(resized).reshape(len(images), side, side, *images.shape[3:])


def greys(images: np.ndarray, side: int) -> np.ndarray:
    """uint8 (N, H, W, C) as (N, side, side)."""
    if images.shape[3] == 1:
        return squares(images[..., 0], side)
    tall = np.ascontiguousarray(images).reshape(-1, *images.shape[2:])
    return squares(cv2.cvtColor(tall, cv2.COLOR_RGB2GRAY).reshape(images.shape[:3]), side)


def warped(pictures: np.ndarray, warps: np.ndarray) -> np.ndarray:
    """What each of the square (N, S, S, ...) pictures shows at the places that its warp leads to."""
    side = pictures.shape[1]
    to_pixels = np.array([[side / 2, 0, (side - 1) / 2], [0, side / 2, (side - 1) / 2], [0, 0, 1]])
    matrices = (to_pixels @ warps @ np.linalg.inv(to_pixels))[:, :2]
    flags, result = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, np.empty(pictures.shape, pictures.dtype)
    for picture, matrix, target in zip(pictures, matrices, result, strict=True):
        cv2.warpAffine(picture, matrix, (side, side), target, flags, cv2.BORDER_REPLICATE)
    return result


def blurred(pictures: np.ndarray, sigma: float) -> np.ndarray:
    """Square pictures under a Gaussian blur of `sigma` pixels."""
    weights = _gaussian(pictures.shape[-1], sigma)
    return weights @ pictures @ weights.T


def detail(pictures: np.ndarray) -> np.ndarray:
    """The fine structure of float32 (N, S, S), whatever the light."""
    return evened(blurred(pictures, FINE) - blurred(pictures, COARSE))


def evened(band: np.ndarray) -> np.ndarray:
    """Divided by its local strength, so that a few hard edges do not outweigh all else."""
    energy = band * band
    floor = FAINT**2 * energy.mean(axis=(1, 2), keepdims=True) + 0.01
    return band / np.sqrt(blurred(energy, 2.5) + floor)


@cache
def _gaussian(side: int, sigma: float) -> np.ndarray:
    distance = np.abs(np.arange(side) - np.arange(side)[:, None]) / sigma
    weights = np.where(distance < 4, np.exp(-(distance**2) / 2), 0)  # tiny weights would make slow subnormal numbers
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
