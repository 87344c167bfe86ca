"""The cross-entropy of a whole population of classifiers at once, in bounded memory."""

import math
from collections.abc import Callable, Sequence
from functools import cache

import torch
from torch import Tensor

# Numbers in flight at once: what a core's cache holds, or enough to keep a GPU busy.
CPU_BLOCK, GPU_BLOCK = 2**19, 2**26
CPU_ROWS, GPU_ROWS = 512, 2**13
SMALL_PRODUCTS = 2**21  # multiply-adds for one candidate, below which a GPU's time goes into launches


def _products(weights: Tensor, inputs: Tensor) -> Tensor:
    """(runs, units, width) times (runs, rows, width) to (runs, units, rows)."""
    if weights.is_cpu and weights.dtype == torch.float32 and len(weights) == 1 and _has_wide_onednn():
        return torch.ops.mkldnn._linear_pointwise(weights, inputs[0], None, "none", [], "")
    return torch.bmm(weights, inputs.mT)


@cache
def _has_wide_onednn() -> bool:
    """torch multiplies with MKL, which leaves AVX-512 unused on AMD processors; oneDNN does not."""
    return torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"


class LinearLoss:
    """Mean cross-entropy of `inputs @ weights.T`, where a candidate is a flattened (classes, width) matrix.

    `inputs` is (rows, width) and `labels` (rows,). For a batch of runs, both have the run as a first axis.
    """

    def __init__(self, inputs: Tensor, labels: Tensor, classes: int) -> None:
        self.classes = classes
        rows, width = inputs.shape[-2:]
        runs = inputs.numel() // (rows * width)
        self.small = rows * width * classes <= SMALL_PRODUCTS
        # A GPU's order of summing depends on the number of runs. Summed in float64, that is lost in the last rounding.
        precision = torch.float64 if inputs.is_cuda and self.small else inputs.dtype
        self.inputs = inputs.new_empty(runs, rows, width, dtype=precision)
        self.class_sums = self.inputs.new_empty(runs, 1, classes * width)
        self.show(inputs, labels)

    def show(self, inputs: Tensor, labels: Tensor) -> None:
        """Swap in as many other rows, in place, where a CUDA graph finds them."""
        self.inputs.copy_(inputs).div_(math.log(2))  # logits in bits, since exp2 is quicker than exp
        for own, own_labels, sums in zip(self.inputs, labels.view(len(self.inputs), -1), self.class_sums, strict=True):
            members = own_labels == torch.arange(self.classes, device=labels.device)[:, None]
            # The true classes' logits are linear in the weights, so their sum over all rows is one dot product.
            sums.copy_((members.to(own.dtype) @ own).flatten())

    def __call__(self, candidates: Tensor) -> Tensor:
        """The loss of each candidate, which holds the weights of the layer."""
        weights = candidates.reshape(len(self.inputs), -1, candidates.shape[-1]).to(self.inputs.dtype)
        if weights.is_cpu and len(weights) > 1:  # run by run, which suits the cache and rounds as a lone run does
            runs = zip(weights.split(1), self.inputs.split(1), self.class_sums.split(1), strict=True)
            bits = torch.cat([self._bits(*run) for run in runs])
        else:
            bits = self._bits(weights, self.inputs, self.class_sums)
        return (bits.view(candidates.shape[:-1]) * (math.log(2) / self.inputs.shape[1])).to(candidates.dtype)

    def _bits(self, weights: Tensor, inputs: Tensor, class_sums: Tensor) -> Tensor:
        runs, _, width = inputs.shape
        block, rows = (CPU_BLOCK, CPU_ROWS) if inputs.is_cpu else (GPU_BLOCK // runs, GPU_ROWS)
        total = (class_sums @ weights.mT)[:, 0].neg_()
        for part in inputs.split(rows, 1):
            count = max(1, block // (self.classes * part.shape[1]))
            for some, subtotal in zip(weights.split(count, 1), total.split(count, 1), strict=True):
                logits = _products(some.reshape(runs, -1, width), part).unflatten(1, (-1, self.classes))
                top = logits.amax(2, keepdim=True)
                subtotal += logits.sub_(top).exp2_().sum(2, keepdim=True).log2_().add_(top).sum((2, 3))
        return total


class NetworkLoss:
    """Mean cross-entropy of a perceptron, where a candidate is all its (outputs, inputs) matrices, flattened.

    Each layer multiplies its matrix by its entry in `scales`, and adds `bias`.
    """

    def __init__(
        self,
        inputs: Tensor,
        labels: Tensor,
        widths: Sequence[int],
        scales: Sequence[float],
        bias: float,
        activation: Callable[[Tensor], Tensor],
    ) -> None:
        self.inputs, self.labels = inputs.clone(), labels.clone()
        self.shapes = list(zip(widths, [inputs.shape[1], *widths], strict=False))
        self.scales, self.bias, self.activation = scales, bias, activation

    def show(self, inputs: Tensor, labels: Tensor) -> None:
        """Swap in as many other rows, in place, where a CUDA graph finds them."""
        self.inputs.copy_(inputs)
        self.labels.copy_(labels)

    def __call__(self, candidates: Tensor) -> Tensor:
        """(..., genes) to (...)."""
        block = CPU_BLOCK if candidates.is_cpu else GPU_BLOCK
        count = max(1, block // (len(self.inputs) * max(width for width, _ in self.shapes)))
        losses = [self._losses(some) for some in candidates.flatten(0, -2).split(count)]
        return torch.cat(losses).view(candidates.shape[:-1])

    def _losses(self, candidates: Tensor) -> Tensor:
        matrices = candidates.split([outputs * inputs for outputs, inputs in self.shapes], 1)
        signal = self.inputs.T.expand(len(candidates), -1, -1)
        for depth, (matrix, shape, scale) in enumerate(zip(matrices, self.shapes, self.scales, strict=True)):
            signal = self.activation(signal) if depth else signal
            signal = torch.bmm(matrix.unflatten(1, shape), signal).mul_(scale).add_(self.bias)
        return -signal.log_softmax(1).gather(1, self.labels.expand(len(candidates), 1, -1)).mean((1, 2))
