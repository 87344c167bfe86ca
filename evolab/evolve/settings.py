"""What a search is told, checked before anything runs."""

import math
from dataclasses import dataclass
from numbers import Integral, Real

from evolab.errors import InputError, unknown

DISTRIBUTIONS = ("snes", "pgpe", "cem", "cmaes")
CHOICES = {
    "strategy": ("plus", "comma", "random", *DISTRIBUTIONS),
    "recombination": ("average", "uniform", "centroid", "none"),
    "adaptation": ("per_gene", "single", "one_fifth", "fixed"),
}


def check_whole(name: str, value: object, least: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")


@dataclass(frozen=True)
class Settings:
    """Every strategy first scores `mu` random candidates, and then `offspring` a generation."""

    strategy: str = "plus"
    mu: int = 500
    offspring: int = 200
    recombination: str = "average"
    adaptation: str = "per_gene"
    step_size: float = 0.1
    random_steps: bool = False  # multiply each first step by |N(0, 1)|
    patience: int | None = None

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if getattr(self, name) not in choices:
                raise unknown(name, getattr(self, name), choices)
        check_whole("mu", self.mu, 1)
        check_whole("offspring", self.offspring, 8 if self.strategy in DISTRIBUTIONS else 1)
        if self.patience is not None:
            check_whole("patience", self.patience, 1)
        step: object = self.step_size
        if isinstance(step, bool) or not isinstance(step, Real) or not 0 < float(step) < math.inf:
            raise InputError(f"step_size must be a number above 0, not {step!r}.")

    def evaluations_a_generation(self, noisy: bool) -> int:
        """Rescoring the parents costs `mu` more; a strategy without parents spends those on new candidates."""
        return self.offspring + self.mu * noisy
