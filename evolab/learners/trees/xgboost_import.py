"""Importing XGBoost, whose macOS build needs an OpenMP library that pip does not install."""

from types import ModuleType

from evolab.errors import UnavailableError


def import_xgboost() -> ModuleType:
    """The module `xgboost`. Raises `UnavailableError`, with the remedy, if its library cannot be loaded."""
    try:
        import xgboost
    except ValueError as error:  # XGBoostError is one, and cannot be named while the import fails
        raise UnavailableError(
            "XGBoost cannot load its library, which needs OpenMP. On macOS, run `brew install libomp`."
        ) from error
    return xgboost
