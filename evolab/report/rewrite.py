"""Rendering a report again from its own predictions, with no data and no training."""

from pathlib import Path

from evolab.errors import InputError
from evolab.report.contents import is_cost, rendered
from evolab.report.edits import EVIDENCE_FOLDERS, edited_evidence
from evolab.report.folder import write_report
from evolab.report.record import read_evidence, read_results
from evolab.report.replaced import warn_of_edits
from evolab.study.progress import say


def rewrite_report(folder: Path) -> bool:
    """Returns whether anything changed. Edited evidence is left as it is: new digests would hide the edit."""
    try:
        results, evidence = read_results(folder), read_evidence(folder)
        if edited_evidence(folder, results):
            say(f"{folder} is not rendered again, since its predictions or record were edited. Run its study again.")
            return False
    except (InputError, LookupError, TypeError):
        return False  # the check that follows names the damage
    names = [name for name in results["files"] if is_cost(name) or name.startswith(EVIDENCE_FOLDERS)]
    files = rendered(evidence, {name: (folder / name).read_bytes() for name in names if (folder / name).is_file()})
    if all((folder / name).is_file() and (folder / name).read_bytes() == content for name, content in files.items()):
        return False
    if kept := write_report(folder, files, force=False):
        warn_of_edits(kept)
    return True
