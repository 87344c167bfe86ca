"""From a study's `[learners]` tables to specs."""

from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any, TypeGuard

from evolab.errors import InputError, unknown
from evolab.learners.declaration import Declaration, holds
from evolab.learners.registry import LEARNERS
from evolab.learners.result_tables import SEARCH
from evolab.stats.metrics import SEARCH_LOSS
from evolab.study.definition.declarations import IMPORTED, declared
from evolab.study.definition.nones import NONE_WORDS
from evolab.study.definition.schema import LearnerTable, Study
from evolab.study.definition.specs import Spec
from evolab.study.definition.study_file import StudyFile
from evolab.study.definition.sweeps import Sweeps

PIXEL_FEATURES = ("pixels", "pooled")


@contextmanager
def blaming(learner: str) -> Iterator[None]:
    """Put the learner's id in front of any `InputError` that is raised inside."""
    try:
        yield
    except InputError as error:
        message = str(error)
        raise InputError(message if message.startswith("learners.") else f"learners.{learner}: {message}") from error


def resolve_specs(file: StudyFile, importing: bool = True) -> dict[str, Spec]:
    """The spec of each learner, and of each point of a sweep, by its id.

    If `importing` is false, no plug-in is imported to read its declaration.
    """
    learners = Sweeps(file.study).learners

    def resolve(name: str, users: tuple[str, ...]) -> Spec:
        table = learners[name]
        with blaming(name):
            if name in users:
                raise InputError("it is its own member or match.")
            declaration = declared(table.kind, importing)
            if importing or table.kind in LEARNERS:
                _check_against(declaration, table)
                _check_questions(file.study, name, declaration)
            users = (*users, name)
            members: list[Spec] = []
            for member in table.members:
                members += [resolve(member.of, users)] * member.count
            match = (table.match.on, resolve(table.match.learner, users)) if table.match else None
        paths = [*declaration.path_parameters, *([declaration.backbone.parameter] if declaration.backbone else [])]
        located = {key: file.locate(value) for key, value in table.parameters.items() if key in paths and _named(value)}
        return Spec(table.kind, table.parameters | located, tuple(members), match, table.tune)

    file.make_plugins_importable()
    return {name: resolve(name, ()) for name in learners}


def backbones(
    kind: str, parameters: dict[str, Any], tune: dict[str, Any] | None = None, importing: bool = True
) -> list[str]:
    """The pretrained backbones that one learner reads or tries, its members aside."""
    use = declared(kind, importing).backbone
    if use is None:
        return []
    space = (tune or {}).get("space")
    tried = space.get(use.parameter) if isinstance(space, dict) else None
    names = tried if isinstance(tried, list) else [parameters.get(use.parameter, use.default)]
    return [name for name in names if _named(name)]


def cached_backbones(spec: Spec) -> list[tuple[str, Any]]:
    """The backbone and the side of its input, if the learner reads cached features."""
    use = declared(spec.kind).backbone
    parameters = {name: None if value in NONE_WORDS else value for name, value in spec.parameters.items()}
    if use is None or not holds(use.cached, parameters):
        return []
    return [(name, parameters.get(use.side_parameter)) for name in backbones(spec.kind, spec.parameters)]


def _check_against(declaration: Declaration, table: LearnerTable) -> None:
    if table.members and not declaration.members:
        raise InputError(f"{table.kind} is not an ensemble, so it takes no members.")
    if declaration.members and not table.members:
        raise InputError('an ensemble needs members, such as members = { of = "single_cnn", count = 5 }.')
    if table.kind == IMPORTED and (table.tune or not isinstance(table.parameters.get("path"), str)):
        raise InputError('imported predictions need path = "FILE.csv", and cannot be tuned.')
    if table.match and table.sweep:
        matched = declaration.size_parameter if table.match.on == "parameters" else declaration.compute_parameter
        if matched in table.sweep:
            raise InputError(f"its match sets {matched}, so that cannot be swept. Sweep the learner that it matches.")
    use = declaration.backbone
    if use and use.default is None:  # it reads pixels unless it is given a backbone
        name = table.parameters.get(use.parameter)
        if _named(name) and get_close_matches(name.lower(), PIXEL_FEATURES, cutoff=0.8):
            raise unknown(use.parameter, name, PIXEL_FEATURES)


def _check_questions(study: Study, learner: str, declaration: Declaration) -> None:
    searches = any(table.name == SEARCH.name for table in declaration.tables)
    for index, question in enumerate(study.questions):
        if question.metric == SEARCH_LOSS and learner in (*question.challengers, question.b) and not searches:
            raise InputError(
                f"questions.{index} asks for its {SEARCH_LOSS}, but {study.learners[learner].kind} does not search "
                "for weights. Compare the two by another metric."
            )


def _named(value: object) -> TypeGuard[str]:
    return isinstance(value, str) and value not in (*PIXEL_FEATURES, *NONE_WORDS, "")
