"""Update rules. Each keeps its state in tensors that it changes in place, and reads its rate from the device."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

# The optimiser classes import torch's compiler, which takes longer than a small training; their functions do not.
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from evolab.nets.recipes import Recipe

FILTER_MOMENTUM, OTHER_MOMENTUM = 0.6, 0.85
BIAS_RATE, HEAD_RATE = 0.22, 2.8  # for the loss summed over a batch, in units of the filters' rate
QUINTIC = 3.4445, -4.7750, 2.0315  # lifts small singular values fast, at the price of leaving them near 1, not at it


class Optimizer:
    """An update rule. `moments` holds the tensors that it keeps for each parameter."""

    def __init__(self, parameters: list[Tensor], recipe: Recipe) -> None:
        self.recipe = recipe
        self.moments = {parameter: self._first_moments(parameter) for parameter in parameters}

    def step(self, parameters: list[Tensor], rate: Tensor) -> None:
        """Move `parameters` along their gradients."""
        raise NotImplementedError

    def _first_moments(self, parameter: Tensor) -> list[Tensor]:
        return []

    def _groups(self, parameters: list[Tensor], rate: Tensor) -> Iterator[tuple[list[Tensor], list, dict]]:
        """Parameters, gradients and settings for torch's functions. Biases and norms get no weight decay."""
        weights, others = [p for p in parameters if p.ndim > 1], [p for p in parameters if p.ndim <= 1]
        for group, decay in ((weights, self.recipe.weight_decay), (others, 0.0)):
            if group:
                settings = {"lr": rate, "weight_decay": decay, "fused": True, "maximize": False}
                yield group, [parameter.grad for parameter in group], settings


class SGD(Optimizer):
    """Stochastic gradient descent without momentum."""

    def step(self, parameters: list[Tensor], rate: Tensor) -> None:
        """Move the parameters against their gradients, without momentum."""
        for group, gradients, settings in self._groups(parameters, rate):
            sgd(group, gradients, [None] * len(group), momentum=0, dampening=0, nesterov=False, **settings)


class Adam(Optimizer):
    """Adam with decoupled weight decay (AdamW)."""

    def _first_moments(self, parameter: Tensor) -> list[Tensor]:
        return [torch.zeros_like(parameter), torch.zeros_like(parameter), torch.zeros((), device=parameter.device)]

    def step(self, parameters: list[Tensor], rate: Tensor) -> None:
        """Update the running moments, and move the parameters by their ratio."""
        for group, gradients, settings in self._groups(parameters, rate):
            means, squares, counts = map(list, zip(*(self.moments[parameter] for parameter in group), strict=True))
            settings |= {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False, "decoupled_weight_decay": True}
            adam(group, gradients, means, squares, [], counts, **settings)


class Muon(Optimizer):
    """Nesterov momentum, in which a filter bank takes a step of equal length along each of its singular directions."""

    def _first_moments(self, parameter: Tensor) -> list[Tensor]:
        return [torch.zeros_like(parameter)]

    def step(self, parameters: list[Tensor], rate: Tensor) -> None:
        """Move the filters along their orthogonalised momentum, and the other parameters along their plain one."""
        for parameter in parameters:
            assert parameter.grad is not None
            if parameter.ndim == 4:
                direction = orthogonalised(self._ahead(parameter, parameter.grad, FILTER_MOMENTUM).flatten(1))
                # Filters of unit length on average stand in for weight decay, and give the rate one meaning.
                parameter.mul_(math.sqrt(len(parameter)) / parameter.norm())
            else:
                own_rate = BIAS_RATE if parameter.ndim == 1 else HEAD_RATE / parameter.shape[1] ** 2
                pull = (own_rate * parameter.grad + self.recipe.weight_decay * parameter) * self.recipe.batch_size
                direction = self._ahead(parameter, pull, OTHER_MOMENTUM)
            parameter.sub_(rate * direction.reshape(parameter.shape))

    def _ahead(self, parameter: Tensor, gradient: Tensor, momentum: float) -> Tensor:
        (velocity,) = self.moments[parameter]
        return gradient.add(velocity.mul_(momentum).add_(gradient), alpha=momentum)


def orthogonalised(matrix: Tensor) -> Tensor:
    """Three Newton-Schulz iterations: the same singular vectors, with the singular values moved towards 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    linear, cubic, quintic = QUINTIC
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(3):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix


OPTIMIZERS = {"sgd": SGD, "adam": Adam, "muon": Muon}
