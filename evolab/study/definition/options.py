"""The options that change a report, as the command line and Python give them."""

import json
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from evolab.errors import InputError
from evolab.study.definition.nones import with_none_words

EXTENSION = re.compile(r"\s*protocols\.[\w-]+\.extended\b")


class Options(msgspec.Struct, frozen=True, omit_defaults=True):
    """Everything on the command line that changes a report."""

    data: str | None = None
    only: list[str] = []
    set: list[str] = []
    seed: int | None = None
    quick: bool = False
    confirm: bool = False

    def arguments(self) -> list[str]:
        """These options as words of a command line."""
        words = ["--data", self.data] if self.data else []
        if self.quick:
            words.append("--quick")
        if self.confirm:
            words.append("--confirm")
        if self.only:
            words += ["--only", ",".join(self.only)]
        for change in self.set:
            words += ["--set", change]
        if self.seed is not None:
            words += ["--seed", str(self.seed)]
        return words

    def extended(self, protocol: str, rounds: dict[str, int]) -> "Options":
        """With a `--set` that gives these learners of `protocol` that many repeats, seeds or draws."""
        key = f"protocols.{protocol}.extended"
        counts = ",".join(f"{_key(name)}={count}" for name, count in rounds.items())
        others = [change for change in self.set if not change.strip().startswith(key)]
        return msgspec.structs.replace(self, set=[*others, f"{key}={{{counts}}}"])

    def unextended(self) -> "Options":
        """Without the further fits that `--until-decided` records, which make no other experiment of a study."""
        kept = [change for change in self.set if not EXTENSION.match(change)]
        return msgspec.structs.replace(self, set=kept)

    def portable(self) -> "Options":
        """These options without absolute paths."""
        changes = ["=".join(map(portable, change.split("=", 1))) for change in self.set]
        return msgspec.structs.replace(self, data=self.data and portable(self.data), set=changes)


def command(source: str, options: Options) -> str:
    """The shell command that runs the study `source` with `options`."""
    return shlex.join(["python", "-m", "evolab.study", source, *options.arguments()])


def portable(value: Any) -> Any:
    """`value` without absolute paths, which would tie a report to one machine."""
    if isinstance(value, dict):
        return {key: portable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [portable(item) for item in value]
    path = Path(value.strip("\"'")) if isinstance(value, str) else Path()
    if not path.is_absolute():
        return value
    return path.relative_to(Path.cwd()).as_posix() if path.is_relative_to(Path.cwd()) else path.name


def data_name(data: object) -> str:
    """The name or path of the data as text. Anything else raises `InputError`."""
    if not isinstance(data, str | os.PathLike):
        raise InputError(
            f"A study reads its data from a name or path, so that it can be rerun, not from a {type(data).__name__}. "
            "Save arrays first: numpy.savez('data.npz', images=images, labels=labels)."
        )
    return os.fspath(data)


def id_list(ids: Sequence[str] | str) -> list[str]:
    """Learner ids, from a list or from one text with commas between them."""
    return [name.strip() for name in (ids.split(",") if isinstance(ids, str) else ids) if name.strip()]


def override_list(changes: Mapping[str, Any] | Sequence[str]) -> list[str]:
    """Changes to a study as KEY=VALUE texts, from such texts or from a mapping of Python values."""
    if not isinstance(changes, Mapping):
        return [changes] if isinstance(changes, str) else list(changes)
    return [change for key, value in changes.items() for change in _overrides(key, value)]


def _overrides(key: str, value: Any) -> list[str]:
    if isinstance(value, Mapping):
        return override_list({f"{key}.{inner}": item for inner, item in value.items()})
    return [f"{key}={_inline(with_none_words(value))}"]


def _key(name: str) -> str:
    """TOML needs quotes around the id of a sweep's point."""
    return name if re.fullmatch(r"[\w-]+", name) else _inline(name)


def _inline(value: Any) -> str:
    """TOML on one line. It differs from JSON in its tables, and in its words for infinity and NaN."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_inline(str(key))} = {_inline(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_inline, value)) + "]"
    return repr(value) if isinstance(value, float) else json.dumps(value, ensure_ascii=False, default=str)
