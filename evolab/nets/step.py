"""One gradient step, from raw pixels to updated weights, that never waits for the device."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from evolab.nets.augmentation import augment
from evolab.nets.optimizers import OPTIMIZERS
from evolab.nets.recipes import Recipe

Objective = Callable[[nn.Module, Tensor, Tensor, float], tuple[Tensor, Tensor]]
"""(module, inputs, labels, label smoothing) -> (the loss to descend, the logits to score)."""


def cross_entropy(module: nn.Module, inputs: Tensor, labels: Tensor, smoothing: float) -> tuple[Tensor, Tensor]:
    """The usual `Objective`: the smoothed cross-entropy of the module's logits."""
    logits = module(inputs).float()
    return nn.functional.cross_entropy(logits, labels, label_smoothing=smoothing), logits


def gains_from_bfloat16(module: nn.Module, device: str) -> bool:
    """Whether `module` trains faster in bfloat16 on `device`."""
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    # On a CPU the backward pass of a depthwise convolution is several times slower in bfloat16.
    depthwise = any(isinstance(layer, nn.Conv2d) and layer.groups > 1 for layer in module.modules())
    return device == "cpu" and torch.cpu._is_avx512_bf16_supported() and not depthwise


class Step:
    """Augments a batch, computes the gradients and updates the weights, each time that it is called."""

    def __init__(self, module: nn.Module, recipe: Recipe, device: str, objective: Objective) -> None:
        self.module = module
        self.recipe = recipe
        self.objective = objective
        self.device = device
        self.bfloat16 = recipe.mixed_precision and gains_from_bfloat16(module, device)
        self.parameters: list[Tensor] = [parameter for parameter in module.parameters() if parameter.requires_grad]
        self.optimizer = OPTIMIZERS[recipe.optimizer](self.parameters, recipe)
        self.totals = torch.zeros(2, device=device)  # summed cross-entropy, and right answers

    def state(self) -> list[Tensor]:
        """Every tensor that a step changes."""
        moments = [tensor for own in self.optimizer.moments.values() for tensor in own]
        return [tensor.detach() for tensor in (*self.parameters, *self.module.buffers(), *moments, self.totals)]

    def __call__(self, images: Tensor, labels: Tensor, draws: Tensor, rate: Tensor) -> None:
        """Augment one batch with the random numbers `draws`, and update the network at the learning rate `rate`."""
        inputs = augment(images, draws, self.recipe.augmentation)
        # A CUDA graph cannot capture autocast's cache of converted weights.
        with torch.autocast(self.device, torch.bfloat16, enabled=self.bfloat16, cache_enabled=False):
            loss, logits = self.objective(self.module, inputs, labels, self.recipe.label_smoothing)
        loss.backward()
        with torch.no_grad():
            used = [parameter for parameter in self.parameters if parameter.grad is not None]
            self.optimizer.step(used, rate)
            plain_loss = nn.functional.cross_entropy(logits, labels, reduction="sum")
            wanted = labels if labels.ndim == 1 else labels.argmax(1)
            self.totals += torch.stack([plain_loss, (logits.argmax(1) == wanted).float().sum()])
        for parameter in used:
            parameter.grad = None
