"""A learner as plain data, free of its id in the study, and the classifier made from it."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from evolab.errors import InputError, UnavailableError
from evolab.learners.declaration import Declaration
from evolab.learners.overriding import with_settings
from evolab.learners.registry import TUNER, declared_by, learner
from evolab.study.definition.declarations import IMPORTED
from evolab.study.definition.nones import with_nones


class Spec(Struct, frozen=True):
    """All that a study says about one learner. Its members and its match are specs too, not ids."""

    kind: str
    parameters: dict[str, Any] = {}
    members: tuple["Spec", ...] = ()
    match: "tuple[str, Spec] | None" = None  # what to match on, and the learner to match
    tune: dict[str, Any] | None = None

    @property
    def joins(self) -> bool:
        """Whether it is an ensemble or a search, whose result is joined from other fits."""
        return bool(self.members or self.tune)

    @property
    def fitted(self) -> tuple["Spec", ...]:
        """The learners that those fits are made of."""
        return (replace(self, tune=None),) if self.tune else self.members

    def walk(self) -> Iterator["Spec"]:
        """This spec, and those of its members and its match at any depth."""
        yield self
        for spec in (*self.members, *(self.match[1:] if self.match else ())):
            yield from spec.walk()


def build(spec: Spec, defaults: dict[str, Any]) -> Any:
    """`defaults` go to each learner that has such a parameter, unless the study sets it."""
    members = {"members": [build(member, defaults) for member in spec.members]} if spec.members else {}
    parameters = with_nones(spec.kind, spec.parameters)
    nested = {name: parameters.pop(name) for name in spec.parameters if "__" in name}  # such as estimator__max_depth
    model = with_settings(learner(spec.kind, **parameters, **members), nested)
    own = model.get_params(deep=False)
    model.set_params(**{name: value for name, value in defaults.items() if name in own and name not in spec.parameters})
    return learner(TUNER, learner=model, **with_nones(spec.kind, spec.tune)) if spec.tune else model


def shell(spec: Spec) -> Any:
    """An ensemble or a search that is to plan and combine, but not to fit. An ensemble's members are not imported."""
    if spec.tune:
        composite = build(spec, {})
    else:
        composite = learner(spec.kind, **with_nones(spec.kind, spec.parameters), members=list(spec.members))
    composite.check_parameters()
    if composite.prefit:
        raise InputError("prefit has no place in a study, where every member is fitted on each split.")
    return composite


def check_spec(spec: Spec) -> None:
    """Raise `InputError` if the learner cannot be made or matched, whatever the data. This imports it."""
    if spec.kind == IMPORTED:
        return
    if spec.joins:
        shell(spec)
    if all(part.kind != IMPORTED for part in spec.walk()):
        build(spec, {}).check_parameters()
    if spec.match:
        on, target = spec.match
        own = Declaration() if spec.members else declared_by(type(build(spec, {})))
        if not (own.size_parameter if on == "parameters" else own.compute_parameter):
            raise InputError(f"{spec.kind} declares no setting that could match the {on} of another learner.")
        for part in target.walk():
            unplanned = part.kind == IMPORTED or part.tune
            if unplanned or not (part.members or getattr(build(part, {}), "planned_size", None)):
                raise InputError(f"{part.kind} cannot be matched, because its size is not known before it is fitted.")


def check_for_data(spec: Spec, shape: tuple[int, ...], labels: np.ndarray) -> None:
    """Raise `InputError` if the learner cannot be matched or built for samples of `shape`. This fits nothing."""
    if any(part.kind == IMPORTED for part in spec.walk()):
        return
    with suppress(UnavailableError):  # a learner without its pretrained weights is left out, and the others run
        model = build(spec, {}).set_params(**matched(spec, {}, shape, labels))
        if len(shape) == 1 and model.needs_images:
            raise InputError(f"{spec.kind} needs images, but the data is a feature table.")
        if declared_by(type(model)).size_parameter:
            model.planned_size(shape, len(labels), len(np.unique(labels)))
        if hasattr(model, "check_data"):
            model.check_data(shape, len(labels), len(np.unique(labels)))


def matched(spec: Spec, defaults: dict[str, Any], shape: tuple[int, ...], labels: np.ndarray) -> dict[str, Any]:
    """The parameters that make `spec` as large, or train it as long, as the learner that it matches.

    For an ensemble, they are its members with their own matches applied.
    """
    if any(part.match for member in spec.members for part in member.walk()):
        members = [build(m, defaults).set_params(**matched(m, defaults, shape, labels)) for m in spec.members]
        return {"learner__members" if spec.tune else "members": members}
    if not spec.match:
        return {}
    from evolab.nets.size import Size

    classes = len(np.unique(labels))

    def planned(model: Any, labels: np.ndarray) -> Size:
        if not hasattr(model, "plan"):
            return model.planned_size(shape, len(labels), classes)
        total = Size()
        for fit in model.plan(labels, None, 0):
            size = planned(model.members[fit.member].set_params(**fit.overrides), labels[fit.rows])
            total += size if fit.votes else Size(training_operations=size.training_operations)
        return total

    on, other = spec.match
    target = build(other, defaults).set_params(**matched(other, defaults, shape, labels))
    return build(spec, defaults).matching(planned(target, labels), on, shape, len(labels), classes)
