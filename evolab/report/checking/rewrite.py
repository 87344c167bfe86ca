"""Rendering a report again from its own predictions, with no training."""

from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from evolab.data.audit.findings import audit
from evolab.errors import InputError
from evolab.report.checking.edits import EVIDENCE_FOLDERS, edited_evidence
from evolab.report.checking.local_data import local_dataset
from evolab.report.collect import data_facts, with_names
from evolab.report.data_rules import GROUPING, REVISIONS, can_be_rescored
from evolab.report.folder.contents import is_cost, rendered
from evolab.report.folder.placement import study_source
from evolab.report.folder.replaced import warn_of_edits
from evolab.report.folder.writing import write_report
from evolab.report.record import ROWS, Evidence, read_evidence, read_results
from evolab.study.definition.study_file import read_study
from evolab.study.inputs import Inputs
from evolab.study.progress import say
from evolab.study.protocols.layout import leaked
from evolab.study.protocols.splitting import make_splits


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
    given = {name: (folder / name).read_bytes() for name in names if (folder / name).is_file()}
    if rescored := _rescored(folder, evidence):
        evidence, given[ROWS] = rescored, rescored.prediction_files()[ROWS]
    files = rendered(evidence, given)
    if all((folder / name).is_file() and (folder / name).read_bytes() == content for name, content in files.items()):
        return False
    if kept := write_report(folder, files, force=False):
        warn_of_edits(kept)
    return True


def _rescored(folder: Path, evidence: Evidence) -> Evidence | None:
    """The same predictions under today's groups, if an earlier rule made them and the data is here."""
    record = evidence.record
    if record.revision_of(GROUPING) == REVISIONS[GROUPING] or not can_be_rescored(evidence):
        return None
    with suppress(InputError), local_dataset(read_study(study_source(folder, record), record.options)) as dataset:
        if dataset.fingerprint != record.data.fingerprint:
            return None
        inputs = Inputs(dataset, audit(dataset))
        layout, revisions = inputs.layout, record.revisions | {GROUPING: REVISIONS[GROUPING]}
        made = make_splits(evidence.study, layout)
        leaks = {name: [leaked(split, layout) for split in made[name].splits] for name in record.protocols}
        record = replace(record, data=data_facts(inputs), revisions=revisions)
        return with_names(Evidence(record, layout, evidence.tests, leaks, evidence.outcomes), dataset)
    return None
