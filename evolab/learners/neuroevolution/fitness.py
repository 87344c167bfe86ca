"""The losses that a network is evolved on. None of them has to be differentiable."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from evolab.data.balancing import row_weights

Inputs = Callable[[np.ndarray], Tensor]
"""From the numbers of some rows, distinct and in order, to what the network takes for them."""


def log_losses(logits: Tensor, labels: Tensor) -> Tensor:
    """(copies, rows, classes) and (rows,) to (copies, rows)."""
    # A softmax over a short last axis is several times slower.
    return -logits.mT.contiguous().log_softmax(1).gather(1, labels.expand(len(logits), 1, -1))[:, 0]


def errors(logits: Tensor, labels: Tensor) -> Tensor:
    """1 where the largest logit is not the label's or is no number, and otherwise 0, as (copies, rows)."""
    top, predicted = logits.max(2)
    return ((predicted != labels) | top.isnan()).float()


class Fitness:
    """The training rows, and the loss that `objective` gives to each."""

    def __init__(self, inputs: Inputs, labels: np.ndarray, objective: str, device: str) -> None:
        self.inputs, self.device = inputs, device
        self.labels, self.weights = labels.astype(np.int64), row_weights(labels, objective)
        self.measure = log_losses if objective == "log_loss" else errors

    def labels_of(self, rows: np.ndarray) -> Tensor:
        """The labels of `rows`, on the device."""
        return torch.from_numpy(self.labels[rows]).to(self.device)

    def losses_of(self, rows: np.ndarray) -> Callable[[Tensor], Tensor]:
        """A function from the logits (copies, rows, classes) of `rows` to their weighted losses (copies, rows)."""
        return partial(self._losses, self.labels_of(rows), torch.from_numpy(self.weights[rows]).to(self.device))

    def blind_loss(self, rows: np.ndarray) -> float:
        """The least mean loss on `rows` that a network can have if it gives them all the same answer."""
        shares = torch.from_numpy(np.bincount(self.labels[rows], self.weights[rows])).float().to(self.device)
        return float(self.losses_of(rows)(shares.log().expand(1, len(rows), -1)).mean())

    def _losses(self, labels: Tensor, weights: Tensor, logits: Tensor) -> Tensor:
        return self.measure(logits, labels) * weights
