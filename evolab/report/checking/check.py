"""Does a committed report still describe the study file, the methods and the data? Nothing is trained."""

from collections.abc import Iterator
from pathlib import Path

from evolab.errors import InputError, UnavailableError
from evolab.report.changes import new_revision, setting_changes, some
from evolab.report.checking.edits import edited_evidence, edited_rendering, outdated_rendering
from evolab.report.checking.local_data import local_dataset
from evolab.report.collect import splits_digest
from evolab.report.data_rules import changed_rules
from evolab.report.folder.placement import study_source
from evolab.report.format1.migration import ran_as_average
from evolab.report.record import RESULTS, Evidence, read_evidence, read_results
from evolab.stats.outcomes import SET_METRICS
from evolab.study.definition.options import Options, portable
from evolab.study.definition.resolving import resolve_specs
from evolab.study.definition.specs import Spec
from evolab.study.definition.study_file import StudyFile, find_study, read_study
from evolab.study.identity.revisions import method_of, revisions_of
from evolab.study.identity.sources import named_files
from evolab.study.progress import say
from evolab.study.protocols.splitting import make_splits


def check_report(
    folder: Path, source: str | None = None, options: Options | None = None, strict: bool = False
) -> list[str]:
    """What differs; empty if nothing does. Without `source` or `options`, those in the report are used.

    An untouched report passes in the wording of whichever version wrote it, unless `strict` asks for today's.
    """
    if not (folder / RESULTS).is_file():
        raise InputError(f"There is no report in {folder} to check.")
    try:
        results, evidence = read_results(folder), read_evidence(folder)
        differences = edited_evidence(folder, results) or edited_rendering(folder, results, evidence)
        if strict and not differences:
            outdated = outdated_rendering(folder, results, evidence)
            differences = [f"{difference}; `evolab check --rewrite` renders it again" for difference in outdated]
    except InputError as error:
        return [str(error)]
    except (LookupError, TypeError, AttributeError) as error:
        return [f"the parts of the report do not fit together ({error})"]
    record = evidence.record
    if options in (None, Options()):
        options = record.options
    source = source or study_source(folder, record)
    try:
        find_study(source)
    except InputError:
        return [*differences, f"there is no study file {source} here; check from the folder where it was run"]
    try:
        file = read_study(source, options)
        return [*differences, *_changed_inputs(file, evidence, strict), *_changed_data(file, evidence)]
    except InputError as error:
        return [*differences, f"the study cannot be read any more: {error}"]


def _changed_inputs(file: StudyFile, evidence: Evidence, strict: bool) -> Iterator[str]:
    record, specs = evidence.record, resolve_specs(file, importing=False)
    found = list(_changed_methods(specs, evidence, strict))
    keys = [key for key, _, _ in setting_changes(record.definition, portable(file.table))]
    misread = [key for key in keys if ran_as_average(record.definition, key)]
    if misread:
        found.insert(0, f'evolab {record.evolab} ran "average" where {some(misread)} says "none", so run it again')
    if edited := [key for key in keys if key not in misread]:
        found.insert(0, f"the study has changed at {some(edited)}")
    yield from found
    stored = [splits[0] for learners in evidence.outcomes.values() for splits in learners.values()]
    asked = [metric for metric in SET_METRICS if any(metric == each.metric for each in file.study.questions)]
    if asked and not all(outcomes.set_losses.size for outcomes in stored):
        yield f"a question needs {some(asked)}, which predictions from before format 4 lack, so run the study again"
    present = {portable(path): own for spec in specs.values() for path, own in named_files(spec).items()}
    for path, stated in record.inputs.items():
        if path not in present:
            say(f"Not checked: {path} is not on this machine.")
        elif present[path] != stated:
            yield f"{path} has changed"
    if found:  # other splits would only follow from that
        return
    for name, splits in make_splits(file.study, evidence.layout, file.options.confirm).items():
        facts = record.protocols.get(name)
        if not facts or (facts.splits, facts.seeds) != (splits_digest(splits), [s.seed for s in splits.splits]):
            yield f"the splits of protocol {name} have changed"


def _changed_methods(specs: dict[str, Spec], evidence: Evidence, strict: bool) -> Iterator[str]:
    record = evidence.record
    reported = dict.fromkeys(name for facts in record.protocols.values() for name in facts.learners)
    methods = {name: method_of(specs[name]) for name in reported if name in specs}
    edited = [name for name, method in methods.items() if record.plugins.get(name, method.source) != method.source]
    if edited:
        yield f"the source code has changed for {some(edited)}"
    if unknown := [name for name, method in methods.items() if method.source and name not in record.plugins]:
        unrecorded = f"the source code of {some(unknown)} is not recorded in this report until its study runs again"
        if strict:
            yield unrecorded
        else:
            say(f"Not checked: {unrecorded}.")
    methods = {name: method for name, method in methods.items() if name not in edited}
    today = revisions_of(evidence.study, methods.values(), record.data.imbalanced, evidence.layout.units)
    for part, revision in today.items():
        if record.revision_of(part) != revision:
            users = [name for name, method in methods.items() if part in method.parts] or list(methods)
            yield f"{new_revision(part, revision, record)}, so the results have changed for {some(users)}"


def _changed_data(file: StudyFile, evidence: Evidence) -> Iterator[str]:
    record = evidence.record
    if record.data.stands_in_for:
        yield f"the report is from the stand-in {record.data.name}, not from {record.data.stands_in_for}"
        return
    try:
        with local_dataset(file) as dataset:
            if dataset.fingerprint != record.data.fingerprint:
                yield f"the data {record.data.name} has changed"
            else:
                yield from changed_rules(evidence, dataset)
    except UnavailableError:
        say(f"Not checked: the data {record.data.name} is not on this machine.")
    except InputError as error:
        yield f"the data cannot be read any more: {error}"
