"""Weighing a network's heads by how well they do on images that it was not trained on."""

import numpy as np
import torch
from torch import Tensor, nn


def learned_weights(logits: Tensor, labels: np.ndarray) -> Tensor:
    """Positive weights under which the sum of the heads' logits (N, heads, classes) has the least log loss.

    A standard normal prior on their logarithms keeps them near equal when there are few images.
    """
    from scipy.optimize import minimize

    logits, targets, heads = logits.cpu().double(), torch.from_numpy(labels).long(), logits.shape[1]

    @torch.enable_grad()
    def loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
        logs = torch.tensor(values, requires_grad=True)
        joined = (logits * logs.exp()[:, None]).mean(1)
        loss = nn.functional.cross_entropy(joined, targets, reduction="sum") + logs.square().sum() / 2
        return loss.item(), torch.autograd.grad(loss, logs)[0].numpy()

    best = minimize(loss_and_gradient, np.zeros(heads), jac=True, method="L-BFGS-B", bounds=[(-8, 8)] * heads)
    return torch.from_numpy(np.exp(best.x) / heads).float()
