"""One gradient step, from raw pixels to updated weights, that never waits for the device."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

# The optimiser classes import torch's compiler, which takes longer than a small training; their functions do not.
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from evolab.nets.augmentation import augment
from evolab.nets.recipes import Recipe

Objective = Callable[[nn.Module, Tensor, Tensor, float], tuple[Tensor, Tensor]]
"""(module, inputs, labels, label smoothing) -> (the loss to descend, the logits to score)."""


def cross_entropy(module: nn.Module, inputs: Tensor, labels: Tensor, smoothing: float) -> tuple[Tensor, Tensor]:
    logits = module(inputs).float()
    return nn.functional.cross_entropy(logits, labels, label_smoothing=smoothing), logits


def gains_from_bfloat16(module: nn.Module, device: str) -> bool:
    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    # On a CPU the backward pass of a depthwise convolution is several times slower in bfloat16.
    depthwise = any(isinstance(layer, nn.Conv2d) and layer.groups > 1 for layer in module.modules())
    return device == "cpu" and torch.cpu._is_avx512_bf16_supported() and not depthwise


class Step:
    def __init__(self, module: nn.Module, recipe: Recipe, device: str, objective: Objective) -> None:
        self.module = module
        self.recipe = recipe
        self.objective = objective
        self.device = device
        self.bfloat16 = recipe.mixed_precision and gains_from_bfloat16(module, device)
        self.parameters = [parameter for parameter in module.parameters() if parameter.requires_grad]
        # Adam's two running means and its step count, for each parameter.
        self.moments = {
            parameter: (torch.zeros_like(parameter), torch.zeros_like(parameter), torch.zeros((), device=device))
            for parameter in (self.parameters if recipe.optimizer == "adam" else [])
        }
        self.totals = torch.zeros(2, device=device)  # summed cross-entropy, and right answers

    def state(self) -> list[Tensor]:
        """Every tensor that a step changes."""
        moments = [tensor for three in self.moments.values() for tensor in three]
        return [tensor.detach() for tensor in (*self.parameters, *self.module.buffers(), *moments, self.totals)]

    def __call__(self, images: Tensor, labels: Tensor, draws: Tensor, rate: Tensor) -> None:
        inputs = augment(images, draws, self.recipe.augmentation)
        # A CUDA graph cannot capture autocast's cache of converted weights.
        with torch.autocast(self.device, torch.bfloat16, enabled=self.bfloat16, cache_enabled=False):
            loss, logits = self.objective(self.module, inputs, labels, self.recipe.label_smoothing)
        loss.backward()
        with torch.no_grad():
            used = [parameter for parameter in self.parameters if parameter.grad is not None]
            self._descend([parameter for parameter in used if parameter.ndim > 1], rate, self.recipe.weight_decay)
            self._descend([parameter for parameter in used if parameter.ndim <= 1], rate, 0.0)
            plain_loss = nn.functional.cross_entropy(logits, labels, reduction="sum")
            self.totals += torch.stack([plain_loss, (logits.argmax(1) == labels).float().sum()])
        for parameter in used:
            parameter.grad = None

    def _descend(self, parameters: list, rate: Tensor, decay: float) -> None:
        if not parameters:
            return
        gradients = [parameter.grad for parameter in parameters]
        shared: dict = {"lr": rate, "weight_decay": decay, "fused": True, "maximize": False}
        if self.recipe.optimizer == "sgd":
            sgd(parameters, gradients, [None] * len(parameters), momentum=0, dampening=0, nesterov=False, **shared)
            return
        means, squares, counts = map(list, zip(*(self.moments[parameter] for parameter in parameters), strict=True))
        shared |= {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False, "decoupled_weight_decay": True}
        adam(parameters, gradients, means, squares, [], counts, **shared)


def graphed(step: Step, example: Sequence[Tensor]) -> Callable[..., None]:
    """`step` as one CUDA graph, which spares the host its hundreds of kernel launches."""
    arguments = [tensor.clone() for tensor in example]
    before = [tensor.clone() for tensor in step.state()]
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):  # cuDNN and cuBLAS set themselves up on first use, which capture forbids
            step(*arguments)
    torch.cuda.current_stream().wait_stream(stream)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        step(*arguments)
    for tensor, value in zip(step.state(), before, strict=True):
        tensor.copy_(value)

    def replay(*batch: Tensor) -> None:
        for argument, tensor in zip(arguments, batch, strict=True):
            argument.copy_(tensor)
        graph.replay()

    return replay
