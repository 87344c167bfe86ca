"""The cross-entropy method."""

from typing import Any

from evolab.evolve.strategies.distribution import Distribution
from evolab.evolve.strategies.gaussian import ELITE


class CEM(Distribution):
    """Refits the Gaussian to the best quarter of each generation."""

    algorithm = "CEM"

    @classmethod
    def defaults(cls, genes: int) -> dict[str, Any]:
        """A large population, since a small elite underestimates its own spread."""
        return {"offspring": 200}

    def _options(self, genes: int) -> dict[str, Any]:
        return {"parenthood_ratio": ELITE, "stdev_max_change": 0.2}
