"""Scaling pictures of more than 8 bits, by one range for a whole dataset."""

import re
import sys
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageFile

from evolab.data.dataset import FULL_RANGE, PixelRange
from evolab.data.source import UnusableError

DEPTHS = (8, 10, 12, 14, 16)
LEAST_SPAN = 1 / 8  # of a bit depth's range; values that lie closer together would keep under 32 shades
MOST_CLIPPED = 0.1  # of a picture's values


def range_for(low: int, high: int) -> PixelRange:
    """The range of the least bit depth that holds these values, or their own if they use little of it or exceed it."""
    white = next((2**bits - 1 for bits in DEPTHS if high < 2**bits), None)
    if white is not None and low >= 0 and (high - low >= LEAST_SPAN * white or high == low):
        return 0, white
    return low, max(high, low + 1)


@dataclass
class Scale:
    """Turns one picture's values into bytes, and notes their extremes."""

    given: PixelRange | None = None  # without one, the picture's own values decide
    extremes: PixelRange | None = None

    @property
    def used(self) -> PixelRange | None:
        """The range by which the picture was scaled, or None if none was needed or given."""
        return self.given or (self.extremes and range_for(*self.extremes))

    def to_bytes(self, values: np.ndarray) -> np.ndarray:
        """`values` scaled to uint8. Raises `UnusableError` if too many lie outside a given range."""
        self.extremes = low, high = int(values.min()), int(values.max())
        black, white = self.given or range_for(low, high)
        if (low < black or high > white) and ((values < black) | (values > white)).mean() > MOST_CLIPPED:
            raise UnusableError(f"has values from {low} to {high}, but the model was fitted on {black} to {white}")
        return ((values.astype(np.float32) - black) * (255 / (white - black))).round().clip(0, 255).astype(np.uint8)


def with_deep_colour(
    reopen: Callable[[], ImageFile.ImageFile], picture: ImageFile.ImageFile, scale: Scale
) -> Image.Image:
    """The unloaded picture as it is, or scaled if it has 16 bits in each of three colours.

    Pillow keeps only the high byte of those. Told that the bytes are in the other order, it keeps the low one.
    """
    if picture.mode != "RGB" or picture.format not in ("PNG", "TIFF") or not picture.tile:
        return picture
    layout = _layout(picture.tile[0].args)
    if not re.fullmatch("RGB;16[BLN]", layout):
        return picture
    is_little = layout[-1] == "L" or (layout[-1] == "N" and sys.byteorder == "little")
    swapped = "RGB;16B" if is_little else "RGB;16L"
    with reopen() as low_bytes:
        low_bytes.tile = [
            tile._replace(args=(swapped, *tile.args[1:]) if isinstance(tile.args, tuple) else swapped)
            for tile in low_bytes.tile
        ]
        values = np.asarray(picture).astype(np.uint16) << 8 | np.asarray(low_bytes)
    scaled = Image.fromarray(scale.to_bytes(values))
    scaled.info = picture.info
    return picture if scale.used == FULL_RANGE else scaled


def _layout(arguments: object) -> str:
    return str(arguments[0] if isinstance(arguments, tuple) else arguments)
