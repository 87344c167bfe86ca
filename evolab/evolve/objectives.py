"""The cross-entropy of a whole population of classifiers at once, in bounded memory."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

# Numbers in flight at once: what a core's cache holds, or enough to keep a GPU busy.
CPU_BLOCK, GPU_BLOCK = 2**17, 2**26
CPU_ROWS = 512


class LinearLoss:
    """Mean cross-entropy of `inputs @ weights.T`, where a candidate is a flattened (classes, width) matrix.

    `inputs` is (rows, width) and `labels` (rows,). For a batch of runs, both have the run as a first axis.
    """

    def __init__(self, inputs: Tensor, labels: Tensor, classes: int) -> None:
        self.classes = classes
        rows, width = inputs.shape[-2:]
        runs = inputs.numel() // (rows * width)
        self.columns = inputs.new_empty(runs, width, rows)
        self.class_sums = inputs.new_empty(runs, classes * width, 1)
        self.show(inputs, labels)

    def show(self, inputs: Tensor, labels: Tensor) -> None:
        """Swap in as many other rows, in place, where a CUDA graph finds them."""
        self.columns.copy_(inputs.mT)
        members = labels[..., None, :] == torch.arange(self.classes, device=labels.device)[:, None]
        # The true classes' logits are linear in the weights, so their sum over all rows is one dot product.
        self.class_sums.copy_((members.to(inputs.dtype) @ inputs).view_as(self.class_sums))

    def __call__(self, candidates: Tensor) -> Tensor:
        weights = candidates.reshape(len(self.columns), -1, candidates.shape[-1])
        if weights.is_cpu:  # run by run, which suits the cache and rounds as a lone run does
            runs = zip(weights.split(1), self.columns.split(1), self.class_sums.split(1), strict=True)
            totals = torch.cat([self._total(*run, CPU_BLOCK, CPU_ROWS) for run in runs])
        else:
            totals = self._total(weights, self.columns, self.class_sums, GPU_BLOCK // len(weights), 2**13)
        return totals.view(candidates.shape[:-1]) / self.columns.shape[2]

    def _total(self, weights: Tensor, columns: Tensor, class_sums: Tensor, block: int, rows: int) -> Tensor:
        runs, width, _ = columns.shape
        total = torch.bmm(weights, class_sums)[..., 0].neg_()
        for part in columns.split(rows, 2):
            count = max(1, block // (self.classes * part.shape[2]))
            for some, subtotal in zip(weights.split(count, 1), total.split(count, 1), strict=True):
                logits = torch.bmm(some.reshape(runs, -1, width), part).unflatten(1, (-1, self.classes))
                top = logits.amax(2, keepdim=True)
                subtotal += logits.sub_(top).exp_().sum(2, keepdim=True).log_().add_(top).sum((2, 3))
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
        self.inputs.copy_(inputs)
        self.labels.copy_(labels)

    def __call__(self, candidates: Tensor) -> Tensor:
        """(candidates, genes) to (candidates,)."""
        block = 8 * CPU_BLOCK if candidates.is_cpu else GPU_BLOCK
        count = max(1, block // (len(self.inputs) * max(width for width, _ in self.shapes)))
        return torch.cat([self._losses(some) for some in candidates.split(count)])

    def _losses(self, candidates: Tensor) -> Tensor:
        matrices = candidates.split([outputs * inputs for outputs, inputs in self.shapes], 1)
        signal = self.inputs.T.expand(len(candidates), -1, -1)
        for depth, (matrix, shape, scale) in enumerate(zip(matrices, self.shapes, self.scales, strict=True)):
            signal = self.activation(signal) if depth else signal
            signal = torch.bmm(matrix.unflatten(1, shape), signal).mul_(scale).add_(self.bias)
        return -signal.log_softmax(1).gather(1, self.labels.expand(len(candidates), 1, -1)).mean((1, 2))
