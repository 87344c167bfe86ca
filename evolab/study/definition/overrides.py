"""Applying the options to a study's table."""

import copy
import re
import tomllib
from typing import Any

from evolab.errors import InputError, unknown
from evolab.study.definition.options import Options
from evolab.study.definition.schema import Study, parse_study


def with_options(table: dict[str, Any], options: Options) -> dict[str, Any]:
    """The table after `--quick`, `--data`, `--set`, `--seed` and `--only`. This also changes `table` itself."""
    if isinstance(table.get("data"), str):
        table["data"] = {"name": table["data"]}
    quick = table.pop("quick", None)
    if options.quick:
        if not isinstance(quick, dict):
            raise InputError("--quick needs a [quick] table in the study file, and this one has none.")
        merge(table, quick)
    if options.data:
        merge(table, {"data": {"name": options.data}})
    for change in options.set:
        _set(table, change)
    if options.seed is not None:
        table["seed"] = options.seed
    return _only(table, options.only) if options.only else table


def merge(table: dict[str, Any], changes: dict[str, Any]) -> None:
    """Write `changes` into `table`. Nested tables are merged, and other values are replaced."""
    for key, value in changes.items():
        if isinstance(value, dict) and isinstance(table.get(key), dict):
            merge(table[key], value)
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
    if not parents and last not in Study.__struct_fields__:
        refusal = unknown("key", last, Study.__struct_fields__)
        raise InputError(f"{refusal} For a learner's parameter, write --set learners.ID.{last}=VALUE.")
    if parents[:2] == ["protocols", "main"] and not table.get("protocols"):
        table["protocols"] = {"main": {}}  # the one that a study without protocols has
    if len(parents) > 1 and parents[0] in ("learners", "protocols") and parents[1] not in table.get(parents[0], ()):
        raise unknown(f"name in --set {parents[0]}", parents[1], table.get(parents[0], ()))
    target: Any = table
    try:
        for key in parents:
            target = target[int(key)] if isinstance(target, list) else target.setdefault(key, {})
        target[int(last) if isinstance(target, list) else last] = value
    except (ValueError, IndexError, AttributeError, TypeError) as error:
        raise InputError(f"--set {match[1]}: the study has no table {'.'.join(parents)}.") from error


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
