"""Finding and reading a study file, and applying the command line's changes to it."""

import copy
import os
import re
import shlex
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from evolab.errors import InputError, unknown
from evolab.study.definition import Study, parse_study

PACKAGE = Path(__file__).parents[1]
PATH_PARAMETERS = ("path", "backbone", "features")


class Options(msgspec.Struct, frozen=True, omit_defaults=True):
    """Everything on the command line that changes a report."""

    data: str | None = None
    only: list[str] = []
    set: list[str] = []
    seed: int | None = None
    quick: bool = False
    confirm: bool = False

    def arguments(self) -> list[str]:
        words = ["--data", self.data] if self.data else []
        words += ["--quick"] * self.quick + ["--confirm"] * self.confirm
        words += ["--only", ",".join(self.only)] if self.only else []
        words += [word for change in self.set for word in ("--set", change)]
        return words + (["--seed", str(self.seed)] if self.seed is not None else [])

    def portable(self) -> "Options":
        changes = ["=".join(map(portable, change.split("=", 1))) for change in self.set]
        return msgspec.structs.replace(self, data=self.data and portable(self.data), set=changes)


@dataclass(frozen=True)
class StudyFile:
    name: str
    source: str  # how the user named it
    folder: Path
    table: dict[str, Any]  # with the options applied
    study: Study
    options: Options

    def locate(self, path: str) -> str:
        """A path in a study file counts from the file's folder, or else from the working directory."""
        beside = Path(os.path.normpath(self.folder / Path(path).expanduser()))
        return str(beside) if beside.exists() else path

    def make_plugins_importable(self) -> None:
        sys.path.extend(folder for folder in (str(self.folder), str(Path.cwd())) if folder not in sys.path)


def study_paths() -> dict[str, Path]:
    """Studies by name: those that ship with evolab, and those in ./studies, which take precedence."""
    shipped = PACKAGE / "studies" if (PACKAGE / "studies").is_dir() else PACKAGE.parent / "studies"
    return {path.stem: path for folder in (shipped, Path("studies")) for path in sorted(folder.glob("*.toml"))}


def read_study(source: str | Path, options: Options | None = None) -> StudyFile:
    options = options or Options()
    path = _find(str(source))
    table = _read_table(path, ())
    try:
        return study_from(table, path, options, str(source))
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from error


def study_from(table: dict[str, Any], path: Path, options: Options, source: str = "") -> StudyFile:
    """The study that a file at `path` with this table would be."""
    table = _with_options(copy.deepcopy(table), options)
    return StudyFile(path.stem, source or str(path), path.parent.absolute(), table, parse_study(table), options)


def data_name(data: object) -> str:
    if not isinstance(data, str | os.PathLike):
        raise InputError(
            f"A study reads its data from a name or path, so that it can be rerun, not from a {type(data).__name__}. "
            "Save arrays first: numpy.savez('data.npz', images=images, labels=labels)."
        )
    return os.fspath(data)


def command(source: str, options: Options) -> str:
    return shlex.join(["python", "-m", "evolab.study", source, *options.arguments()])


def portable(value: Any) -> Any:
    """`value` without absolute paths, which would tie a report to one machine."""
    if isinstance(value, dict):
        return {key: portable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [portable(item) for item in value]
    if isinstance(value, str) and (path := Path(value.strip("\"'"))).is_absolute():
        return path.relative_to(Path.cwd()).as_posix() if path.is_relative_to(Path.cwd()) else path.name
    return value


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
    parent = beside if beside.is_file() and beside != path else _find(like)
    if parent.resolve() in (*heirs, path.resolve()):
        raise InputError(f"{path.name}: `like` leads back to this study itself.")
    inherited = _read_table(parent, (*heirs, path.resolve()))
    # Half of another dataset's settings, or of another protocol's, would make no sense.
    inherited |= {key: table.pop(key) for key in ("data", "protocols") if key in table}
    _merge(inherited, table)
    return inherited


def _find(source: str) -> Path:
    for path in (Path(source), Path(f"{source}.toml")):
        if path.is_file():
            return path
    if source.endswith(".toml") or "/" in source:
        raise InputError(f"There is no study file {source}.")
    known = study_paths()
    if source not in known:
        raise unknown("study", source, known)
    return known[source]


def _with_options(table: dict[str, Any], options: Options) -> dict[str, Any]:
    if isinstance(table.get("data"), str):
        table["data"] = {"name": table["data"]}
    quick = table.pop("quick", None)
    if options.quick:
        if not isinstance(quick, dict):
            raise InputError("--quick needs a [quick] table in the study file, and this one has none.")
        _merge(table, quick)
    if options.data:
        _merge(table, {"data": {"name": options.data}})
    for change in options.set:
        _set(table, change)
    if options.seed is not None:
        table["seed"] = options.seed
    table = _nones(table)
    return _only(table, options.only) if options.only else table


def _merge(table: dict[str, Any], changes: dict[str, Any]) -> None:
    for key, value in changes.items():
        if isinstance(value, dict) and isinstance(table.get(key), dict):
            _merge(table[key], value)
        else:
            table[key] = value


def _set(table: dict[str, Any], change: str) -> None:
    match = re.fullmatch(r"\s*([\w.-]+)\s*=\s*(.+)", change)
    if not match:
        raise InputError(f"--set takes KEY=VALUE, such as learners.mlp.steps=500, not {change!r}.")
    try:
        value = tomllib.loads(f"value = {match[2]}")["value"]
    except tomllib.TOMLDecodeError:
        value = match[2]  # a bare word: the shell has eaten its quotes
    *parents, last = match[1].split(".")
    if len(parents) > 1 and parents[0] in ("learners", "protocols") and parents[1] not in table.get(parents[0], ()):
        raise unknown(f"name in --set {parents[0]}", parents[1], table.get(parents[0], ()))
    target: Any = table
    try:
        for key in parents:
            target = target[int(key)] if isinstance(target, list) else target.setdefault(key, {})
        target[int(last) if isinstance(target, list) else last] = value
    except (ValueError, IndexError, AttributeError, TypeError) as error:
        raise InputError(f"--set {match[1]}: the study has no table {'.'.join(parents)}.") from error


def with_none_words(value: Any) -> Any:
    """Plain data that TOML can hold: the way back from `_nones`."""
    if isinstance(value, dict):
        return {key: with_none_words(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [with_none_words(item) for item in value]
    return "none" if value is None else value.tolist() if hasattr(value, "tolist") else value


def _nones(value: Any) -> Any:
    """TOML has no null, so "none" stands for it."""
    if isinstance(value, dict):
        return {key: _nones(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_nones(item) for item in value]
    return None if value in ("none", "None") else value


def _only(table: dict[str, Any], names: list[str]) -> dict[str, Any]:
    study, table = parse_study(table), copy.deepcopy(table)
    for name in names:
        if name not in study.learners:
            raise unknown("learner in --only", name, study.learners)
    kept = {protocol: [name for name in study.learners_of(protocol) if name in names] for protocol in study.protocols}
    kept = {protocol: learners for protocol, learners in kept.items() if learners}
    if not kept:
        raise InputError(f"No protocol runs {', '.join(names)}.")
    given = table.get("protocols") or {}
    table["protocols"] = {protocol: given.get(protocol, {}) | {"learners": kept[protocol]} for protocol in kept}
    questions = []
    for question, body in zip(study.questions, table.get("questions", []), strict=True):
        challengers = list(dict.fromkeys(a for _, a in study.pairs(question) if a in names))
        if challengers and question.b in names:
            questions.append(body | {"a": challengers})
    if study.sealed and not any(body.get("primary") for body in questions):
        raise InputError("--only must keep the primary question's learners, since this study has a sealed hold-out.")
    return table | {"questions": questions}
