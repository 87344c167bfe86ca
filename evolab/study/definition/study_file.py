"""Finding and reading a study file."""

import copy
import os
import sys
import tomllib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from evolab.errors import InputError, unknown
from evolab.fingerprints import PACKAGE
from evolab.study.definition.options import Options
from evolab.study.definition.overrides import merge, with_options
from evolab.study.definition.schema import Study, parse_study
from evolab.study.definition.sweeps import Sweeps, check_sweeps


@dataclass(frozen=True)
class StudyFile:
    """A study, with the file that it came from and the options that were applied to it."""

    name: str
    source: str  # how the user named it
    path: Path
    table: dict[str, Any]  # with the options applied
    study: Study
    options: Options

    @property
    def folder(self) -> Path:
        """The folder that holds the file."""
        return self.path.parent

    @property
    def portable_source(self) -> str:
        """Its name, or its path from the working directory."""
        return Path(os.path.relpath(self.source)).as_posix() if Path(self.source).is_absolute() else self.source

    def locate(self, path: str) -> str:
        """A path in a study file counts from the file's folder, or else from the working directory."""
        beside = Path(os.path.normpath(self.folder / Path(path).expanduser()))
        return str(beside) if beside.exists() else path

    def extended(self, protocol: str, rounds: dict[str, int]) -> "StudyFile":
        """The same study with these repeats, seeds or draws by learner, as the command in its report will read it."""
        rounds = {name: rounds[name] for name in Sweeps(self.study).learners if name in rounds}
        changed = msgspec.structs.replace(self.study.protocols[protocol], extended=rounds)
        study = msgspec.structs.replace(self.study, protocols=self.study.protocols | {protocol: changed})
        table = copy.deepcopy(self.table)
        table.setdefault("protocols", {}).setdefault(protocol, {})["extended"] = rounds
        return replace(self, table=table, study=study, options=self.options.extended(protocol, rounds))

    def make_plugins_importable(self) -> None:
        """Add the file's folder and the working directory to `sys.path`."""
        sys.path.extend(folder for folder in (str(self.folder), str(Path.cwd())) if folder not in sys.path)


def study_paths() -> dict[str, Path]:
    """Studies by name: those that ship with evolab, and those in ./studies, which take precedence."""
    shipped = PACKAGE / "studies" if (PACKAGE / "studies").is_dir() else PACKAGE.parent / "studies"
    return {path.stem: path for folder in (shipped, Path("studies")) for path in sorted(folder.glob("*.toml"))}


def read_study(source: str | Path, options: Options | None = None) -> StudyFile:
    """Read and check a study, given by its name or path, and apply `options` to it."""
    options = options or Options()
    path = find_study(str(source))
    table = _read_table(path, ())
    try:
        file = study_from(table, path, options, str(source))
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from error
    if not file.study.learners:
        raise InputError(f"{path.name}: The study has no learner. Add a table such as [learners.cnn].")
    return file


def study_from(table: dict[str, Any], path: Path, options: Options, source: str = "") -> StudyFile:
    """The study that a file at `path` with this table would be."""
    table = with_options(copy.deepcopy(table), options)
    study = parse_study(table)
    check_sweeps(study)
    return StudyFile(path.stem, source or str(path), path.absolute(), table, study, options)


def _read_table(path: Path, heirs: tuple[Path, ...]) -> dict[str, Any]:
    try:
        table = tomllib.loads(path.read_text("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it with the UTF-8 encoding.") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from error
    if "like" not in table:
        return table
    like = str(table.pop("like"))
    beside = path.with_name(f"{Path(like).stem}.toml")
    parent = beside if beside.is_file() and beside != path else find_study(like)
    if parent.resolve() in (*heirs, path.resolve()):
        raise InputError(f"{path.name}: `like` leads back to this study itself.")
    inherited = _read_table(parent, (*heirs, path.resolve()))
    # Half of another dataset's settings, or of another protocol's, would make no sense.
    inherited |= {key: table.pop(key) for key in ("data", "protocols") if key in table}
    merge(inherited, table)
    return inherited


def find_study(source: str) -> Path:
    """The file that a study's name or path means."""
    for path in (Path(source), Path(f"{source}.toml")):
        if path.is_file():
            return path
    if source.endswith(".toml") or "/" in source:
        raise InputError(f"There is no study file {source}.")
    known = study_paths()
    if source not in known:
        raise unknown("study", source, known)
    return known[source]
