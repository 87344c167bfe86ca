"""Keeping a report that a newer one replaces."""

import shlex
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from evolab.errors import InputError
from evolab.report.checking.edits import edited_rendering
from evolab.report.folder.placement import sibling
from evolab.report.record import README, read_evidence, read_results
from evolab.study.progress import say

REPLACED = ".replaced"


def keep(folder: Path, names: Iterable[str], home: Path | None = None) -> Path:
    """Copy these files of `folder` to the next .replaced/NAME/N beside it, or beside `home`. Hold its lock."""
    home = home or folder
    history = sibling(home, REPLACED) / home.resolve().name
    scratch = history / ".partial"
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True)
    try:
        (history.parent / ".gitignore").write_text("*\n")
        for name in names:
            (scratch / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(folder / name, scratch / name)
        last = max((int(path.name) for path in history.iterdir() if path.name.isdecimal()), default=0)
        return scratch.rename(history / str(last + 1))
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def announce(kept: Path, folder: Path) -> None:
    """Say where a replaced report is kept."""
    command = shlex.join(["evolab", "diff", str(kept), str(folder)])
    say(f"The report that was in {folder} is kept in {kept}. To see what changed: {command}")
    warn_of_edits(kept)


def warn_of_edits(kept: Path) -> None:
    """Say so if the kept report's README had been edited."""
    with suppress(InputError, LookupError, TypeError):
        edits = edited_rendering(kept, read_results(kept), read_evidence(kept))
        if any(edit.startswith(f"{README} was edited") for edit in edits):
            say(f'Your edits are in {kept / README}. Add notes = ["..."] to the study to have them in its report.')
