"""Report folders as they are in git revisions."""

import io
import subprocess
import zipfile
from pathlib import Path

from evolab.errors import InputError, unknown
from evolab.report.folder.placement import REPORTS, is_scratch
from evolab.report.record import RESULTS, read_results


def report_pairs(old: str, new: str, study: str | None, scratch: Path) -> dict[str, tuple[Path | None, Path | None]]:
    """Each side is a report folder, a folder of reports, or a revision, whose reports are unpacked in `scratch`."""
    if (Path(new) / RESULTS).is_file():
        name = Path(new).absolute().name
        if (Path(old) / RESULTS).is_file():
            return {name: (Path(old), Path(new))}
        absent = not Path(old).exists() and not _is_revision(old) and "/" in old
        return {name: (None if absent else _reports(old, scratch / "old").get(study or name), Path(new))}
    before, after = _reports(old, scratch / "old"), _reports(new, scratch / "new")
    names = sorted(before | after)
    if study and study not in names:
        raise unknown("report", study, names) if names else InputError(f"Neither {old} nor {new} has a report.")
    pairs = {name: (before.get(name), after.get(name)) for name in ([study] if study else names)}
    return {
        name: (a, b) for name, (a, b) in pairs.items() if study or not (a and b) or read_results(a) != read_results(b)
    }


def _reports(side: str, scratch: Path) -> dict[str, Path]:
    if (Path(side) / RESULTS).is_file():
        return {Path(side).absolute().name: Path(side)}
    if _is_revision(side):
        if _git("ls-tree", side, "--", REPORTS.name).stdout:
            archive = _git("archive", "--format=zip", "-0", side, "--", REPORTS.name).stdout
            zipfile.ZipFile(io.BytesIO(archive)).extractall(scratch)
        folder = scratch / REPORTS
    elif Path(side).is_dir():
        folder = Path(side) / REPORTS if (Path(side) / REPORTS).is_dir() else Path(side)
    else:
        raise InputError(f"{side} is neither a report folder nor a git revision.")
    found = {path.parent.name: path.parent for path in folder.glob(f"*/{RESULTS}")}
    return {name: path for name, path in found.items() if not is_scratch(path)}


def _is_revision(name: str) -> bool:
    return _git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}").returncode == 0


def _git(*arguments: str) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(["git", *arguments], capture_output=True, check=False)
