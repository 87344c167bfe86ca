"""Checks of the parameters of a learner or a search, with messages that name the value and the fix."""

import math
from collections.abc import Iterable
from numbers import Integral, Real

from evolab.errors import InputError, unknown


def check_choice(name: str, value: object, choices: Iterable[str]) -> None:
    """Raise `InputError`, with the near miss, unless `value` is one of `choices`."""
    if value not in list(choices):
        raise unknown(name, value, choices)


def check_count(name: str, value: object, least: int = 1, optional: bool = False) -> None:
    """Raise `InputError` unless `value` is a whole number of at least `least`, or is None and `optional`."""
    if value is None and optional:
        return
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def check_number(name: str, value: object, low: float = 0, high: float = math.inf, optional: bool = False) -> None:
    """Raise `InputError` unless `value` is a number from `low` to `high`, or is None and `optional`."""
    if value is None and optional:
        return
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) <= high:
        limits = f"of at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
        raise InputError(f"{name} must be a number {limits}, not {value!r}.")


def check_text(name: str, value: object) -> None:
    """Raise `InputError` unless `value` is text that is not empty."""
    if not isinstance(value, str) or not value:
        raise InputError(f"{name} must be a name in quotes, not {value!r}.")


def check_flag(name: str, value: object, optional: bool = False) -> None:
    """Raise `InputError` unless `value` is true or false, or is None and `optional`."""
    if value not in (True, False) and not (value is None and optional):
        raise InputError(f"{name} must be true or false, not {value!r}.")


def check_jobs(value: object) -> None:
    """Raise `InputError` unless `value` is a number of threads as joblib takes it."""
    if value is not None and (isinstance(value, bool) or not isinstance(value, Integral) or not value):
        raise InputError(f"n_jobs must be a number of threads, or -1 for all cores, not {value!r}.")
