"""What a network's early, middle and late layers respond to."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from evolab.errors import InputError


def activation_maps(module: nn.Module, inputs: Tensor) -> dict[str, np.ndarray]:
    """Channel means (N, h, w) at the first, middle and last activation that still has an extent. Sets eval mode."""
    activated: list[Tensor] = []
    others: list[Tensor] = []

    def record(layer: nn.Module, _: tuple, output: object) -> None:
        means = _channel_means(output, inputs) if isinstance(output, Tensor) else None
        if means is not None:
            # Both torch and timm keep their activation functions in a module of that name.
            (activated if "activation" in type(layer).__module__ else others).append(means)

    hooks = [layer.register_forward_hook(record) for layer in module.modules() if not list(layer.children())]
    try:
        with torch.no_grad():
            module.eval()(inputs)
    finally:
        for hook in hooks:
            hook.remove()
    maps = activated or others
    if not maps:
        raise InputError("This network has no layer whose output is an image, so it has no activation maps.")
    maps = [means for means in maps if means[0].numel() > 1] or maps
    chosen = {"early": maps[0], "middle": maps[len(maps) // 2], "late": maps[-1]}
    return {name: means.float().cpu().numpy() for name, means in chosen.items()}


def _channel_means(output: Tensor, inputs: Tensor) -> Tensor | None:
    if output.ndim not in (3, 4) or len(output) != len(inputs):
        return None
    aspect = inputs.shape[2] / inputs.shape[3]
    if output.ndim == 3:  # a transformer's tokens: a few for the class, then the patches row by row
        width = max(1, int(math.sqrt(output.shape[1] / aspect)))
        height = min(output.shape[1] // width, max(1, round(width * aspect)))
        return output[:, -height * width :].mean(2).reshape(-1, height, width)
    # Some layers put their channels last; the image's own proportions tell which.
    first, last = (abs(math.log(output.shape[axis] / output.shape[axis + 1] / aspect)) for axis in (2, 1))
    return output.mean(3 if last < first and output.is_contiguous() else 1)
