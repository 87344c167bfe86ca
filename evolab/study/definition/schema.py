"""What a study file may say, and errors that name the key."""

import re
from typing import Annotated, Any, Literal, get_args, get_origin

import msgspec
from msgspec import Meta, Struct

from evolab.errors import InputError, unknown
from evolab.study.definition.nones import NONE_WORDS, NULL

Count = Annotated[int, Meta(ge=1, le=10**9)]
Repeats = Annotated[int, Meta(ge=1, le=1000)]
Fraction = Annotated[float, Meta(gt=0, lt=1)]
Metric = Literal[
    "accuracy", "balanced_accuracy", "macro_f1", "log_loss", "calibrated_log_loss", "roc_auc", "search_loss"
]
Aim = Literal["accuracy", "balanced_accuracy"]  # those that learners can aim at
POINT = "@"  # between a swept learner and a value, in the id of a point
TOML_WORDS = {"array": "list", "object": "table"}  # for those in msgspec's messages


class Data(Struct, frozen=True):
    """The `[data]` table. Apart from `name` and `stand_in`, its keys are parameters of `evolab.load`."""

    name: Annotated[str, Meta(min_length=1)]
    size: Annotated[int, Meta(ge=1, le=4096)] | None = None
    per_class: Count | None = None
    test_per_class: Count | None = None
    stand_in: str | None = None
    path_column: str | None = None
    label_column: str | None = None
    split_column: str | None = None
    group_column: str | None = None
    group_pattern: str | None = None
    auto_group: bool = True
    exclude: str | list[str] = []


class Protocol(Struct, frozen=True):
    """One `[protocols.NAME]` table. None means that the default of the protocol's kind applies."""

    kind: Literal["kfold", "fixed", "holdout", "draws", "duplicated"] | None = None
    folds: Annotated[int, Meta(ge=2, le=1000)] | None = None
    repeats: Repeats | None = None
    seeds: Repeats | None = None
    test_fraction: Fraction | None = None
    per_class: Count | Annotated[list[Count], Meta(min_length=1, max_length=20)] | None = None
    draws: Annotated[int, Meta(ge=2, le=1000)] | None = None
    learners: Annotated[list[str], Meta(min_length=1)] | None = None
    extended: dict[str, Repeats] = {}  # the repeats, seeds or draws of learners that get more than the rest

    @property
    def sizes(self) -> list[int]:
        """The training images a class at each point of a learning curve. Without a curve there is at most one."""
        if isinstance(self.per_class, list):
            return sorted(set(self.per_class))
        return [self.per_class] if self.per_class else []


class Members(Struct, frozen=True):
    """`count` members of an ensemble, which are all the learner with the id `of`."""

    of: str
    count: Repeats = 1


class Match(Struct, frozen=True):
    """Make a learner as large as the one with the id `learner`, or train it as long."""

    learner: str
    on: Literal["parameters", "compute"]


class LearnerTable(Struct, frozen=True):
    """One `[learners.ID]` table."""

    kind: str
    parameters: dict[str, Any] = {}
    members: list[Members] = []
    match: Match | None = None
    tune: dict[str, Any] | None = None
    sweep: dict[str, Any] | None = None  # a setting with its values. If empty, it does not follow its match's either
    published: Fraction | Literal[1] | dict[str, float] | None = None
    like: str | None = None  # the learner whose settings it started from; the other fields include them


class Question(Struct, frozen=True):
    """One `[[questions]]` table: is `a` better than `b`?"""

    a: str | Annotated[list[str], Meta(min_length=1)]
    b: str
    ask: str = ""
    metric: Metric | None = None
    protocol: str | None = None
    margin: Annotated[float, Meta(ge=0, le=1)] | None = None
    primary: bool = False

    @property
    def challengers(self) -> list[str]:
        """`a` as a list."""
        return [self.a] if isinstance(self.a, str) else self.a


class Extras(Struct, frozen=True):
    """Parts of a report that show the user's pictures, so only on request."""

    gallery: bool = False
    activations: bool = False


class Study(Struct, frozen=True):
    """A whole study file, checked and typed."""

    data: Data
    learners: dict[str, LearnerTable]
    protocols: dict[str, Protocol] = {}
    questions: list[Question] = []
    title: str = ""
    about: str = ""
    notes: list[str] = []
    seed: Annotated[int, Meta(ge=0)] = 0
    metric: Aim | None = None
    threads: Annotated[int, Meta(ge=1, le=256)] = 1
    margin: Annotated[float, Meta(ge=0, le=1)] = 0.01
    time_limit: Annotated[float, Meta(gt=0)] | None = None
    sealed: Fraction | None = None
    report: Extras = Extras()

    def metric_for(self, imbalanced: bool) -> str:
        """What the learners aim at and the report leads with. Unless the study says, the data decides."""
        return self.metric or ("balanced_accuracy" if imbalanced else "accuracy")

    def learners_of(self, protocol: str) -> list[str]:
        """The ids of the learners that a protocol runs."""
        return list(dict.fromkeys(self.protocols[table_of(protocol)].learners or self.learners))

    def points_of(self, protocol: str) -> list[str]:
        """The names under which a protocol is run and reported. A learning curve has one a size, such as main.10."""
        sizes = self.protocols[protocol].sizes
        return [f"{protocol}.{size}" for size in sizes] if len(sizes) > 1 else [protocol]

    def pairs(self, question: Question) -> list[tuple[str, str]]:
        """(protocol, challenger) for each comparison that `question` calls for."""
        tables = [question.protocol] if question.protocol else self.protocols
        protocols = [point for table in tables for point in self.points_of(table)]
        return [(p, a) for p in protocols for a in question.challengers if {a, question.b} <= {*self.learners_of(p)}]


def table_of(protocol: str) -> str:
    """The `[protocols.NAME]` table that a reported protocol comes from."""
    return protocol.partition(".")[0]


def parse_study(table: dict[str, Any]) -> Study:
    """Check a study file's table. Learner parameters are checked later, by the learners themselves."""
    table = dict(table)
    if "data" in table:
        data = table["data"]
        table["data"] = _section(Data, {"name": data} if isinstance(data, str) else data, "data")
    protocols = _tables(table.get("protocols") or {"main": {}}, "protocols")
    table["protocols"] = {name: _section(Protocol, body, f"protocols.{name}") for name, body in protocols.items()}
    learners = _tables(table.get("learners", {}), "learners")
    table["learners"] = {name: _entry(name, learners) for name in learners}
    questions = table.get("questions", [])
    if not isinstance(questions, list):
        raise InputError("questions must be a list: start each with [[questions]], in double brackets.")
    table["questions"] = [_section(Question, body, f"questions.{index}") for index, body in enumerate(questions)]
    table["report"] = _section(Extras, table.get("report", {}), "report")
    study = _section(Study, table, "")
    _check_references(study)
    return study


def _section[Section: Struct](kind: type[Section], table: Any, where: str) -> Section:
    prefix = f"{where}." if where else ""
    if not isinstance(table, dict):
        raise InputError(f"{where} must be a table, not {table!r}.")
    fields = {field.name: field for field in msgspec.structs.fields(kind)}
    values = {}
    for key, value in table.items():
        if key not in fields:
            raise unknown("key", prefix + key, [prefix + name for name in fields])
        if value in NONE_WORDS and type(None) in get_args(fields[key].type):
            value = None
        try:
            values[key] = msgspec.convert(value, fields[key].type)
        except msgspec.ValidationError as error:
            for option in (fields[key].type, *get_args(fields[key].type)):
                if get_origin(option) is Literal and isinstance(get_args(option)[0], str):
                    raise unknown(prefix + key, value, get_args(option)) from error
            cause = re.sub(r" \| null|\b(array|object)\b", lambda word: TOML_WORDS.get(word[0], ""), str(error))
            raise InputError(f"{prefix}{key} cannot be {value!r}. {cause}.") from error
    for name, field in fields.items():
        if field.required and name not in values:
            raise InputError(f"The study lacks {prefix}{name}.")
    return kind(**values)


def _tables(tables: Any, where: str) -> dict[str, dict[str, Any]]:
    if not isinstance(tables, dict) or not all(isinstance(body, dict) for body in tables.values()):
        raise InputError(f"Give each of the {where} its own table, such as [{where}.my_name].")
    # These names become file names.
    for name in tables:
        if not re.fullmatch(r"[A-Za-z0-9][\w-]{0,63}", name, re.ASCII):
            raise InputError(f"{where}.{name}: use up to 64 letters, digits, _ and - in this name.")
    if len({name.lower() for name in tables}) < len(tables):
        raise InputError(f"Two {where} differ only in case; rename one.")
    return tables


def _entry(name: str, learners: dict[str, dict[str, Any]]) -> LearnerTable:
    where, body = f"learners.{name}", _inherited(name, learners, ())
    own = {key: body.pop(key) for key in ("kind", "members", "match", "tune", "sweep", "published") if key in body}
    if "random_state" in body:
        raise InputError(f"{where}.random_state: each split draws its own seeds; set the study's `seed` instead.")
    members = own.get("members", [])
    own["members"] = [
        _section(Members, {"of": member} if isinstance(member, str) else member, f"{where}.members")
        for member in (members if isinstance(members, list) else [members])
    ]
    if own.get("sweep") in NONE_WORDS:
        own["sweep"] = {}
    if own.get("match", NULL) not in NONE_WORDS:
        own["match"] = _section(Match, own["match"], f"{where}.match")
    return _section(LearnerTable, own | {"parameters": body, "like": learners[name].get("like")}, where)


def _inherited(name: str, learners: dict[str, dict[str, Any]], heirs: tuple[str, ...]) -> dict[str, Any]:
    body = dict(learners[name])
    parent = body.pop("like", NULL)
    if parent in NONE_WORDS and parent not in learners:
        return {"kind": name} | body
    if parent not in list(learners):
        raise unknown(f"learner in learners.{name}.like", parent, learners)
    if name in heirs:
        raise InputError(f"learners.{name}.like leads back to {name} itself.")
    settings = _inherited(parent, learners, (*heirs, name))
    return {key: value for key, value in settings.items() if key not in ("published", "sweep")} | body


def _check_references(study: Study) -> None:
    def check(where: str, *names: str) -> None:
        for name in names:
            if name not in study.learners:
                raise unknown(f"learner in {where}", name, study.learners)

    for name, entry in study.learners.items():
        check(f"learners.{name}.members", *(members.of for members in entry.members))
        if entry.match:
            check(f"learners.{name}.match", entry.match.learner)
    for name, protocol in study.protocols.items():
        check(f"protocols.{name}.learners", *protocol.learners or ())
        check(f"protocols.{name}.extended", *(point.partition(POINT)[0] for point in protocol.extended))
    for index, question in enumerate(study.questions):
        check(f"questions.{index}", *question.challengers, question.b)
        if question.protocol and question.protocol not in study.protocols:
            raise unknown(f"protocol in questions.{index}", question.protocol, study.protocols)
        if question.b in question.challengers:
            raise InputError(f"questions.{index} compares {question.b} with itself.")
        compared = {a for _, a in study.pairs(question)}
        for a in question.challengers:
            if a not in compared:
                raise InputError(f"questions.{index}: no protocol of this question runs both {a} and {question.b}.")
    primary = [pair for question in study.questions if question.primary for pair in study.pairs(question)]
    if len(primary) > 1:
        raise InputError("Only one comparison can be primary: one question, with one `a`, one protocol and one size.")
    if study.sealed and not primary:
        raise InputError("A sealed hold-out answers the primary question: mark one with `primary = true`.")
