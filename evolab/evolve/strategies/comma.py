"""The (mu, lambda) strategy."""

from evolab.evolve.strategies.plus import Plus


class Comma(Plus):
    """As `Plus`, but the parents are always dropped, and the best children replace them."""

    elitist = False
