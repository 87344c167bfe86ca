"""Learn whether one method really beats another on your images."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evolab.autostudy.command import compare
    from evolab.data.load import load
    from evolab.errors import InputError
    from evolab.lab import run
    from evolab.learners.registry import learner
    from evolab.models.archive import load_model, save_model

__version__ = "0.2.0"
__all__ = ["InputError", "compare", "learner", "load", "load_model", "run", "save_model"]

# Imported on first use, so that `evolab --help` starts at once.
_HOMES = {
    "InputError": "errors",
    "compare": "autostudy.command",
    "learner": "learners.registry",
    "load": "data.load",
    "load_model": "models.archive",
    "run": "lab",
    "save_model": "models.archive",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'evolab' has no attribute {name!r}")
    return getattr(import_module(f"evolab.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
