"""The `evolab` command: one message and an exit status for whatever stops it."""

import os
import sys

from evolab.errors import DISK_FULL, InputError, for_terminal, is_out_of_memory
from evolab.machine import huge_page_variables, limit_own_threads

INTERRUPTED = 130


def main(only: str | None = None) -> None:
    """Exit status: 0 done; 1 a check found a difference or a learner failed; 2 bad input; 130 interrupted."""
    os.environ.update(huge_page_variables())
    limit_own_threads()
    try:
        from evolab.cli.commands import application

        application(only)()
    except (KeyboardInterrupt, SystemExit) as stop:
        if isinstance(stop, SystemExit) and stop.code != INTERRUPTED:  # typer turns Ctrl-C into this status
            raise
        print("\nInterrupted.", file=sys.stderr)
        sys.exit(INTERRUPTED)
    except Exception as error:
        message = _explanation(error)
        if message is None:
            raise
        print(f"Error: {for_terminal(message)}", file=sys.stderr)
        sys.exit(2)


def _explanation(error: Exception) -> str | None:
    """None for an error that the user cannot act on, whose traceback is wanted."""
    if isinstance(error, InputError) and "memory" in str(error):
        return str(error)  # it gives more exact advice than the line below
    if is_out_of_memory(error):
        return "evolab ran out of memory. Close other programs, or use fewer or smaller images or a smaller batch_size."
    if isinstance(error, OSError) and error.errno in DISK_FULL:
        return "The disk is full. Finished trials and any earlier report are intact: free some space and run again."
    if isinstance(error, OSError) and error.filename and error.errno:
        return f"Cannot use {error.filename}: {os.strerror(error.errno)}."
    return str(error) if isinstance(error, InputError | OSError) else None
