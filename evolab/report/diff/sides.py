"""Report folders as they are in git revisions."""

import io
import subprocess
import zipfile
from dataclasses import dataclass
from pathlib import Path

from evolab.errors import InputError, unknown
from evolab.report.folder.placement import INCOMPLETE, REPORTS, is_scratch
from evolab.report.record import RESULTS


@dataclass(frozen=True)
class Folders:
    """Each study's old and new report folder; None where it has no report on that side."""

    pairs: dict[str, tuple[Path | None, Path | None]]
    named: bool  # whether one report was asked for, and not all that changed


def report_folders(old: str, new: str, study: str | None, scratch: Path) -> Folders:
    """Each side is a report folder, a folder of reports, or a revision, whose reports are unpacked in `scratch`."""
    if _is_report(new):
        name = Path(new).absolute().name
        if _is_report(old):
            return Folders({name: (Path(old), Path(new))}, named=True)
        absent = not Path(old).exists() and not _is_revision(old) and "/" in old
        baseline = None if absent else _reports(old, scratch / "old").get(study or name.removesuffix(INCOMPLETE))
        return Folders({name: (baseline, Path(new))}, named=True)
    if _is_report(old):
        study = study or Path(old).absolute().name
        before = {study: Path(old)}
    else:
        before = _reports(old, scratch / "old")
    after = _reports(new, scratch / "new")
    names = sorted({name for name, path in [*before.items(), *after.items()] if name == study or not is_scratch(path)})
    if study and study not in names:
        raise unknown("report", study, names) if names else InputError(f"Neither {old} nor {new} has a report.")
    pairs = {}
    for name in [study] if study else names:
        pairs[name] = before.get(name), after.get(name)
        # A run in which a learner newly failed lies beside the report that it did not replace.
        latest = name + INCOMPLETE
        if name in before and latest in after and latest not in before:
            pairs[latest] = before[name], after[latest]
    return Folders(pairs, named=bool(study))


def _is_report(side: str) -> bool:
    return (Path(side) / RESULTS).is_file()


def _reports(side: str, scratch: Path) -> dict[str, Path]:
    if _is_revision(side):
        if _git("ls-tree", side, "--", REPORTS.name).stdout:
            archive = _git("archive", "--format=zip", "-0", side, "--", REPORTS.name).stdout
            zipfile.ZipFile(io.BytesIO(archive)).extractall(scratch)
        folder = scratch / REPORTS
    elif Path(side).is_dir():
        folder = Path(side) / REPORTS if (Path(side) / REPORTS).is_dir() else Path(side)
    else:
        raise InputError(f"{side} is neither a report folder nor a git revision.")
    return {path.parent.name: path.parent for path in folder.glob(f"*/{RESULTS}")}


def _is_revision(name: str) -> bool:
    return _git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}").returncode == 0


def _git(*arguments: str) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(["git", *arguments], capture_output=True, check=False)
