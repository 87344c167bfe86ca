"""From a study's `sweep` keys to their points, each of which is an ordinary learner."""

import re
from dataclasses import dataclass
from itertools import cycle, groupby, islice
from typing import Any

from msgspec.structs import replace

from evolab.errors import InputError, unknown
from evolab.learners.registry import LEARNERS, PLAIN_VOTE
from evolab.study.definition.schema import POINT, LearnerTable, Members, Study, table_of

MEMBERS = "members"  # the setting that stands for the number of an ensemble's members
MOST_VALUES, MOST_MEMBERS = 20, 1000
UNSWEPT = {*LearnerTable.__struct_fields__, "random_state"} - {MEMBERS}


@dataclass(frozen=True)
class Sweep:
    """One learner at several values of a setting, or a control that follows such a learner."""

    leader: str  # the id of the learner whose setting it is
    setting: str
    values: list[Any]
    ids: list[str]  # of the learner at each value: one that the study defines, or a point such as vote@2


class Sweeps:
    """All sweeps of a study. A point that is the same as another learner has that learner's id, and runs once.

    Attributes:
        by_learner: The sweep of each learner that has one, or that follows one.
        learners: The study's learners, and after them the points that are not among them.
    """

    def __init__(self, study: Study) -> None:
        self._study = study
        self.learners = dict(study.learners)
        self.by_learner: dict[str, Sweep] = {}
        for name in study.learners:
            self._expand(name, ())

    def under(self, protocol: str) -> dict[str, Sweep]:
        """Those that a reported protocol runs. Of a learning curve only the largest size does, and no leaky one."""
        study, table = self._study, table_of(protocol)
        if table not in study.protocols or study.protocols[table].kind == "duplicated":
            return {}
        if protocol != study.points_of(table)[-1]:
            return {}
        return {name: self.by_learner[name] for name in study.learners_of(table) if name in self.by_learner}

    def added(self, protocol: str) -> list[str]:
        """The ids that a reported protocol runs only because they are points of a sweep."""
        points = dict.fromkeys(point for sweep in self.under(protocol).values() for point in sweep.ids)
        return [point for point in points if point not in self._study.learners_of(protocol)]

    def _expand(self, name: str, followers: tuple[str, ...]) -> Sweep | None:
        table = self._study.learners[name]
        if name in self.by_learner or name in followers:  # a circle of matches is refused where they are resolved
            return self.by_learner.get(name)
        if table.sweep:
            leader, (setting, values) = name, _checked(name, table)
            tables = [_at(table, setting, value) for value in values]
        elif table.sweep is None and table.match and (led := self._expand(table.match.learner, (*followers, name))):
            leader, setting, values = led.leader, led.setting, led.values
            tables = [replace(table, match=replace(table.match, learner=point)) for point in led.ids]
        else:
            return None
        ids = [self._id(name, value, point) for value, point in zip(values, tables, strict=True)]
        self.by_learner[name] = Sweep(leader, setting, values, ids)
        return self.by_learner[name]

    def _id(self, name: str, value: Any, table: LearnerTable) -> str:
        method = _method(table)
        if len(method.members) == 1 and method == LearnerTable(PLAIN_VOTE, members=method.members):
            return method.members[0].of
        if table.match and replace(method, match=None) == _method(self.learners[table.match.learner]):
            return table.match.learner
        same = (known for known in (name, *self.learners) if _method(self.learners[known]) == method)
        point = next(same, f"{name}{POINT}{label(value)}")
        self.learners.setdefault(point, replace(table, sweep={}, published=None))
        return point


def check_sweeps(study: Study) -> None:
    """Raise `InputError` if a sweep is malformed, or if a protocol extends a point that there is not."""
    learners = Sweeps(study).learners
    for name, protocol in study.protocols.items():
        for extended in protocol.extended:
            if extended not in learners:
                raise unknown(f"learner in protocols.{name}.extended", extended, learners)


def label(value: Any) -> str:
    """A swept value as it stands in the id of its point, which becomes a file name."""
    return re.sub(r"[^A-Za-z0-9.+-]+", "_", str(value)).strip("_")[-64:]


def _checked(name: str, table: LearnerTable) -> tuple[str, list[Any]]:
    assert table.sweep
    (setting, values), *others = table.sweep.items()
    where = f"learners.{name}.sweep"
    if others:
        raise InputError(f"{where} names {len(table.sweep)} settings. Give each its own learner, with `like`.")
    if setting in UNSWEPT:
        raise InputError(f"{where} takes `members` or a parameter of the learner, and {setting} is neither.")
    if not isinstance(values, list) or not 2 <= len(values) <= MOST_VALUES:
        raise InputError(f"{where}.{setting} must be a list of 2 to {MOST_VALUES} values, not {values!r}.")
    if any(values.count(value) > 1 for value in values) or len({label(v).lower() for v in values}) < len(values):
        raise InputError(f"{where}.{setting} has two values that are the same, or differ only in case or punctuation.")
    if setting == MEMBERS and not table.members:
        raise InputError(f'{where}.members needs members to count, such as members = {{ of = "cnn", count = 5 }}.')
    if setting == MEMBERS and not all(type(value) is int and 1 <= value <= MOST_MEMBERS for value in values):
        raise InputError(f"{where}.members must be whole numbers from 1 to {MOST_MEMBERS}, not {values!r}.")
    space = (table.tune or {}).get("space")
    if isinstance(space, dict) and setting in space:
        raise InputError(f"{where}: {setting} is also tuned, which would replace the swept values.")
    return setting, values


def _at(table: LearnerTable, setting: str, value: Any) -> LearnerTable:
    if setting != MEMBERS:
        return replace(table, parameters=table.parameters | {setting: value})
    members = _method(table).members
    declaration = LEARNERS[table.kind].declaration if table.kind in LEARNERS else None
    has_student = declaration and declaration.members == "taught" and len(members) > 1
    counted, student = (members[:-1], members[-1:]) if has_student else (members, [])
    chosen = [*islice(cycle(counted), value), *student]
    return replace(table, members=[Members(member.of, len(list(run))) for member, run in groupby(chosen)])


def _method(table: LearnerTable) -> LearnerTable:
    """Only what decides the learner's results, with its members listed one by one."""
    members = [Members(member.of) for member in table.members for _ in range(member.count)]
    return replace(table, members=members, sweep=None, published=None, like=None)
