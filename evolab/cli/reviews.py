"""Commands for reviewing reports."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from evolab.errors import InputError

if TYPE_CHECKING:
    from evolab.study.options import Options


def diff(
    old: Annotated[str, Argument(help="A report folder or a git revision.")],
    new: Annotated[str, Argument(help="The same; `.` is the working tree.")],
    study: Annotated[str | None, Option(metavar="NAME", help="One report. [default: all that changed]")] = None,
    fail_on_regression: Annotated[bool, Option("--fail-on-regression", help="Exit 1 on a real loss.")] = False,
) -> None:
    """Say what changed between two reports, and if it is real."""
    from evolab.report.diff import diff_reports
    from evolab.report.revisions import report_pairs

    with TemporaryDirectory() as scratch:
        found = diff_reports(report_pairs(old, new, study, Path(scratch)))
    print(found.markdown, end="")
    raise Exit(fail_on_regression and found.regressed)


def check(
    folders: Annotated[list[Path] | None, Argument(help="Report folders. [default: all under reports/]")] = None,
) -> None:
    """Check reports against the code, study files and data."""
    from evolab.report.folder import REPORTS, index_is_stale, is_stand_in
    from evolab.report.record import RESULTS

    found = folders or [path.parent for path in sorted(REPORTS.glob(f"*/{RESULTS}"))]
    if not found:
        raise InputError(f"There is no report under {REPORTS}/ to check.")
    if not folders:  # a stand-in's report is scratch, and ignored by git
        found = [folder for folder in found if not is_stand_in(folder)]
    statuses = [0, *(print_check(folder) for folder in found)]
    if not folders and index_is_stale(REPORTS):
        print(f"{REPORTS / 'README.md'} is out of date. Running any study writes it again.")
        statuses.append(1)
    raise Exit(max(statuses))


def print_check(folder: Path, source: str | None = None, options: "Options | None" = None) -> int:
    from evolab.report.check import check_report

    differences = check_report(folder, source, options)
    print(f"{folder} is out of date:" if differences else f"{folder} is up to date.", flush=True)
    for difference in differences:
        print(f"- {difference}", flush=True)
    return int(bool(differences))
