"""Commands for reviewing reports."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from evolab.cli.output import show
from evolab.errors import InputError

if TYPE_CHECKING:
    from evolab.study.definition.options import Options


def diff(
    old: Annotated[str, Argument(help="A report folder or a git revision.")],
    new: Annotated[str, Argument(help="The same; `.` is the working tree.")],
    study: Annotated[str | None, Option(metavar="NAME", help="One report. [default: all that changed]")] = None,
    fail_on_regression: Annotated[
        bool, Option("--fail-on-regression", help="Exit 1 on a real loss, a drop beyond the limit, or no comparison.")
    ] = False,
    max_drop: Annotated[
        float | None,
        Option(metavar="SHARE", help="The limit, such as 0.05 for five points. [default: what luck explains]"),
    ] = None,
) -> None:
    """Say what changed between two reports, and if it is real."""
    from evolab.report.diff.review import diff_reports
    from evolab.report.diff.sides import report_folders
    from evolab.report.diff.text import markdown

    if max_drop is not None and not 0 <= max_drop < 1:
        raise InputError(f"--max-drop must be at least 0 and below 1, such as 0.05 for five points, not {max_drop:g}.")
    with TemporaryDirectory() as scratch:
        found = diff_reports(report_folders(old, new, study, Path(scratch)), max_drop)
    show(markdown(found, gate=fail_on_regression))
    raise Exit(fail_on_regression and found.fails)


def check(
    folders: Annotated[list[Path] | None, Argument(help="Report folders. [default: all under reports/]")] = None,
    rewrite: Annotated[bool, Option("--rewrite", help="First render them again from their own predictions.")] = False,
    strict: Annotated[bool, Option("--strict", help="Also fail a report that has an earlier rendering.")] = False,
) -> None:
    """Check reports against the study files, learners and data."""
    from evolab.report.checking.rewrite import rewrite_report
    from evolab.report.folder.index import index_is_stale, keep_edited_index, write_index
    from evolab.report.folder.placement import REPORTS, is_scratch
    from evolab.report.record import RESULTS

    found = folders or [path.parent for path in sorted(REPORTS.glob(f"*/{RESULTS}"))]
    if not found:
        raise InputError(f"There is no report under {REPORTS}/ to check.")
    statuses = [0]
    for folder in found:
        if folders or not is_scratch(folder):
            if rewrite and rewrite_report(folder):
                show(f"Rendered {folder} again.")
            statuses.append(print_check(folder, strict=strict))
    if not folders and rewrite:
        keep_edited_index(REPORTS)
        write_index(REPORTS)
    if not folders and index_is_stale(REPORTS, strict):
        show(f"{REPORTS / 'README.md'} is out of date. `evolab check --rewrite` writes it again.")
        statuses.append(1)
    raise Exit(max(statuses))


def print_check(folder: Path, source: str | None = None, options: "Options | None" = None, strict: bool = False) -> int:
    """Check one report and print what differs. Returns the exit status."""
    from evolab.report.checking.check import check_report

    differences = check_report(folder, source, options, strict)
    show(f"{folder} is out of date:" if differences else f"{folder} is up to date.")
    for difference in differences:
        show(f"- {difference}")
    return int(bool(differences))
