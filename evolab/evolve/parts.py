"""The parts of a search that users can replace: finding a strategy or an operator, and the options that it takes."""

import pkgutil
from collections.abc import Mapping
from inspect import Parameter, signature
from typing import Any

from evolab.errors import InputError
from evolab.parameters import check_choice

PARTS = {
    "strategy": {
        "plus": "evolab.evolve.strategies.plus:Plus",
        "comma": "evolab.evolve.strategies.comma:Comma",
        "random": "evolab.evolve.strategies.random_search:RandomSearch",
        "snes": "evolab.evolve.strategies.snes:SNES",
        "pgpe": "evolab.evolve.strategies.pgpe:PGPE",
        "openai_es": "evolab.evolve.strategies.openai_es:OpenAIES",
        "cem": "evolab.evolve.strategies.cem:CEM",
        "cmaes": "evolab.evolve.strategies.cmaes:CMAES",
        "sep_cmaes": "evolab.evolve.strategies.sep_cmaes:SeparableCMAES",
    },
    "recombination": {
        "average": "evolab.evolve.operators:average",
        "uniform": "evolab.evolve.operators:uniform",
        "centroid": "evolab.evolve.operators:centroid",
        "none": "evolab.evolve.operators:first_parent",
    },
    "mutation": {"gaussian": "evolab.evolve.operators:gaussian"},
}


def is_users(part: object) -> bool:
    """Whether `part` is a class, a function or an import path, and not the name of a built-in one."""
    return callable(part) or (isinstance(part, str) and ":" in part)


def path_of(part: Any) -> str:
    """The import path of a class or function. Text is returned as it is."""
    if isinstance(part, str):
        return part
    named = part if hasattr(part, "__qualname__") else type(part)
    return f"{named.__module__}:{named.__qualname__}"


def find_part(role: str, part: Any) -> Any:
    """The class or function that `part` stands for, where `role` is a key of `PARTS`."""
    if callable(part):
        return part
    if not is_users(part):
        check_choice(role, part, PARTS[role])
        return pkgutil.resolve_name(PARTS[role][part])
    try:
        found = pkgutil.resolve_name(part)
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise InputError(f"Cannot import the {role} {part!r}: {error}") from error
    if not callable(found):
        raise InputError(f"The {role} {part!r} is not a class or a function. Write its path as 'module:Name'.")
    return found


def options_for(role: str, part: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `options` that the class or function `part` takes. If they are not enough for it, this raises."""
    if any(parameter.kind is Parameter.VAR_KEYWORD for parameter in signature(part).parameters.values()):
        taken = dict(options)
    else:
        taken = {name: options[name] for name in option_names(role, part) if name in options}
    try:
        signature(part).bind(*_leading(role, part), **taken)
    except TypeError as error:
        call = ", ".join([*_leading(role, part), "**options"])
        raise InputError(f"The {role} {path_of(part)} cannot be called with ({call}): {error}.") from error
    return taken


def option_names(role: str, part: Any) -> list[str]:
    """The names of the options that the class or function `part` takes."""
    parameters = list(signature(part).parameters.values())[len(_leading(role, part)) :]
    return [each.name for each in parameters if each.kind in (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)]


def _leading(role: str, part: Any) -> list[str]:
    """What is passed before the options. An operator's class is made from the options alone, and then called."""
    if role == "strategy":
        return ["opening"]
    if isinstance(part, type):
        return []
    return ["children" if role == "mutation" else "parents"]
