"""What a search is told, checked before anything runs."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING

from evolab.errors import InputError
from evolab.parameters import check_choice, check_count

if TYPE_CHECKING:
    from evolab.evolve.strategy import Strategy

DISTRIBUTIONS = ("snes", "pgpe", "cem", "cmaes")
CHOICES = {
    "strategy": ("plus", "comma", "random", *DISTRIBUTIONS),
    "recombination": ("average", "uniform", "centroid", "none"),
    "adaptation": ("per_gene", "single", "one_fifth", "fixed"),
}


@dataclass(frozen=True)
class Settings:
    """The settings of a search. Every strategy scores `mu` random candidates, then `offspring` in each generation.

    `recombination`, `adaptation` and `random_steps` apply to "plus" and "comma" only.

    Parameters:
        strategy (default 'plus'): "plus", "comma", "random", "snes", "pgpe", "cem", "cmaes", or your own subclass of
            `Strategy`.
        mu (default 500): The size of the first sample, and the number of parents.
        offspring (default 200): The number of children in a generation, often called lambda. EvoTorch's four strategies
            need at least 8.
        recombination (default 'average'): A child starts from the "average" of two random parents, takes each gene and
            its step from either of them ("uniform"), starts from the "centroid" of all parents, or copies one parent
            ("none").
        adaptation (default 'per_gene'): How the steps change: log-normally "per_gene" or with a "single" step for each
            individual, by the "one_fifth" success rule, or not at all ("fixed").
        step_size (default 0.1): The first standard deviation of a mutation, or of an EvoTorch distribution.
        random_steps (default False): Multiply each first step by |N(0, 1)|.
        patience (default None): Stop a run after this many generations without a new best. None never stops early.
    """

    strategy: "str | type[Strategy]" = "plus"
    mu: int = 500
    offspring: int = 200
    recombination: str = "average"
    adaptation: str = "per_gene"
    step_size: float = 0.1
    random_steps: bool = False
    patience: int | None = None

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if name != "strategy" or not isinstance(self.strategy, type):
                check_choice(name, getattr(self, name), choices)
        check_count("mu", self.mu, 1)
        check_count("offspring", self.offspring, 8 if self.strategy in DISTRIBUTIONS else 1)
        check_count("patience", self.patience, optional=True)
        step: object = self.step_size
        if isinstance(step, bool) or not isinstance(step, Real) or not 0 < float(step) < math.inf:
            raise InputError(f"step_size must be a number above 0, not {step!r}.")

    def strategy_class(self) -> "type[Strategy]":
        """The class that `strategy` stands for. Only now is torch imported."""
        from evolab.evolve.strategies import cem, cmaes, comma, pgpe, plus, random_search, snes

        if isinstance(self.strategy, type):
            return self.strategy
        return {
            "plus": plus.Plus,
            "comma": comma.Comma,
            "random": random_search.RandomSearch,
            "snes": snes.SNES,
            "pgpe": pgpe.PGPE,
            "cem": cem.CEM,
            "cmaes": cmaes.CMAES,
        }[self.strategy]

    def evaluations_a_generation(self, noisy: bool) -> int:
        """Rescoring the parents costs `mu` more; a strategy without parents spends those on new candidates."""
        return self.offspring + self.mu if noisy else self.offspring
