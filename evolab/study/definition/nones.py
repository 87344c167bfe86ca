"""TOML has no null, so a study file writes "none" for it. A parameter may also take that word itself."""

import pkgutil
import re
from inspect import signature
from typing import Any

from evolab.learners.registry import lookup

WORD = "none"
NULL = "None"  # with the capital it is never the word
NONE_WORDS = (WORD, NULL)


def with_none_words(value: Any) -> Any:
    """Python's values as plain data that TOML can hold."""
    if isinstance(value, dict):
        return {key: with_none_words(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [with_none_words(item) for item in value]
    if hasattr(value, "tolist"):
        return value.tolist()
    return NULL if value is None else value


def with_nones(kind: str, value: Any, name: str = "") -> Any:
    """The settings in `value`, nested ones such as a grid too, as the learner `kind` is to get them."""
    if isinstance(value, dict):
        return {key: with_nones(kind, item, key) for key, item in value.items()}
    if isinstance(value, list):
        return [with_nones(kind, item, name) for item in value]
    if value == NULL or (value == WORD and not _takes_word(kind, name.rpartition("__")[2])):
        return None
    return value


def _takes_word(kind: str, name: str) -> bool:
    """Whether the parameter's default, annotation or scikit-learn constraints say that it is meant as text."""
    try:
        maker = pkgutil.resolve_name(lookup(kind).path)
        parameter = signature(maker).parameters[name]
    except (ImportError, AttributeError, ValueError, SyntaxError, TypeError, KeyError):
        return False  # making the learner will say what is wrong, if anything is
    constraints = getattr(maker, "_parameter_constraints", {}).get(name, ())
    return (
        parameter.annotation in (str, "str")
        or bool(re.search(f"['\"]{WORD}['\"]", f"{parameter.annotation} {parameter.default!r}"))
        or any(WORD in getattr(constraint, "options", ()) for constraint in constraints)
    )
