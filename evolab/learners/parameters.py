"""Checks of a learner's parameters, with messages that name the value and the fix."""

import math
from collections.abc import Iterable
from numbers import Integral, Real

from evolab.errors import InputError, unknown


def check_choice(name: str, value: object, choices: Iterable[str]) -> None:
    if value not in list(choices):
        raise unknown(name, value, choices)


def check_count(name: str, value: object, least: int = 1, optional: bool = False) -> None:
    if value is None and optional:
        return
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def check_number(name: str, value: object, low: float = 0, high: float = math.inf, optional: bool = False) -> None:
    if value is None and optional:
        return
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) <= high:
        limits = f"of at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
        raise InputError(f"{name} must be a number {limits}, not {value!r}.")


def check_text(name: str, value: object) -> None:
    if not isinstance(value, str) or not value:
        raise InputError(f"{name} must be a name in quotes, not {value!r}.")


def check_flag(name: str, value: object, optional: bool = False) -> None:
    if value not in (True, False) and not (value is None and optional):
        raise InputError(f"{name} must be true or false, not {value!r}.")


def check_jobs(value: object) -> None:
    if value is not None and (isinstance(value, bool) or not isinstance(value, Integral) or not value):
        raise InputError(f"n_jobs must be a number of threads, or -1 for all cores, not {value!r}.")
