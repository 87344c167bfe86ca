"""What a learner tells studies, reports and `compare` about itself.

A declaration is plain data, so it can be read without importing the learner, and stored beside its results.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

When = tuple[dict[str, tuple[Any, ...]], ...]
"""Alternatives, of which one must hold. Each lists the values that some parameters may have; None means left out."""
ALWAYS: When = ({},)
NEVER: When = ()


def holds(when: When, parameters: Mapping[str, Any]) -> bool:
    """Whether a learner that is given `parameters` meets the condition `when`."""
    return any(all(parameters.get(name) in values for name, values in case.items()) for case in when)


@dataclass(frozen=True)
class Axis:
    """A column of a table as the axis of a plot. A column whose name ends in "accuracy" is shown in percent.

    Parameters:
        column: The name of the column.
        label: The text beside the axis.
        balanced_label (default ''): The text where the learners aim at balanced accuracy, if it differs.
    """

    column: str
    label: str
    balanced_label: str = ""


@dataclass(frozen=True)
class Plot:
    """How a report draws a table.

    Parameters:
        name: The name of the plot's file, without its suffix.
        caption: The text under the plot. "{metric}" stands for the name of the metric.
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


@dataclass(frozen=True)
class ResultTable:
    """A table that a fit may leave in `tables_`, and how a report shows it.

    Parameters:
        name: Its key in `tables_`.
        caption (default ''): The report prints the table under this caption. Without one, it is not printed.
        plot (default None): The `Plot` that the report draws of it.
        first_split_only (default False): Show the table of the first split instead of the mean over all splits,
            because a row means something else on each.
        lists_candidates (default False): Each row is a setting that the learner tried.
        order (default 100): Tables and plots with lower numbers come first.
    """

    name: str
    caption: str = ""
    plot: Plot | None = None
    first_split_only: bool = False
    lists_candidates: bool = False
    order: int = 100


@dataclass(frozen=True)
class BackboneUse:
    """How a learner reads a pretrained backbone. A study extracts cached features once, before the trials.

    Parameters:
        parameter: The parameter that names the backbone or gives its path. "pixels" and "pooled" name none.
        default (default None): The backbone that is read when that parameter is left out.
        side_parameter (default 'size'): The parameter that gives the side of the backbone's input.
        cached (default ({},)): When the learner reads the cached features instead of running the backbone.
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
        members (default None): For an ensemble, whether its usual members are "replicas" of one learner or "mixed".
        backbone (default None): Its `BackboneUse`.
        path_parameters (default ()): Parameters whose text is a path relative to the study file. The parameter that
            names a backbone is treated so in any case.
        batches_on (default None): The device on which a study runs the searches of several trials together. The
            learner then has the method `batchable_search`, as `es_mlp` does.
        size_parameter (default None): The whole-number parameter that `match` changes to reach a number of
            parameters. The learner then has the method `planned_size`.
        compute_parameter (default None): The same for reaching an amount of training compute, which must grow in
            proportion to it.
        budget_parameter (default None): The parameter that counts passes over the data, which `compare` may lower to
            keep its time budget.
        lineup (default None): Its `LineupPlace`.
        tables (default ()): A `ResultTable` for each table that a report should show.
        tests_mirroring (default ()): When a fit tests the training images to decide whether it may mirror them.
        bootstraps (default False): Its results depend on how bootstrap samples treat groups.
        projected (default False): A report plots the test images on two principal components, by its predictions.
    """

    uses_torch: bool = False
    needs_images: bool = False
    members: Literal["replicas", "mixed"] | None = None
    backbone: BackboneUse | None = None
    path_parameters: tuple[str, ...] = ()
    batches_on: str | None = None
    size_parameter: str | None = None
    compute_parameter: str | None = None
    budget_parameter: str | None = None
    lineup: LineupPlace | None = None
    tables: tuple[ResultTable, ...] = ()
    tests_mirroring: When = NEVER
    bootstraps: bool = False
    projected: bool = False
