"""The `evolab` command. Each command imports what it needs when it runs, so that help comes at once."""

import errno
import os
import sys
from collections.abc import Callable

import typer

from evolab.cli import housekeeping, models, reviews, studies
from evolab.errors import InputError

COMMANDS: dict[str, Callable[..., None]] = {
    "compare": studies.compare,
    "study": studies.study,
    "inspect": housekeeping.inspect,
    "fit": models.fit,
    "predict": models.predict,
    "export": models.export,
    "diff": reviews.diff,
    "check": reviews.check,
    "new": studies.new,
    "splits": studies.splits,
    "list": housekeeping.list_all,
    "cache": housekeeping.cache,
}


def main(only: str | None = None) -> None:
    """Exit status: 0 done; 1 a check found a difference or a learner failed; 2 bad input; 130 interrupted."""
    app = typer.Typer(
        help=None if only else "Learn whether one method really beats another on your images.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for name in [only] if only else COMMANDS:
        app.command(name)(COMMANDS[name])
    try:
        app()
    except InputError as error:
        _stop(str(error))
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            _stop("The disk is full. Finished trials and any earlier report are intact: free some space and run again.")
        _stop(
            f"Cannot use {error.filename}: {os.strerror(error.errno)}."
            if error.filename and error.errno
            else str(error)
        )


def _stop(message: str) -> None:
    print(f"Error: {message}", file=sys.stderr)
    sys.exit(2)
