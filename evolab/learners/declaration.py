"""What a learner tells studies, reports and `compare` about itself.

A declaration is plain data, so it can be read without importing the learner, and stored beside its results.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec

from evolab.errors import InputError

Table = dict[str, list[Any]]
"""Named columns of equal length, holding plain numbers or text."""
When = tuple[dict[str, tuple[Any, ...]], ...]
"""Alternatives, of which one must hold. Each lists the values that some parameters may have; None means left out."""
ALWAYS: When = ({},)
NEVER: When = ()


def holds(when: When, parameters: Mapping[str, Any]) -> bool:
    """Whether a learner that is given `parameters` meets the condition `when`."""
    return any(all(parameters.get(name) in values for name, values in case.items()) for case in when)


@dataclass(frozen=True)
class Axis:
    """A column of a table with its label. A column whose name ends in "accuracy" is shown in percent.

    Parameters:
        column: The name of the column.
        label: The text beside the axis of a plot, or above the column of a printed table.
        balanced_label (default ''): The text where the learners aim at balanced accuracy, if it differs.
    """

    column: str
    label: str
    balanced_label: str = ""

    def label_for(self, aim: str) -> str:
        """The label where the learners aim at the metric `aim`."""
        return self.balanced_label if self.balanced_label and aim == "balanced_accuracy" else self.label


@dataclass(frozen=True)
class Plot:
    """How a report draws a table.

    Parameters:
        name: The name of the plot's file, without its suffix.
        caption: The text above the plot. "{metric}" stands for the name of the metric.
        x (default None): The horizontal axis of a plot of lines.
        panels (default ()): The vertical axis of each panel of a plot of lines.
        kind (default 'lines'): "lines" draws one line for each learner that declares this plot. "grid" draws the
            column "inner_accuracy" over the other columns, and "pixels" draws the column "pixels" as an image.
    """

    name: str
    caption: str
    x: Axis | None = None
    panels: tuple[Axis, ...] = ()
    kind: Literal["lines", "grid", "pixels"] = "lines"

    def __post_init__(self) -> None:
        _check_name(self.name)
        if self.kind == "lines" and not (self.x and self.panels):
            raise InputError(f"The plot {self.name!r} needs an Axis as x, and at least one in panels.")

    @property
    def columns(self) -> list[str]:
        """The columns whose numbers it draws."""
        if self.kind == "lines":
            return [axis.column for axis in (self.x, *self.panels) if axis]
        return ["inner_accuracy" if self.kind == "grid" else "pixels"]


@dataclass(frozen=True)
class ResultTable:
    """A table that a fit may leave in `tables_`, and how a report shows it.

    A report keeps each cell's mean over the splits, and draws a band of one standard deviation around each line. It
    leaves out a column named "seconds", since times vary between runs.

    Parameters:
        name: Its key in `tables_`.
        caption (default ''): The report prints the table under this caption. Without one, it is not printed.
        plot (default None): The `Plot` that the report draws of it.
        first_split_only (default False): Show the table of the first split instead of the mean over all splits,
            because a row means something else on each.
        lists_candidates (default False): Each row is a setting that the learner tried.
        order (default 100): Tables and plots with lower numbers come first.
        headings (default ()): An `Axis` for each printed column that should not be headed by its own name.
    """

    name: str
    caption: str = ""
    plot: Plot | None = None
    first_split_only: bool = False
    lists_candidates: bool = False
    order: int = 100
    headings: tuple[Axis, ...] = ()

    def __post_init__(self) -> None:
        _check_name(self.name)


@dataclass(frozen=True)
class BackboneUse:
    """How a learner reads a pretrained backbone. A study extracts cached features once, before the trials.

    Parameters:
        parameter: The parameter that names the backbone or gives its path. "pixels" and "pooled" name none.
        default (default None): The backbone that is read when that parameter is left out.
        side_parameter (default 'size'): The parameter that gives the side of the backbone's input.
        cached (default ({},)): When the learner reads the cached features instead of running the backbone. It is
            `ALWAYS`, `NEVER`, or alternatives such as `({"mode": (None, "frozen")},)`, where None means left out.
    """

    parameter: str
    default: str | None = None
    side_parameter: str = "size"
    cached: When = ALWAYS


@dataclass(frozen=True)
class LineupPlace:
    """A learner's place among those that `compare` runs when it is not told which.

    Parameters:
        order: Lower numbers run first. An ensemble gets all learners before it as members.
        name (default ''): Its id in the study, if that differs from its registered name.
        parameters (default {}): The parameters that it gets.
        image_parameters (default {}): Further parameters that it gets when the data are images.
    """

    order: int
    name: str = ""
    parameters: dict[str, Any] = field(default_factory=dict)
    image_parameters: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Declaration:
    """What the layers above a learner need to know of it. A plug-in sets it as the class attribute `declaration`.

    Parameters:
        uses_torch (default False): It trains with torch even without a backbone, so the device affects its results.
        needs_images (default False): It cannot take a feature table.
        members (default None): For an ensemble, whether its usual members are "replicas" of one learner, "mixed", or
            "taught": replicas, and one more as their student.
        backbone (default None): Its `BackboneUse`.
        path_parameters (default ()): Parameters whose text is a path relative to the study file. The parameter that
            names a backbone is treated so in any case.
        batches_on (default None): The device on which a study runs the searches of several trials together. The
            learner then has the method `batchable_search`, as `es_mlp` does.
        size_parameter (default None): The whole-number parameter that `match` changes to reach a number of
            parameters. The learner then has the method `planned_size`.
        compute_parameter (default None): The same for reaching an amount of training compute, which must grow
            linearly with it.
        budget_parameter (default None): The parameter that counts passes over the data, which `compare` sets to 60, or
            to fewer to keep its time budget, unless the user sets it. A search lowers it to stop poor settings early.
        space (default None): The space that `tune` searches if it is given none.
        space_suits (default ({},)): When that space suits the learner: `ALWAYS`, or alternatives as for
            `BackboneUse.cached`.
        lineup (default None): Its `LineupPlace`.
        tables (default ()): A `ResultTable` for each table that a report should show.
        tests_mirroring (default ()): When a fit tests the training images to decide whether it may mirror them:
            `NEVER`, `ALWAYS`, or alternatives as for `BackboneUse.cached`.
        bootstraps (default False): True if it draws bootstrap samples as evolab does, in whole groups.
        soft_vote (default ()): When its probabilities are a mean of its members' as they would be fitted alone:
            `NEVER`, `ALWAYS`, or alternatives as for `BackboneUse.cached`.
    """

    uses_torch: bool = False
    needs_images: bool = False
    members: Literal["replicas", "mixed", "taught"] | None = None
    backbone: BackboneUse | None = None
    path_parameters: tuple[str, ...] = ()
    batches_on: str | None = None
    size_parameter: str | None = None
    compute_parameter: str | None = None
    budget_parameter: str | None = None
    space: dict[str, Any] | None = None
    space_suits: When = ALWAYS
    lineup: LineupPlace | None = None
    tables: tuple[ResultTable, ...] = ()
    tests_mirroring: When = NEVER
    bootstraps: bool = False
    soft_vote: When = NEVER

    def __post_init__(self) -> None:
        for name, kind in (("lineup", LineupPlace), ("backbone", BackboneUse)):
            if not isinstance(getattr(self, name), kind | None):
                raise InputError(f"The {name} of a Declaration must be a {kind.__name__}, not {getattr(self, name)!r}.")
        try:  # as a report will read them back, so that a mistake shows before any training
            tables = msgspec.convert(msgspec.to_builtins(self.tables), tuple[ResultTable, ...])
        except (TypeError, msgspec.ValidationError) as error:
            raise InputError(f"The tables of a Declaration must be a tuple of ResultTable: {error}") from error
        object.__setattr__(self, "tables", tables)
        plots = [table.plot.name for table in tables if table.plot]
        if len(set(plots)) < len(plots):
            raise InputError(f"Each plot of a Declaration needs a name of its own, but they are named {plots}.")


def _check_name(name: str) -> None:
    if not re.fullmatch(r"[\w-]+", name):
        raise InputError(f"{name!r} becomes part of a file's name, so it may hold only letters, digits, _ and -.")
