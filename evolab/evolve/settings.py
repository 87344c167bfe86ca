"""What a search is told, checked before anything runs."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import TYPE_CHECKING, Any

from evolab.errors import InputError, unknown
from evolab.evolve.parts import PARTS, find_part, is_users, option_names, options_for, path_of
from evolab.parameters import check_choice, check_count, check_number

if TYPE_CHECKING:
    from evolab.evolve.strategy import Strategy

CHOICES = {role: tuple(names) for role, names in PARTS.items()} | {
    "adaptation": ("per_gene", "single", "one_fifth", "fixed")
}
# The paper's (mu + lambda) search. They also hold for a strategy that states no defaults.
MU, OFFSPRING, STEP_SIZE, GENERATIONS = 500, 200, 0.1, 200


@dataclass(frozen=True)
class Settings:
    """The settings of a search. Every strategy scores `mu` random candidates, then `offspring` in each generation.

    `recombination`, `adaptation`, `mutation` and `random_steps` apply to "plus" and "comma" only.

    Parameters:
        strategy (default 'plus'): The name of a built-in strategy, such as "plus", "comma", "random" or "cmaes", your
            own subclass of `Strategy`, or its import path "module:Name".
        mu (default None): The size of the first sample, and the number of parents. None takes the strategy's default,
            which is 500 for "plus".
        offspring (default None): The number of children in a generation, often called lambda. None takes the
            strategy's default, which is 200 for "plus".
        recombination (default 'average'): A child starts from the "average" of two random parents, takes each gene and
            its step from either of them ("uniform"), starts from the "centroid" of all parents, or copies one parent
            ("none"). Your own operator is a function of `Parents`, a class, or the import path of either.
        adaptation (default 'per_gene'): How the steps change: log-normally "per_gene" or with a "single" step for each
            individual, by the "one_fifth" success rule, or not at all ("fixed").
        step_size (default None): The first standard deviation of a mutation or of a search distribution. None takes
            the strategy's default, which is 0.1 for "plus" and the spread of the first sample for "cmaes".
        random_steps (default False): Multiply each first step by |N(0, 1)|.
        patience (default None): End a run after this many generations without a new best. With None, only the
            strategy's own test of convergence ends it early.
        mutation (default 'gaussian'): "gaussian" adds the steps times N(0, 1). Your own operator is a function of
            `Children`, a class, or the import path of either.
        options (default None): Keyword arguments for the strategy and the operators, such as {"F": 0.7}. Each gets
            those that it names.
        restarts (default 0): How often a run that has converged or is out of patience starts again, each time with
            twice the population.
        target (default None): End a run once its loss is this low.
    """

    strategy: "str | type[Strategy]" = "plus"
    mu: int | None = None
    offspring: int | None = None
    recombination: str | Callable[..., Any] = "average"
    adaptation: str = "per_gene"
    step_size: float | None = None
    random_steps: bool = False
    patience: int | None = None
    mutation: str | Callable[..., Any] = "gaussian"
    options: Mapping[str, Any] | None = field(default=None, hash=False)
    restarts: int = 0
    target: float | None = None

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if name not in self._users_roles():
                if name in PARTS and "." in str(getattr(self, name)):
                    raise InputError(f"Write the import path of a {name} with a colon, as in 'module:Name'.")
                check_choice(name, getattr(self, name), choices)
        for name in ("mu", "offspring", "patience"):
            check_count(name, getattr(self, name), optional=True)
        check_count("restarts", self.restarts, 0)
        check_number("target", self.target, -math.inf, optional=True)
        step: object = STEP_SIZE if self.step_size is None else self.step_size
        if isinstance(step, bool) or not isinstance(step, Real) or not 0 < float(step) < math.inf:
            raise InputError(f"step_size must be a number above 0, not {step!r}.")
        if not isinstance(self.options, Mapping | None):
            raise InputError(f"options must map names to values, such as {{'F': 0.7}}, not be {self.options!r}.")
        if self.options or self._users_roles():  # otherwise nothing needs importing, and torch can wait
            self._check_parts()

    def _users_roles(self) -> list[str]:
        return [role for role in PARTS if is_users(getattr(self, role))]

    def _check_parts(self) -> None:
        strategy = self.strategy_class()
        for role in self._users_roles():
            if role != "strategy" and not strategy.takes_operators:
                raise InputError(
                    f"The strategy {path_of(self.strategy)} has no {role} to replace. Use 'plus' or 'comma'."
                )
        known = set()
        for role in PARTS:
            part, taken = self.part(role)
            known |= {*option_names(role, part), *taken}
        for name in self.options or {}:
            if not known:
                raise InputError(f"The strategy {path_of(self.strategy)} takes no options, but got {name!r}.")
            if name not in known:
                raise unknown("option", name, known)

    def strategy_class(self) -> "type[Strategy]":
        """The class that `strategy` stands for. Only now is torch imported."""
        from evolab.evolve.strategy import checked_strategy

        return checked_strategy(find_part("strategy", self.strategy))

    def part(self, role: str) -> tuple[Any, dict[str, Any]]:
        """The class or function that is the "strategy", "recombination" or "mutation", and the options for it."""
        found = find_part(role, getattr(self, role))
        return found, options_for(role, found, self.options or {})

    def promises(self, flag: str) -> bool:
        """Whether the strategy and the user's operators all set `flag`, which is "replayable" or "batchable"."""
        parts = [find_part(role, getattr(self, role)) for role in {"strategy", *self._users_roles()}]
        return all(getattr(part, flag, False) for part in parts)

    def completed(self, genes: int, spread: float = 1.0) -> "Completed":
        """These settings, with the strategy's defaults for that many genes and a first sample of that spread."""
        strategy = self.strategy_class()
        defaults = strategy.defaults(genes)
        if not isinstance(defaults, Mapping):
            raise InputError(f"{strategy.__name__}.defaults must return a dict, not {defaults!r}.")
        for name in defaults:
            check_choice(f"key in {strategy.__name__}.defaults", name, ("mu", "offspring", "step_size", "generations"))
        offspring = self.offspring or defaults.get("offspring", OFFSPRING)
        step_size = self.step_size or defaults.get("step_size", spread)
        if not step_size:
            raise InputError("This strategy takes its first step from spread, which is 0. Give a step_size.")
        whole = replace(self, mu=self.mu or defaults.get("mu", offspring), offspring=offspring, step_size=step_size)
        return Completed(**vars(whole))


class Completed(Settings):
    """`Settings` in which the strategy's defaults have replaced None."""

    mu: int
    offspring: int
    step_size: float

    def evaluations_a_generation(self, noisy: bool) -> int:
        """Rescoring the parents costs `mu` more; a strategy without parents spends those on new candidates."""
        return self.offspring + self.mu if noisy else self.offspring

    def generations_within(self, evaluations: int, noisy: bool) -> int:
        """How many whole generations fit into that many evaluations, after the first sample."""
        check_count("evaluations", evaluations)
        if evaluations < self.mu:
            raise InputError(
                f"The first sample alone takes mu = {self.mu} evaluations, and the budget is {evaluations}."
            )
        return (evaluations - self.mu) // self.evaluations_a_generation(noisy)

    def description(self) -> str:
        """The settings as text. Saved states hold it, so a setting that is added here appears only where it is used."""
        always = ("strategy", "mu", "offspring", "recombination", "adaptation", "step_size", "random_steps", "patience")
        values = vars(self) | {"options": sorted(self.options.items()) if self.options else None}
        values |= {role: path_of(values[role]) for role in ("recombination", "mutation")}
        shown = [name for name in values if name in always or values[name] != getattr(Settings, name)]
        return f"Settings({', '.join(f'{name}={values[name]!r}' for name in shown)})"
