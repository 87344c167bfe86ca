"""From a study's `[learners]` tables to specs."""

from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any, TypeGuard

from evolab.backbones.pretraining import DEFAULT_BACKBONE
from evolab.errors import InputError, unknown
from evolab.learners.registry import LEARNERS, lookup
from evolab.study.definition.nones import NONE_WORDS
from evolab.study.definition.specs import IMPORTED, Spec, is_ensemble
from evolab.study.definition.study_file import StudyFile
from evolab.study.identity.plugins import outline

PATH_PARAMETERS = ("path", "backbone")
PIXEL_FEATURES = ("pixels", "pooled")


@contextmanager
def blaming(learner: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        message = str(error)
        raise InputError(message if message.startswith("learners.") else f"learners.{learner}: {message}") from error


def resolve_specs(file: StudyFile) -> dict[str, Spec]:
    def resolve(name: str, users: tuple[str, ...]) -> Spec:
        entry = file.study.learners[name]
        with blaming(name):
            if name in users:
                raise InputError("it is its own member or match.")
            if entry.members and not is_ensemble(entry.kind):
                raise InputError(f"{entry.kind} is not an ensemble, so it takes no members.")
            if is_ensemble(entry.kind) and not entry.members:
                raise InputError('an ensemble needs members, such as members = { of = "single_cnn", count = 5 }.')
            if entry.kind == IMPORTED and (entry.tune or not isinstance(entry.parameters.get("path"), str)):
                raise InputError('imported predictions need path = "FILE.csv", and cannot be tuned.')
            pretrained = backbones(entry.kind, entry.parameters)
            features = entry.parameters.get("features")
            if features in pretrained and get_close_matches(str(features).lower(), PIXEL_FEATURES, cutoff=0.8):
                raise unknown("features", features, PIXEL_FEATURES)
            users = (*users, name)
            members = tuple(spec for m in entry.members for spec in [resolve(m.of, users)] * m.count)
            match = entry.match and (entry.match.on, resolve(entry.match.learner, users))
        paths = {key: value for key, value in entry.parameters.items() if _is_path(key, value, pretrained)}
        parameters = entry.parameters | {key: file.locate(value) for key, value in paths.items()}
        return Spec(entry.kind, parameters, members, match or None, entry.tune)

    file.make_plugins_importable()
    return {name: resolve(name, ()) for name in file.study.learners}


def backbones(kind: str, parameters: dict[str, Any], tune: dict[str, Any] | None = None) -> list[str]:
    """The pretrained backbones that one learner reads or tries, its members aside."""
    key, default = ("backbone", DEFAULT_BACKBONE) if kind == "transfer" else ("features", None)
    space = (tune or {}).get("space")
    names = space.get(key) if isinstance(space, dict) else None
    found = [name for name in (names if isinstance(names, list) else [parameters.get(key, default)]) if _named(name)]
    return (
        found
        if found and kind != IMPORTED and (kind in LEARNERS or key not in outline(lookup(kind).path).parameters)
        else []
    )


def _is_path(key: str, value: object, pretrained: list[str]) -> bool:
    return value in pretrained if key == "features" else key in PATH_PARAMETERS and _named(value)


def _named(value: object) -> TypeGuard[str]:
    return isinstance(value, str) and value not in (*PIXEL_FEATURES, *NONE_WORDS, "")
