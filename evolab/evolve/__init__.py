"""Evolution strategies for any batched torch objective: `minimize`, or a `Search` that can be saved and resumed."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from evolab.evolve.settings import Settings

if TYPE_CHECKING:
    from evolab.evolve.search import Result, Search, minimize

__all__ = ["Result", "Search", "Settings", "minimize"]


def __getattr__(name: str) -> Any:
    # Checking a study's settings should not wait for torch.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("evolab.evolve.search"), name)
