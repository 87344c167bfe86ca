"""The libraries whose own objects or layer names a model file holds, and which may not read another version's."""

from importlib import import_module

MODULES = {"scikit-learn": "sklearn", "skops": "skops", "timm": "timm", "xgboost": "xgboost", "torch": "torch"}


def installed_version(library: str) -> str:
    """The version of one of the libraries in `MODULES`."""
    return import_module(MODULES[library]).__version__


def changed_versions(saved: dict[str, str]) -> dict[str, str]:
    """Those of the `saved` versions that are not the installed ones."""
    return {library: version for library, version in saved.items() if version != installed_version(library)}


def version_advice(changed: dict[str, str]) -> str:
    """The end of a message for a model that fails because these libraries had other versions."""
    then = " and ".join(f"{library} {version}" for library, version in changed.items())
    now = " and ".join(f"{library} {installed_version(library)}" for library in changed)
    return f"was saved with {then}, and does not work with {now}. Install {then}, or fit the model again."
