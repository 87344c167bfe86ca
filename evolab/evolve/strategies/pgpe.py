"""Policy gradients with parameter-based exploration (Sehnke et al. 2010), with ClipUp (Toklu et al. 2020)."""

import math
from typing import Any

import torch
from torch import Tensor

from evolab.evolve.strategies.gaussian import Mirrored, limited, weighted_sum
from evolab.evolve.strategy import Opening

MOMENTUM, STEP_RATE = 0.9, 0.1


class PGPE(Mirrored):
    """Estimates a gradient from mirrored pairs of samples."""

    def __init__(self, opening: Opening) -> None:
        super().__init__(opening)
        self.pairs = self.count // 2
        self.utilities = torch.linspace(0.5, -0.5, self.count).to(self.mean)
        self.velocity = torch.zeros_like(self.mean)
        # The ClipUp authors' rule: a fifteenth of the search radius.
        self.top_speed = opening.settings.step_size * math.sqrt(self.genes) / 15

    @classmethod
    def defaults(cls, genes: int) -> dict[str, Any]:
        """A short first step, since it also sets the speed for the whole search."""
        return {"offspring": 200, "step_size": 0.1}

    def _update(self, order: Tensor) -> None:
        ahead, behind = self._by_rank(self.utilities, order)[..., : 2 * self.pairs].chunk(2, 2)
        half = self.noise[:, : self.pairs]
        gradient = self.steps * weighted_sum(ahead - behind, half)
        velocity = MOMENTUM * self.velocity + self.top_speed / 2 * torch.nn.functional.normalize(
            gradient, dim=2, eps=1e-30
        )
        self.velocity = velocity * (self.top_speed / velocity.norm(dim=2, keepdim=True)).clamp(max=1)
        self.mean += self.velocity
        growth = weighted_sum((ahead + behind) / 2, half.square() - 1) / self.pairs
        self.steps = limited(self.steps * (1 + STEP_RATE * growth), self.steps)

    def state(self) -> dict[str, Tensor]:
        """The distribution and its velocity."""
        return super().state() | {"velocity": self.velocity}
