"""From a typed study back to the table of a study file, which says only what is not a default."""

from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, fields

from evolab.study.definition.nones import with_none_words
from evolab.study.definition.schema import LearnerTable, Study


def study_table(study: Study) -> dict[str, Any]:
    """The table that `parse_study` reads as `study`."""
    table = {"seed": study.seed} | _given(study)
    table["learners"] = {name: _learner(own, study.learners) for name, own in study.learners.items()}
    return with_none_words(table)


def _given(value: Any) -> Any:
    """`value` as plain data, without the fields that have their defaults."""
    if isinstance(value, list):
        return [_given(item) for item in value]
    if isinstance(value, dict):
        return {key: _given(item) for key, item in value.items()}
    if not isinstance(value, Struct):
        return value
    required = {field.name: getattr(value, field.name) for field in fields(value) if field.required}
    defaults = asdict(type(value)(**required))
    return {name: _given(own) for name, own in asdict(value).items() if name in required or own != defaults[name]}


def _learner(learner: LearnerTable, learners: dict[str, LearnerTable]) -> dict[str, Any]:
    """With `like`, only the keys in which it differs from that learner."""
    inherited = _keys(learners[learner.like] if learner.like else LearnerTable(kind=""))
    own = {key: value for key, value in _keys(learner).items() if key not in inherited or value != inherited[key]}
    never_inherited = {"like": learner.like, "published": learner.published, "sweep": learner.sweep}
    return {key: value for key, value in never_inherited.items() if value is not None} | own


def _keys(learner: LearnerTable) -> dict[str, Any]:
    members = _given(learner.members)
    if all(member.count == 1 for member in learner.members):
        members = [member.of for member in learner.members]
    parts = {"kind": learner.kind, "members": members, "match": _given(learner.match), "tune": learner.tune}
    return parts | learner.parameters
