"""Options that several commands share."""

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
Side = Annotated[int | None, Option(metavar="PIXELS", help="Side of the decoded images. [default: theirs, up to 224]")]
PathColumn = Annotated[str | None, Option(metavar="NAME", help="The sheet's column of image paths.")]
LabelColumn = Annotated[str | None, Option(metavar="NAME", help="The sheet's column of labels.")]
SplitColumn = Annotated[str | None, Option(metavar="NAME", help="The sheet's column of train, val and test.")]
GroupColumn = Annotated[str | None, Option(metavar="NAME", help="Rows of one group stay on one side of each split.")]
GroupPattern = Annotated[
    str | None,
    Option(metavar="REGEX", help="Files with the same match in their name or path form one group."),
]
AutoGroup = Annotated[bool, Option(help="Keep related photos on one side of each split.")]
Exclude = Annotated[list[str] | None, Option(metavar="PATTERN", help="Leave out these files, such as '*_mask.png'.")]
READING = ("size", "path_column", "label_column", "split_column", "group_column", "group_pattern", "exclude")


def reading(arguments: dict[str, Any]) -> dict[str, Any]:
    """The keywords of `evolab.load` that a command was given."""
    given = {key: arguments[key] for key in READING if arguments[key] is not None}
    return given if arguments["auto_group"] else given | {"auto_group": False}
