"""Separable CMA-ES (Ros and Hansen 2008)."""

from typing import Any

from torch import Tensor

from evolab.errors import InputError
from evolab.evolve.strategies.distribution import Distribution


class CMAES(Distribution):
    """Adapts a diagonal covariance matrix. EvoTorch samples and learns in one step, which is taken apart here."""

    algorithm = "CMAES"

    def _options(self, genes: int) -> dict[str, Any]:
        if genes < 2:
            raise InputError("strategy 'cmaes' needs at least two genes. Use 'snes' or 'plus' for one.")
        return {"separable": True}

    def _sample(self, searcher: Any) -> Tensor:
        drawn = type(searcher).sample_distribution(searcher)
        searcher.sample_distribution = lambda: drawn
        return drawn[2]

    def _learn(self, searcher: Any, losses: Tensor) -> None:
        searcher.step()
