"""The study that `compare` writes, and the cuts that can be made to it."""

import os
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w
from msgspec.structs import replace

from evolab.errors import InputError
from evolab.fingerprints import digest
from evolab.folders import replacing
from evolab.study.definition.declarations import declared
from evolab.study.definition.options import Options
from evolab.study.definition.schema import Protocol, Study
from evolab.study.definition.study_file import StudyFile, study_from
from evolab.study.definition.sweeps import Sweeps
from evolab.study.definition.tabulating import study_table
from evolab.study.protocols.layout import Layout, independent_counts

HEADER = "# Written by `evolab compare`, which replaces this file only while it is unedited: "
FOLDS = 5
KFOLD_ROWS = 5000  # above this, one hold-out is as sharp and much cheaper


@dataclass
class Draft:
    """A study that is being drawn up, and the file that will hold it."""

    study: Study
    path: Path
    automatic: bool = False  # the user has named no learners, so they may be changed to what can run

    @property
    def file(self) -> StudyFile:
        """The study as it will be read back, to the order of its keys."""
        return study_from(tomllib.loads(self._text()), self.path, Options())

    def change(self, **fields: Any) -> None:
        """Give these fields of the study new values."""
        self.study = replace(self.study, **fields)

    def override(self, changes: list[str]) -> None:
        """Apply the user's `--set` options."""
        self.study = study_from(study_table(self.study), self.path, Options(set=changes)).study

    def note(self, text: str) -> None:
        """Add a sentence that the report will show."""
        self.change(notes=[*self.study.notes, text])

    def budget_parameters(self) -> dict[str, str]:
        """By learner, the parameter that counts its epochs, unless the user has set it."""
        learners = self.study.learners
        found = {name: declared(own.kind).budget_parameter for name, own in learners.items()}
        return {name: key for name, key in found.items() if key and key not in learners[name].parameters}

    def set_epochs(self, parameters: dict[str, str], epochs: int) -> None:
        """Set those `budget_parameters` whose learners are still there."""
        for name in parameters.keys() & self.study.learners:
            self._set_parameters(name, self.study.learners[name].parameters | {parameters[name]: epochs})

    def use_pixels(self, backbone: str) -> None:
        """Take `backbone` from the learners that can do without one."""
        for name, own in self.study.learners.items():
            use = declared(own.kind).backbone
            if use and use.default is None and own.parameters.get(use.parameter) == backbone:
                self._set_parameters(name, {key: own.parameters[key] for key in own.parameters if key != use.parameter})

    def drop(self, names: Sequence[str], reason: str) -> None:
        """Remove learners and whatever cannot do without them. The default ensemble goes on while it has two.

        A point of a sweep takes its value out of that sweep.
        """
        points = set(names) - self.study.learners.keys()
        self._drop_learners(set(names) - points, reason)
        self._drop_points(points, reason)

    def check_replaceable(self) -> None:
        """Raise `InputError` if the file exists and the user has edited it."""
        if self.path.exists():
            header, _, body = self.path.read_text("utf-8", errors="replace").partition("\n")
            if header != HEADER + digest(body)[:8]:
                raise InputError(f"{self.path} has your edits. Choose another --out, or add --force to replace it.")

    def save(self) -> None:
        """Write the study file, with a first line by which later edits are noticed."""
        body = self._text()
        with replacing(self.path) as scratch:
            scratch.write_text(f"{HEADER}{digest(body)[:8]}\n{body}", "utf-8")

    def _drop_learners(self, gone: set[str], reason: str) -> None:
        kept = {}
        for name, own in self.study.learners.items():
            members = [member for member in own.members if member.of not in gone]
            enough_members = members == own.members or (self.automatic and len(members) >= 2)
            if name in gone or own.like in gone or (own.match and own.match.learner in gone) or not enough_members:
                gone.add(name)
            else:
                kept[name] = replace(own, members=members)
        if not gone:
            return
        questions = [own for own in self.study.questions if gone.isdisjoint([*own.challengers, own.b])]
        if not kept or questions[:1] != self.study.questions[:1]:
            raise InputError(f"Nothing could be compared: {reason}.")
        self.note(f"Left out {', '.join(name for name in self.study.learners if name in gone)}: {reason}.")
        self.change(learners=kept, questions=questions)

    def _drop_points(self, points: set[str], reason: str) -> None:
        sweeps = Sweeps(self.study).by_learner
        for name, sweep in sweeps.items():
            lines = [own.ids for own in sweeps.values() if own.leader == name]
            lost = [value for value, *ids in zip(sweep.values, *lines, strict=True) if points.intersection(ids)]
            if lost:
                kept = [value for value in sweep.values if value not in lost]
                thinned = replace(self.study.learners[name], sweep={sweep.setting: kept} if len(kept) > 1 else None)
                self.change(learners=self.study.learners | {name: thinned})
                self.note(f"Left out {sweep.setting} = {', '.join(map(str, lost))} in the sweep of {name}: {reason}.")

    def _set_parameters(self, name: str, parameters: dict[str, Any]) -> None:
        self.change(learners=self.study.learners | {name: replace(self.study.learners[name], parameters=parameters)})

    def _text(self) -> str:
        return tomli_w.dumps(study_table(self.study))


def protocols_for(layout: Layout) -> dict[str, Protocol]:
    """The one protocol that suits the data, by its name and before any further fits."""
    if layout.official_test.any():
        return {"test": Protocol("fixed", seeds=3)}
    if len(layout.labels) > KFOLD_ROWS:
        return {"holdout": Protocol("holdout", seeds=3)}
    return {"cv": Protocol("kfold", folds=possible_folds(layout), repeats=1)}


def possible_folds(layout: Layout) -> int:
    """The usual number of folds, or fewer if a class has fewer separate images or groups."""
    return int(np.clip(min(independent_counts(layout.labels, layout.units).values()), 2, FOLDS))


def relative_name(source: str, folder: Path) -> str:
    """A path as the study file must give it; the name of a dataset stays as it is."""
    return Path(os.path.relpath(source, folder)).as_posix() if Path(source).exists() else source
