"""The resizes of the prediction path as matrix products, which every ONNX runtime computes alike."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

PILLOW_BITS = 22  # Pillow's weights are whole numbers that add up to about 2**22
LOW_BITS = 7


class PillowResize(nn.Module):
    """Floats (N, C, H, W) that hold whole numbers from 0 to 255, to exactly what `data.resize.resize` gives."""

    def __init__(self, source: Sequence[int], target: Sequence[int]) -> None:
        super().__init__()
        self.down, self.across = (
            nn.Identity() if before == after else _PillowPass(before, after)
            for before, after in zip(source, target, strict=True)
        )

    def forward(self, pixels: Tensor) -> Tensor:
        """Resize the rows, and then the columns."""
        return self.down(self.across(pixels).mT).mT


class _PillowPass(nn.Module):
    """Resizes the last axis. Its sums take 30 bits, so the weights come in two parts that float32 adds exactly."""

    high: Tensor
    low: Tensor

    def __init__(self, source: int, target: int) -> None:
        super().__init__()
        scale = source / target
        distances = np.abs(np.arange(source)[:, None] - (np.arange(target) + 0.5) * scale + 0.5)
        triangles = (1 - distances / max(scale, 1)).clip(min=0)
        weights = np.floor(triangles / triangles.sum(axis=0) * 2**PILLOW_BITS + 0.5)
        for name, part in zip(("high", "low"), np.divmod(weights, 2**LOW_BITS), strict=True):
            self.register_buffer(name, torch.from_numpy(part).float())

    def forward(self, pixels: Tensor) -> Tensor:
        sums = pixels @ self.high + (pixels @ self.low / 2**LOW_BITS).floor()
        return (sums / 2 ** (PILLOW_BITS - LOW_BITS) + 0.5).floor()


class AntialiasedResize(nn.Module):
    """torch's antialiased `interpolate` of (N, C, H, W). ONNX's own Resize differs from it."""

    down: Tensor
    across: Tensor

    def __init__(self, source: Sequence[int], target: Sequence[int], mode: str) -> None:
        super().__init__()
        for name, before, after in zip(("down", "across"), source, target, strict=True):
            # A resize is linear, so resizing the rows of the identity gives its matrix.
            matrix = nn.functional.interpolate(
                torch.eye(before)[None, None], (before, after), mode=mode, antialias=True
            )
            self.register_buffer(name, matrix[0, 0])

    def forward(self, inputs: Tensor) -> Tensor:
        """Resize by two matrix products."""
        return ((inputs @ self.across).mT @ self.down).mT
