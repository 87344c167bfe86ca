"""Separable natural evolution strategies (Schaul et al. 2011)."""

import math
from typing import Any

import torch
from torch import Tensor

from evolab.evolve.strategies.gaussian import Gaussian, small_population, weighted_sum
from evolab.evolve.strategy import Opening


class SNES(Gaussian):
    """Moves the mean and each gene's deviation along the natural gradient of the ranked losses."""

    def __init__(self, opening: Opening) -> None:
        super().__init__(opening)
        shares = (math.log(self.count / 2 + 1) - torch.arange(1, self.count + 1).to(self.mean).log()).clamp(min=0)
        self.utilities = shares / shares.sum() - 1 / self.count
        self.rate = (3 + math.log(self.genes)) / (5 * math.sqrt(self.genes))

    @classmethod
    def defaults(cls, genes: int) -> dict[str, Any]:
        """A population that grows with the logarithm of the number of genes."""
        return small_population(genes)

    def _update(self, order: Tensor) -> None:
        utilities = self._by_rank(self.utilities, order)
        self.mean += self.steps * weighted_sum(utilities, self.noise)
        self.steps *= (self.rate / 2 * weighted_sum(utilities, self.noise.square() - 1)).exp()
