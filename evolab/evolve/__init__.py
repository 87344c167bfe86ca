"""Evolution strategies for any batched torch objective: `minimize`, or a `Search` that can be saved and resumed."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from evolab.evolve.settings import Settings

if TYPE_CHECKING:
    from evolab.evolve.search import Result, Search, minimize
    from evolab.evolve.strategy import Opening, Strategy

__all__ = ["Opening", "Result", "Search", "Settings", "Strategy", "minimize"]


def __getattr__(name: str) -> Any:
    # Checking a study's settings should not wait for torch.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = "strategy" if name in ("Opening", "Strategy") else "search"
    return getattr(import_module(f"evolab.evolve.{home}"), name)


def __dir__() -> list[str]:
    return __all__
