"""Evolution strategies for any objective: `minimize`, or a `Search` that can be asked, told, saved and resumed."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from evolab.evolve.settings import Settings

if TYPE_CHECKING:
    from evolab.evolve.noise import Randomness
    from evolab.evolve.operators import Children, Parents
    from evolab.evolve.search import Result, Search, minimize
    from evolab.evolve.strategy import Opening, Strategy

__all__ = ["Children", "Opening", "Parents", "Randomness", "Result", "Search", "Settings", "Strategy", "minimize"]
_HOMES = {
    "Children": "operators",
    "Parents": "operators",
    "Opening": "strategy",
    "Strategy": "strategy",
    "Randomness": "noise",
}


def __getattr__(name: str) -> Any:
    # Checking a study's settings should not wait for torch.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"evolab.evolve.{_HOMES.get(name, 'search')}"), name)


def __dir__() -> list[str]:
    return __all__
