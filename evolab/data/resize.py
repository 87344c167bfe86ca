"""Resizing batches of decoded images."""

import numpy as np
from PIL import Image


def shrunk_shape(shape: tuple[int, ...], size: int | None) -> tuple[int, int]:
    """Height and width of an (H, W, ...) image once its longer side is at most `size`."""
    height, width = shape[:2]
    scale = 1.0 if size is None else min(1.0, size / max(height, width))
    return max(1, round(height * scale)), max(1, round(width * scale))


def resize(images: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """uint8 (N, H, W, C) with one or three channels to (N, *shape, C), antialiased."""
    if images.shape[1:3] == shape:
        return images
    resized = np.empty((len(images), *shape, images.shape[3]), np.uint8)
    for target, image in zip(resized, images, strict=True):
        picture = Image.fromarray(image[..., 0] if image.shape[2] == 1 else image)
        # Each pass rounds, and Pillow 13 would take the vertical one first on tall images: keep one order.
        picture = picture.resize((shape[1], picture.height), Image.Resampling.BILINEAR)
        target[:] = np.asarray(picture.resize(shape[::-1], Image.Resampling.BILINEAR)).reshape(target.shape)
    return resized
