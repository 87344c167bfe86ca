"""The `evolab` command: one message and an exit status for whatever stops it."""

import os
import sys

from evolab.errors import DISK_FULL, InputError
from evolab.memory import huge_page_variables

INTERRUPTED = 130


def main(only: str | None = None) -> None:
    """Exit status: 0 done; 1 a check found a difference or a learner failed; 2 bad input; 130 interrupted."""
    os.environ.update(huge_page_variables())
    try:
        from evolab.cli.commands import application

        application(only)()
    except (KeyboardInterrupt, SystemExit) as stop:
        if isinstance(stop, SystemExit) and stop.code != INTERRUPTED:  # typer turns Ctrl-C into this status
            raise
        print("\nInterrupted.", file=sys.stderr)
        sys.exit(INTERRUPTED)
    except InputError as error:
        _stop(str(error))
    except OSError as error:
        if error.errno in DISK_FULL:
            _stop("The disk is full. Finished trials and any earlier report are intact: free some space and run again.")
        _stop(
            f"Cannot use {error.filename}: {os.strerror(error.errno)}."
            if error.filename and error.errno
            else str(error)
        )


def _stop(message: str) -> None:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(2)
