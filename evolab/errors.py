"""Errors that the user can act on. The command line prints them as one message."""

import errno
import re
from collections.abc import Iterable
from difflib import get_close_matches

DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")  # noqa: RUF001
# Control characters but the newline, the marks that reorder a line, and a file name's undecodable bytes.
_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# torch's allocators for the CPU and Apple's GPUs, CUDA's libraries, XGBoost and Pillow raise no special type.
_OUT_OF_MEMORY = re.compile(
    r"out of memory|DefaultCPUAllocator: (can't allocate|not enough) memory|_STATUS_ALLOC_FAILED|bad_alloc|"
    r"^Invalid buffer size|^decoder error -9\b",
    re.IGNORECASE,
)


class InputError(ValueError):
    """Bad input; the message names the value and the fix."""


class UnavailableError(InputError):
    """Data or pretrained weights are neither on disk nor downloadable."""


def unknown(what: str, name: object, choices: Iterable[str]) -> InputError:
    """The error for a name outside `choices`, with the near miss where there is one."""
    known = sorted(choices)
    begun = [choice for choice in known if len(str(name)) > 2 and choice.startswith(str(name))]
    near = get_close_matches(str(name), begun, n=1) or get_close_matches(str(name), known, n=1)
    hint = f"Did you mean {near[0]!r}?" if near else f"Choose from: {', '.join(known)}."
    return InputError(f"Unknown {what} {name!r}. {hint}")


def for_terminal(text: str) -> str:
    """`text` with its control characters written as escapes, so that a file's name cannot steer the terminal."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def for_spreadsheet(cell: object) -> object:
    """The cell, behind an apostrophe if a spreadsheet would otherwise run it as a formula."""
    risky = isinstance(cell, str) and (cell.lstrip().startswith(_FORMULA_STARTS) or cell.startswith(("\t", "\r")))
    return f"'{cell}" if risky else cell


def is_out_of_memory(error: BaseException | None) -> bool:
    """Whether `error`, or one that it was raised from, says that the machine's or a GPU's memory ran out."""
    if error is None:
        return False
    if isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno == errno.ENOMEM):
        return True
    if type(error).__name__ == "OutOfMemoryError":  # torch's or Ray's, without importing either
        return True
    names_a_file = isinstance(error, OSError) and error.filename is not None
    if not (isinstance(error, InputError) or names_a_file) and _OUT_OF_MEMORY.search(str(error)):
        return True
    return is_out_of_memory(error.__cause__)


def is_fault_of_machine(error: Exception) -> bool:
    """Whether `error` comes from the machine, and so says nothing about the settings that were being tried."""
    return is_out_of_memory(error) or isinstance(error, UnavailableError | OSError)


def problem_of(error: Exception) -> str:
    """Why a setting loses a search. A fault of the machine is raised again."""
    if is_fault_of_machine(error):
        raise error
    text = str(error).strip().partition("\n")[0]
    return text if isinstance(error, InputError) else f"{type(error).__name__}: {text}"
