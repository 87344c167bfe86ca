"""Putting a report into its folder without harm to anything else."""

import shutil
from contextlib import suppress
from pathlib import Path

from evolab.errors import InputError
from evolab.fingerprints import digest
from evolab.folders import lock_for
from evolab.report.folder.contents import is_cost
from evolab.report.folder.index import STAGING, keep_edited_index, stored_results, write_index
from evolab.report.folder.placement import REPORTS, incomplete_folder
from evolab.report.folder.replaced import keep
from evolab.report.record import README, RESULTS


def write_report(folder: Path, files: dict[str, bytes], force: bool) -> Path | None:
    """Returns where the report that was there is kept, if it differed.

    All files are staged before any is moved into place, so a full disk leaves the old report whole.
    """
    if folder.parent.name == REPORTS.name:
        keep_edited_index(folder.parent)
    with lock_for(folder):
        owned = _owned(folder)
        for name in sorted(files.keys() - owned):
            if (folder / name).exists() and not force:
                raise InputError(f"{folder / name} was not written by evolab. Move it, or add --force to replace it.")
        present = [name for name in sorted(owned | files.keys()) if (folder / name).is_file()]
        kept = None
        if any(not is_cost(name) and (folder / name).read_bytes() != files.get(name) for name in present):
            kept = keep(folder, [*present, *_saved_study(folder)])
        staging = folder / STAGING
        try:
            staging.mkdir(parents=True, exist_ok=True)
            for name, content in files.items():
                (staging / digest(name)).write_bytes(content)
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
            try:
                _move_in(folder, list(files), owned)
            except KeyboardInterrupt:
                _move_in(folder, list(files), owned)
                raise
        finally:
            shutil.rmtree(staging, ignore_errors=True)
    if folder.parent.name == REPORTS.name:
        write_index(folder.parent)
    return kept


def retire_incomplete(folder: Path) -> None:
    """An incomplete run has nothing more to say once a later one has taken `folder`."""
    beside = incomplete_folder(folder)
    if stored_results(beside) is None:
        return
    with lock_for(beside):
        names = [*(name for name in _owned(beside) if (beside / name).is_file()), *_saved_study(beside)]
        keep(beside, names)
        for name in names:
            (beside / name).unlink()
        for path in [*sorted(beside.rglob("*/"), reverse=True), beside]:
            with suppress(OSError):  # it holds a file of the user's
                path.rmdir()


def _owned(folder: Path) -> set[str]:
    listed = {RESULTS, *(stored_results(folder) or {}).get("files", ())}
    return {name for name in listed if (folder / name).resolve().is_relative_to(folder.resolve())}


def _saved_study(folder: Path) -> list[str]:
    name = f"{(stored_results(folder) or {}).get('study')}.toml"
    return [path.name for path in folder.glob("*.toml") if path.name == name]


def _move_in(folder: Path, names: list[str], owned: set[str]) -> None:
    """Wherever this stops, results.json lists all of evolab's files, and only a whole report has a README."""
    staged = {name: path for name in names if (path := folder / STAGING / digest(name)).exists()}
    gone = [folder / name for name in owned - {*names}]
    for path in [folder / README, *gone] if README in staged else gone:
        path.unlink(missing_ok=True)
    for name in sorted(staged, key=lambda name: (name != RESULTS, name == README)):
        staged[name].replace(folder / name)
    for path in gone:
        with suppress(OSError):
            path.parent.rmdir()
