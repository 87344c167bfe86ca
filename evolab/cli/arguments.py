"""Options that several commands share."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

DataPath = Annotated[
    str, Argument(metavar="PATH", help="Class folders, a zip, a sheet, Parquet, .npz or a dataset name.")
]
StudyName = Annotated[str, Argument(metavar="STUDY", help="A study's name (see `evolab list`) or a TOML file.")]
OtherData = Annotated[str | None, Option(metavar="NAME|PATH", help="Run on this data instead.")]
Out = Annotated[Path | None, Option(metavar="DIR", help="The report's folder. [default: under reports/]")]
Set = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting, such as learners.mlp.steps=500.")
]
Seed = Annotated[int | None, Option(metavar="N", help="The seed of all splits and fits.")]
Quick = Annotated[bool, Option("--quick", help="Run the study's reduced size.")]
Confirm = Annotated[bool, Option("--confirm", help="Answer the primary question on the sealed hold-out.")]
Device = Annotated[str, Option(metavar="auto|cpu|cuda|mps", help="Where networks and searches run.")]
Jobs = Annotated[
    int | None, Option(metavar="N", help="Trials at once. [default: as many as the cores and memory allow]")
]
Force = Annotated[bool, Option("--force", help="Replace what is in the way.")]
Trust = Annotated[list[str] | None, Option(metavar="NAME", help="A plug-in class that the model may import.")]
Exclude = Annotated[list[str] | None, Option(metavar="PATTERN", help="Leave out these files, such as '*_mask.png'.")]


def _text(metavar: str, help: str) -> Any:
    return Annotated[str | None, Option(metavar=metavar, help=help)]


READING = {
    "size": Annotated[
        int | None, Option(metavar="PIXELS", help="Side of the decoded images. [default: theirs, up to 224]")
    ],
    "path_column": _text("NAME", "The sheet's column of image paths."),
    "label_column": _text("NAME", "The sheet's column of labels."),
    "split_column": _text("NAME", "The sheet's column of train, val and test."),
    "group_column": _text("NAME", "Rows of one group stay on one side of each split."),
    "group_pattern": _text("REGEX", "Files with the same match in their name or path form one group."),
    "auto_group": Annotated[bool, Option(help="Keep related photos on one side of each split.")],
    "exclude": Exclude,
}


def reads_data(command: Callable[..., None], without: str = "") -> Callable[..., None]:
    """Give a command the options of `evolab.load`. Its `**reading` receives those that differ from their defaults."""
    defaults = dict.fromkeys(READING) | {"auto_group": True}
    keys = [key for key in READING if key != without]
    added = [Parameter(key, Parameter.KEYWORD_ONLY, default=defaults[key], annotation=READING[key]) for key in keys]
    *own, _ = signature(command).parameters.values()

    @wraps(command)
    def call(**given: Any) -> None:
        command(**{key: value for key, value in given.items() if key not in defaults or value is not defaults[key]})

    call.__signature__ = Signature([*own, *added])  # type: ignore[attr-defined]
    return call
