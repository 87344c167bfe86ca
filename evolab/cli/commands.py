"""The commands by name. Each imports what it needs when it runs, so that help comes at once."""

from collections.abc import Callable

import typer

from evolab.cli import housekeeping, models, reviews, studies

HELP = {"help_option_names": ["-h", "--help"]}
COMMANDS: dict[str, Callable[..., None]] = {
    "compare": studies.compare,
    "study": studies.study,
    "inspect": housekeeping.inspect,
    "fit": models.fit,
    "predict": models.predict,
    "evaluate": models.evaluate,
    "export": models.export,
    "diff": reviews.diff,
    "check": reviews.check,
    "new": studies.new,
    "splits": studies.splits,
    "list": housekeeping.list_all,
    "cache": housekeeping.cache,
}


def application(only: str | None) -> typer.Typer:
    """The command line with all commands, or with the one named `only`."""
    app = typer.Typer(
        help=None if only else "Learn whether one method really beats another on your images.",
        no_args_is_help=True,
        context_settings=HELP,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for name in [only] if only else COMMANDS:
        app.command(name, context_settings=HELP)(COMMANDS[name])
    return app
