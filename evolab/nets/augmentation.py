"""Augmenting a whole batch on its device.

All randomness comes in as `draws`, so every device sees the same pictures and a CUDA graph can replay the work.
"""

import math

import torch
from torch import Tensor

from evolab.nets.inference import as_inputs
from evolab.nets.recipes import Augmentation

DRAWS = 10  # uniform numbers an image: flip, top, left, height, width, resize method, four for colour
RESIZE_METHODS = ("bilinear", "nearest", "bicubic", "area")


def augment(images: Tensor, draws: Tensor, settings: Augmentation) -> Tensor:
    """uint8 (N, H, W, C) and draws (N, DRAWS) in [0, 1) to floats (N, C, H, W) from 0 to 1."""
    if settings.shift or settings.flip:
        images = _shifted_and_flipped(images, draws, settings)
    inputs = as_inputs(images)
    if settings.jitter or settings.hue:
        inputs = _jittered(inputs, draws[:, 6:], settings)
    if settings.smallest_crop < 1:
        inputs = _cropped_and_resized(inputs, draws, settings.smallest_crop)
    return inputs


def _shifted_and_flipped(images: Tensor, draws: Tensor, settings: Augmentation) -> Tensor:
    """Padding, crop and flip as one look-up of pixels."""
    count, height, width, channels = images.shape
    offsets = (draws[:, 1:3] * (2 * settings.shift + 1)).int() - settings.shift
    rows = torch.arange(height, device=images.device, dtype=torch.int32) + offsets[:, :1]
    columns = torch.arange(width, device=images.device, dtype=torch.int32) + offsets[:, 1:]
    if settings.flip:
        columns = torch.where(draws[:, :1] < 0.5, columns.flip(1), columns)
    inner_rows, inner_columns = rows.clamp(0, height - 1), columns.clamp(0, width - 1)
    first_rows = torch.arange(count, device=images.device)[:, None] * height
    pixels = ((first_rows + inner_rows) * width)[:, :, None] + inner_columns[:, None, :]
    moved = images.reshape(-1, channels).gather(0, pixels.view(-1, 1).expand(-1, channels)).view(images.shape)
    if settings.padding == "zeros":
        moved *= ((rows == inner_rows)[:, :, None] & (columns == inner_columns)[:, None, :])[..., None]
    return moved


def _jittered(inputs: Tensor, draws: Tensor, settings: Augmentation) -> Tensor:
    brightness, contrast, saturation, hue = (2 * draws - 1).T[:, :, None, None, None]
    inputs = inputs * (1 + settings.jitter * brightness)
    inputs = torch.lerp(inputs.mean((1, 2, 3), keepdim=True), inputs, 1 + settings.jitter * contrast)
    if inputs.shape[1] == 3:
        # Saturation is a colour's distance from the grey axis, and hue its angle around it.
        grey = inputs.mean(1, keepdim=True)
        across = (inputs.roll(1, 1) - inputs.roll(-1, 1)) / math.sqrt(3)
        angle = 2 * math.pi * settings.hue * hue
        inputs = grey + (1 + settings.jitter * saturation) * ((inputs - grey) * angle.cos() + across * angle.sin())
    return inputs.clamp(0, 1)


def _cropped_and_resized(inputs: Tensor, draws: Tensor, smallest: float) -> Tensor:
    """Every resize method is one matrix for rows and one for columns, so a batch can mix methods."""
    shares = smallest + (1 - smallest) * draws[:, 3:5]
    starts = (1 - shares) * draws[:, 1:3]
    methods = (draws[:, 5] * len(RESIZE_METHODS)).long()
    rows, columns = (
        resize_matrices(inputs.shape[2 + axis], starts[:, axis], shares[:, axis], methods) for axis in (0, 1)
    )
    resized = rows[:, None] @ inputs @ columns[:, None].mT
    return resized.clamp(0, 1).contiguous(memory_format=torch.channels_last)


def resize_matrices(length: int, starts: Tensor, shares: Tensor, methods: Tensor) -> Tensor:
    """(N, length, length): each stretches the part from `starts` to `starts + shares` of an axis over all of it."""
    centres = torch.arange(length, device=starts.device) + 0.5
    shares, methods = shares[:, None, None], methods[:, None, None]
    positions = starts[:, None, None] * length + shares * centres[:, None]
    distance = (positions - centres).abs()
    near = (1.5 * distance - 2.5) * distance**2 + 1
    far = -0.5 * (distance - 1) * (distance.clamp(max=2) - 2) ** 2
    kernels = {
        "bilinear": (1 - distance).clamp(min=0),
        "nearest": (positions.floor() == centres.floor()).float(),
        "bicubic": torch.where(distance < 1, near, far),
        "area": ((1 + shares) / 2 - distance).clamp(min=0).minimum(shares),
    }
    weights = torch.zeros_like(distance)
    for index, name in enumerate(RESIZE_METHODS):
        weights = torch.where(methods == index, kernels[name], weights)
    return weights / weights.sum(2, keepdim=True)
