"""Policy gradients with parameter-based exploration (Sehnke et al. 2010)."""

import math
from typing import Any

import torch
from torch import Tensor

from evolab.evolve.strategies.distribution import Distribution


class PGPE(Distribution):
    """Estimates a gradient from mirrored pairs of samples. An odd evaluation that is left over goes to the centre."""

    algorithm = "PGPE"

    @classmethod
    def defaults(cls, genes: int) -> dict[str, Any]:
        """A short first step, since it also sets the speed for the whole search."""
        return {"offspring": 200, "step_size": 0.1}

    def _options(self, genes: int) -> dict[str, Any]:
        # The ClipUp authors' rule: a fifteenth of the search radius.
        speed = self.settings.step_size * math.sqrt(genes) / 15
        return {"center_learning_rate": speed / 2, "stdev_learning_rate": 0.1}

    def _population(self) -> int:
        return self.evaluations - self.evaluations % 2

    def _sample(self, searcher: Any) -> Tensor:
        pairs = super()._sample(searcher)
        return torch.cat([pairs, pairs.mean(0, keepdim=True)]) if self.evaluations % 2 else pairs
