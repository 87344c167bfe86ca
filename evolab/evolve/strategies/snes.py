"""Separable natural evolution strategies (Schaul et al. 2011)."""

from evolab.evolve.strategies.distribution import Distribution


class SNES(Distribution):
    """Moves the mean and each gene's deviation along the natural gradient of the ranked losses."""

    algorithm = "SNES"
