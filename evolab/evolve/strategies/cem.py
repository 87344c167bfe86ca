"""The cross-entropy method."""

from typing import Any

from evolab.evolve.strategies.distribution import ELITE, Distribution


class CEM(Distribution):
    """Refits the Gaussian to the best quarter of each generation."""

    algorithm = "CEM"

    def _options(self, genes: int) -> dict[str, Any]:
        return {"parenthood_ratio": ELITE, "stdev_max_change": 0.2}
