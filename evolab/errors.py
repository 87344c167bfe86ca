"""Errors that the user can act on. The command line prints them as one message."""

import errno
from collections.abc import Iterable
from difflib import get_close_matches

DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class InputError(ValueError):
    """Bad input; the message names the value and the fix."""


class UnavailableError(InputError):
    """Data or pretrained weights are neither on disk nor downloadable."""


def unknown(what: str, name: object, choices: Iterable[str]) -> InputError:
    """The error for a name outside `choices`, with the near miss where there is one."""
    known = sorted(choices)
    near = get_close_matches(str(name), known, n=1)
    hint = f"Did you mean {near[0]!r}?" if near else f"Choose from: {', '.join(known)}."
    return InputError(f"Unknown {what} {name!r}. {hint}")
