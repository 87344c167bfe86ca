"""Does a committed report still follow from the code, the study file and the data? Nothing is trained."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from evolab.data.named import NAMED
from evolab.errors import InputError, UnavailableError
from evolab.folders import cache_home, data_folder
from evolab.report.collect import splits_digest
from evolab.report.contents import derive, file_digest
from evolab.report.record import RESULTS, Evidence, read_evidence, read_results
from evolab.study.files import StudyFile, read_study
from evolab.study.inputs import load_dataset
from evolab.study.lineup import resolve_specs
from evolab.study.options import Options, portable
from evolab.study.progress import say
from evolab.study.protocols import make_splits
from evolab.study.sources import code_of, named_files

SHOWN = 5


def check_report(folder: Path, source: str | None = None, options: Options | None = None) -> list[str]:
    """What differs; empty if nothing does. Without `source` or `options`, those in the report are used."""
    if not (folder / RESULTS).is_file():
        raise InputError(f"There is no report in {folder} to check.")
    try:
        results = read_results(folder)
        differences = list(_stored_files(folder, results))
        evidence = read_evidence(folder)
    except InputError as error:
        return [str(error)]
    given = options not in (None, Options())
    beside = folder / Path(evidence.record.source).name  # where `compare` saves its study
    source = source or (str(beside) if beside.is_file() else evidence.record.source)
    file = read_study(source, options if given else evidence.record.options)
    try:
        differences += _derived_files(folder, results, evidence)
    except (InputError, LookupError, TypeError) as error:
        differences.append(f"the parts of the report do not fit together ({error})")
    return differences + list(_inputs(file, evidence))


def changes(old: Any, new: Any, path: str = "") -> Iterator[tuple[str, Any, Any]]:
    """(dotted key, old value, new value) wherever two nested tables differ; None stands for absent."""
    if isinstance(old, list) and isinstance(new, list) and any(isinstance(item, dict) for item in old + new):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from changes(old.get(key), new.get(key), f"{path}.{key}".lstrip("."))
    elif old != new:
        yield path, old, new


def _stored_files(folder: Path, results: dict[str, Any]) -> Iterator[str]:
    for name, stated in results.get("files", {}).items():
        if stated and not ((folder / name).is_file() and file_digest(name, (folder / name).read_bytes()) == stated):
            yield f"{name} is missing, or does not match its digest"


def _derived_files(folder: Path, results: dict[str, Any], evidence: Evidence) -> Iterator[str]:
    derived = derive(evidence)
    stored = {key: value for key, value in results.items() if key != "files"}
    # Another processor's special functions may differ in the last digit kept.
    changed = [
        key
        for key, old, new in changes(stored, derived.results)
        if not (
            key.startswith("protocols.") and {type(old), type(new)} == {float} and math.isclose(old, new, rel_tol=2e-5)
        )
    ]
    if changed:
        yield f"{RESULTS} does not follow from the predictions at {_some(changed)}"
    for name, content in derived.texts.items():
        found = (folder / name).read_bytes().splitlines() if (folder / name).is_file() else []
        expected = content.splitlines()
        if found != expected:
            same = next((i for i, (a, b) in enumerate(zip(found, expected, strict=False)) if a != b), None)
            line = 1 + (min(len(found), len(expected)) if same is None else same)
            yield f"{name} does not follow from the predictions, from line {line} on"


def _inputs(file: StudyFile, evidence: Evidence) -> Iterator[str]:
    record = evidence.record
    if changed := [key for key, _, _ in changes(record.definition, portable(file.table))]:
        yield f"the study has changed at {_some(changed)}"
    specs = resolve_specs(file)
    sources = {name: own.source for facts in record.protocols.values() for name, own in facts.learners.items()}
    if changed := [name for name, source in sources.items() if name in specs and code_of(specs[name]).digest != source]:
        yield f"the source code has changed for {_some(changed)}"
    present = {portable(path): found for spec in specs.values() for path, found in named_files(spec).items()}
    for path, stated in record.inputs.items():
        if path not in present:
            say(f"Not checked: {path} is not on this machine.")
        elif present[path] != stated:
            yield f"{path} has changed"
    for name, splits in make_splits(file.study, evidence.layout, file.options.confirm).items():
        facts = record.protocols.get(name)
        if not facts or (facts.splits, facts.seeds) != (splits_digest(splits), [s.seed for s in splits.splits]):
            yield f"the splits of protocol {name} have changed"
    if record.data.stands_in_for:
        yield f"the report is from the stand-in {record.data.name}, not from {record.data.stands_in_for}"
        return
    name = file.study.data.name
    try:
        if name not in NAMED and not any(path.exists() for path in (Path(file.locate(name)), data_folder() / name)):
            raise UnavailableError(name)
        with _leaving_no_trace():
            if load_dataset(file).fingerprint != record.data.fingerprint:
                yield f"the data {record.data.name} has changed"
    except UnavailableError:
        say(f"Not checked: the data {record.data.name} is not on this machine.")
    except InputError as error:
        yield f"the data cannot be read any more: {error}"


@contextmanager
def _leaving_no_trace() -> Iterator[None]:
    """No downloads, and a scratch cache that borrows whatever is already decoded."""
    with TemporaryDirectory() as scratch:
        Path(scratch, "images").mkdir()
        for entry in cache_home().glob("images/*/"):
            Path(scratch, "images", entry.name).symlink_to(entry)
        before = {name: os.environ.get(name, "") for name in ("EVOLAB_CACHE", "EVOLAB_OFFLINE")}
        os.environ.update(EVOLAB_CACHE=scratch, EVOLAB_OFFLINE="1")
        try:
            yield
        finally:
            os.environ.update(before)


def _some(keys: list[str]) -> str:
    return ", ".join(keys[:SHOWN]) + f" and {len(keys) - SHOWN} more" * (len(keys) > SHOWN)
