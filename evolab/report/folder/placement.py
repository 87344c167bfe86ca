"""Which folder a report goes to. A run replaces only a report of the same study file with the same options."""

import os
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import msgspec

from evolab.errors import InputError
from evolab.folders import numbered
from evolab.report.markup import listing
from evolab.report.record import README, RESULTS, Record, read_results, record_of
from evolab.study.definition.options import Options
from evolab.study.definition.study_file import StudyFile, find_study
from evolab.study.identity.revisions import PARTS, SEAL
from evolab.study.progress import say

REPORTS = Path("reports")
INCOMPLETE = ".incomplete"
NAME_BYTES = 200  # file systems allow 255, and suffixes may follow
ADVICE = "Choose another --out, or add --force to replace it."


def destination(file: StudyFile, stand_in: str | None, out: Path | None, force: bool) -> Path:
    """`out`, or else the run's own folder under reports/. Called before any training, so a refusal costs nothing."""
    if out and not force and (why := _mismatch(out, file, stand_in)):
        raise InputError(f"{out} holds a report {why}. {ADVICE}")
    if file.options.confirm and not force:
        _check_seal(own_folder(replace(file, options=msgspec.structs.replace(file.options, confirm=False)), stand_in))
    folder = out or own_folder(file, stand_in, force)
    check_usable(folder, force)
    return folder


def own_folder(file: StudyFile, stand_in: str | None = None, force: bool = False) -> Path:
    """The folder that holds this run's report, or else a free one that is named after the study and its options."""
    beside, plain = held_record(file.folder), REPORTS / file.name
    if beside and _same_file(file.folder, beside, file):  # where `compare` saves its study
        plain = Path(os.path.relpath(file.folder))
    folder = variant(plain, file.options, stand_in)
    if force:
        return folder
    if folder != plain and not folder.exists():  # its report may have been given a shorter name
        for other in sorted(plain.parent.glob("*/")):
            old = held_record(other) if folder.name.startswith(f"{other.name}.") else None
            if old and not _mismatch(other, file, stand_in):
                return other
    return next(each for each in numbered(folder) if not _is_anothers(each, plain, file, stand_in))


def variant(folder: Path, options: Options, stand_in: str | None = None) -> Path:
    """`folder`, with a suffix for each option."""
    marks = [Path(options.data).absolute().stem] if options.data else []
    if options.quick:
        marks.append("quick")
    marks += [re.sub(r"^\s*(data|learners|protocols\.[\w-]+)\.", "", change) for change in options.unextended().set]
    if options.seed is not None:
        marks.append(f"seed-{options.seed}")
    marks += [mark for mark, given in (("partial", options.only), ("confirm", options.confirm)) if given]
    if stand_in:
        marks.append(stand_in)
    name = ".".join([folder.name, *(re.sub(r"[^\w-]+", "-", mark).strip("-")[-60:] for mark in marks)])
    return folder.parent / name.encode()[:NAME_BYTES].decode(errors="ignore")


def check_usable(folder: Path, force: bool) -> None:
    """Raise `InputError` if a report cannot be written to `folder` without harm to another file."""
    if any(path.is_file() for path in (folder, *folder.parents)):
        raise InputError(f"{folder} cannot be a report folder: a file is in its way.")
    for name in (RESULTS, README):
        if not force and (folder / name).exists() and held_record(folder) is None:
            raise InputError(f"{folder / name} is damaged, as by a merge conflict, or is not evolab's. {ADVICE}")


def sparing(folder: Path, failed: Collection[str], left_out: Collection[str] = ()) -> Path:
    """`folder`, unless its report is more complete than a run without these learners: then a folder beside it."""
    old = held_record(folder)
    if old is None:
        return folder
    had = {name for facts in old.protocols.values() for name in facts.learners}
    lacked = {name for facts in old.protocols.values() for name in facts.failures} - had
    lost = [*(name for name in failed if name not in lacked), *(name for name in left_out if name in had)]
    if not lost:
        return folder
    beside = incomplete_folder(folder)
    say(f"This run has no result for {listing(lost)}, so it goes to {beside}, and {folder} stays as it was.")
    return beside


def incomplete_folder(folder: Path) -> Path:
    """Where a run goes that has fewer results than the report in `folder`."""
    return sibling(folder, folder.resolve().name + INCOMPLETE)


def sibling(folder: Path, name: str) -> Path:
    """The path `name` beside `folder`, which may also be "." or end in ".."."""
    return Path(os.path.normpath(folder / ".." / name))


def study_source(folder: Path, record: Record) -> str:
    """The report's study file: the one that is saved in its folder, or else the one that it was run from."""
    beside = folder / Path(record.source).name
    return str(beside) if beside.is_file() else record.source


def is_scratch(folder: Path) -> bool:
    """An incomplete run, or one on stand-in data, is not meant for review."""
    record = held_record(folder)
    return folder.name.endswith(INCOMPLETE) or bool(record and record.data.stands_in_for)


def held_record(folder: Path) -> Record | None:
    """The record of the report in `folder`, or None if there is none that can be read."""
    with suppress(InputError, msgspec.ValidationError, LookupError, TypeError, AttributeError):
        return record_of(read_results(folder))
    return None


def _check_seal(explored: Path) -> None:
    old = held_record(explored)
    if old and old.definition.get("sealed") and old.revision_of(SEAL) != PARTS[SEAL]:
        raise InputError(
            f"{explored} is from evolab {old.evolab}, which sealed other images, so it has already used images that "
            "are sealed now. Confirm it with that version, or on new data. --force confirms it regardless."
        )


def _is_anothers(folder: Path, plain: Path, file: StudyFile, stand_in: str | None) -> bool:
    """Whether another study file, or other options that give the same suffix, came first."""
    old = held_record(folder)
    if old is None or not _mismatch(folder, file, stand_in):
        return False
    # The run without options always has the study's plain name.
    return folder != plain or not _same_file(folder, old, file)


def _mismatch(folder: Path, file: StudyFile, stand_in: str | None) -> str:
    """How the report in `folder` is not of this run; empty if it is, or if there is none."""
    old = held_record(folder)
    if old is None:
        return ""
    if not _same_file(folder, old, file):
        return f"of the study {old.source}"
    if bool(old.data.stands_in_for) != bool(stand_in):
        return f"from other data ({old.data.name})"
    before, now = _plain(old.options), _plain(file.options.portable())
    if now in (before, msgspec.structs.replace(before, only=[])):
        return ""
    return f"that was run with {' '.join(old.options.arguments()) or 'no options'}"


def _same_file(folder: Path, old: Record, file: StudyFile) -> bool:
    if old.study != file.name:
        return False
    try:
        return find_study(study_source(folder, old)).resolve() == file.path.resolve()
    except InputError:
        return True  # it has been moved


def _plain(options: Options) -> Options:
    """Without what differs between two spellings of one command."""
    data = options.data and os.path.normpath(options.data)
    return msgspec.structs.replace(options, data=data, only=sorted(options.only), set=sorted(options.unextended().set))
