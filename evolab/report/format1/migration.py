"""A format 1 record in today's format."""

from typing import Any

from evolab.learners.registry import LEARNERS
from evolab.study.definition.nones import WORD

VERSION = "0.1.0"  # the only one that wrote format 1, and all of whose parts have revision 1


def migrated(record: dict[str, Any]) -> dict[str, Any]:
    """Format 1 mixed a plug-in's source with evolab's in one digest, so it has none to carry over."""
    learners = record["definition"]["learners"]
    kinds = {body.get("kind", name) for name, body in learners.items() if "kind" in body or "like" not in body}
    return record | {
        "evolab": VERSION,
        "definition": _with_words(record["definition"]),
        "revisions": dict.fromkeys(sorted(kinds & LEARNERS.keys()), 1),
        "plugins": {},
    }


def ran_as_average(definition: dict[str, Any], key: str) -> bool:
    """Whether the migrated `definition` has null for the dotted `key`, which only a misread "none" leaves."""
    value: Any = definition
    for step in key.split("."):
        value = value.get(step, "") if isinstance(value, dict) else ""
    return value is None or (isinstance(value, list) and None in value)


def _with_words(value: Any, key: str = "") -> Any:
    """Format 1 holds null where the study said "none"."""
    if isinstance(value, dict):
        return {name: _with_words(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_with_words(item, key) for item in value]
    # This one ran as null, which is not what its study asks for, and so `check` must see a difference.
    return WORD if value is None and key != "recombination" else value
