"""The settings that a search may try, as points of the unit cube."""

import math
from dataclasses import dataclass
from inspect import signature
from typing import Any

import numpy as np

from evolab.errors import InputError
from evolab.evolve.genetic import Genome
from evolab.learners.declaration import holds
from evolab.learners.registry import declared_by
from evolab.learners.tuning.grid import Point
from evolab.parameters import check_choice, check_flag, check_number

LARGEST = 1e300


@dataclass(frozen=True)
class SearchSpace:
    """Each parameter's list of values or range. A genome has a gene from 0 to 1 for each, in the order of the names."""

    dimensions: dict[str, Any]

    def check(self, ranges: bool) -> None:
        """Raise `InputError` unless each parameter has a list of values, or a range if `ranges` are allowed."""
        if not isinstance(self.dimensions, dict) or not self.dimensions:
            raise InputError("space must map at least one parameter to a list of values or a range.")
        for name, values in self.dimensions.items():
            if isinstance(values, dict) and ranges:
                _check_range(name, values)
            elif not isinstance(values, list | tuple) or not values:
                raise InputError(f"space.{name} must be a list of values (or a range, outside a grid search).")

    @property
    def ordered(self) -> list[tuple[str, Any]]:
        """Each parameter with its values, in the order of the genes."""
        return sorted(self.dimensions.items())

    @property
    def size(self) -> float:
        """The number of its settings, which may be infinite."""
        return math.prod(map(_count, self.dimensions.values()))

    @property
    def start(self) -> Genome:
        """The first value of each list, and the middle of each range."""
        return tuple(0.5 if isinstance(values, dict) else landmarks(values)[0] for _, values in self.ordered)

    def point(self, genome: Genome) -> Point:
        """The setting that `genome` stands for."""
        return {name: value_of(values, gene) for (name, values), gene in zip(self.ordered, genome, strict=True)}


def declared_space(model: Any) -> dict[str, Any]:
    """The space that the learner declares, without the parameters that it has been given."""
    declaration, defaults = declared_by(type(model)), signature(type(model)).parameters
    if declaration.space:
        parameters = model.get_params(deep=False).items()
        given = {name: value for name, value in parameters if not np.array_equal(value, defaults[name].default)}
        if holds(declaration.space_suits, given):
            return {name: values for name, values in declaration.space.items() if name not in given}
    raise InputError("This learner has no default space with these parameters. Give `space` the values to try.")


def landmarks(values: Any) -> list[float]:
    """The gene of each value in a list, or those of the ends of a range."""
    return [0, 1] if isinstance(values, dict) else [(index + 0.5) / len(values) for index in range(len(values))]


def place_of(values: Any, gene: float) -> int:
    """The place in the list `values` that `gene` stands for."""
    return min(int(gene * len(values)), len(values) - 1)


def value_of(values: Any, gene: float) -> Any:
    """The value of a list or a range that `gene` stands for."""
    if not isinstance(values, dict):
        value = values[place_of(values, gene)]
        return value.item() if isinstance(value, np.generic) else value
    low, high = values["low"], values["high"]
    value = min(high, low * (high / low) ** gene if values.get("log") else low + gene * (high - low))
    return round(value) if _is_whole(values) else float(value)


def _count(values: Any) -> float:
    if not isinstance(values, dict):
        return len(values)
    return values["high"] - values["low"] + 1 if _is_whole(values) or values["low"] == values["high"] else math.inf


def _is_whole(bounds: dict[str, Any]) -> bool:
    return isinstance(bounds["low"], int) and isinstance(bounds["high"], int)


def _check_range(name: str, bounds: dict[str, Any]) -> None:
    for key in bounds:
        check_choice(f"key in space.{name}", key, ("low", "high", "log"))
    check_flag(f"space.{name}.log", bounds.get("log"), optional=True)
    least = 1e-300 if bounds.get("log") else -LARGEST
    check_number(f"space.{name}.low", bounds.get("low"), least, LARGEST)
    check_number(f"space.{name}.high", bounds.get("high"), bounds["low"], LARGEST)
