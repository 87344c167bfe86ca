"""The cross-entropy method."""

from typing import Any

from torch import Tensor

from evolab.evolve.strategies.gaussian import ELITE, Gaussian, limited


class CEM(Gaussian):
    """Refits the Gaussian to the best quarter of each generation."""

    @classmethod
    def defaults(cls, genes: int) -> dict[str, Any]:
        """A large population, since a small elite underestimates its own spread."""
        return {"offspring": 200}

    def _update(self, order: Tensor) -> None:
        elite = self.noise.take_along_dim(order[:, : max(2, int(ELITE * self.count)), None], 1)
        centre = elite.mean(1, keepdim=True)
        variance = (elite - centre).square().sum(1, keepdim=True) / (elite.shape[1] - 1)
        self.mean += self.steps * centre
        self.steps = limited(self.steps * variance.sqrt(), self.steps)
