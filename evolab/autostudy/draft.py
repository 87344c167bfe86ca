"""The study that `compare` writes, and the cuts that can be made to it."""

import os
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from evolab.autostudy.lineups import NETWORKS
from evolab.errors import InputError
from evolab.fingerprints import digest
from evolab.folders import replacing
from evolab.study.definition.nones import with_none_words
from evolab.study.definition.options import Options
from evolab.study.definition.study_file import StudyFile, study_from
from evolab.study.inputs import Inputs
from evolab.study.protocols.layout import Layout, independent_counts

HEADER = "# Written by `evolab compare`, which replaces this file only while it is unedited: "
FOLDS = 5
KFOLD_ROWS = 5000  # above this, one hold-out is as sharp and much cheaper


@dataclass
class Draft:
    table: dict[str, Any]
    path: Path

    @property
    def file(self) -> StudyFile:
        """As it will be read back, to the order of its keys."""
        return study_from(tomllib.loads(self._text()), self.path, Options())

    @property
    def networks(self) -> list[str]:
        """Those whose epochs are the budget's to choose."""
        learners = self.table["learners"].items()
        return [name for name, body in learners if body.get("kind") in NETWORKS and "epochs" not in body]

    def note(self, text: str) -> None:
        self.table.setdefault("notes", []).append(text)

    def drop(self, names: Sequence[str], reason: str) -> None:
        """Remove learners, and with them whatever cannot do without."""
        learners, gone = self.table["learners"], set(names)
        for name, body in learners.items():
            needed = [body.get("like"), body.get("match", {}).get("learner")]
            if "members" in body and all(isinstance(member, str) for member in body["members"]):
                body["members"] = [member for member in body["members"] if member not in gone]
                if len(body["members"]) < 2:
                    gone.add(name)
            else:
                needed += [member["of"] for member in body.get("members", ())]
            if gone.intersection(needed):
                gone.add(name)
        if not gone:
            return
        questions = self.table.get("questions", [])
        kept = [question for question in questions if not gone & {question["a"], question["b"]}]
        if gone == set(learners) or (questions and questions[0] not in kept):
            raise InputError(f"Nothing could be compared: {reason}.")
        self.note(f"Left out {', '.join(name for name in learners if name in gone)}: {reason}.")
        self.table["learners"] = {name: body for name, body in learners.items() if name not in gone}
        if questions:
            self.table["questions"] = kept

    def use_pixels(self, backbone: str) -> None:
        for body in self.table["learners"].values():
            if body.get("features") == backbone:
                del body["features"]

    def check_replaceable(self) -> None:
        if self.path.exists():
            header, _, body = self.path.read_text("utf-8", errors="replace").partition("\n")
            if header != HEADER + digest(body)[:8]:
                raise InputError(f"{self.path} has your edits. Choose another --out, or add --force to replace it.")

    def save(self) -> None:
        body = self._text()
        with replacing(self.path) as scratch:
            scratch.write_text(f"{HEADER}{digest(body)[:8]}\n{body}", "utf-8")

    def _text(self) -> str:
        return tomli_w.dumps(with_none_words(self.table))


def protocol_for(inputs: Inputs) -> tuple[str, dict[str, Any]]:
    """Its name and its table, before any further fits."""
    layout = inputs.layout
    if layout.official_test.any():
        return "test", {"kind": "fixed", "seeds": 3}
    if len(layout.labels) > KFOLD_ROWS:
        return "holdout", {"kind": "holdout", "seeds": 3}
    folds = possible_folds(layout)
    return "cv", {"kind": "kfold", "folds": folds, "repeats": 1}


def possible_folds(layout: Layout) -> int:
    return int(np.clip(min(independent_counts(layout.labels, layout.units).values()), 2, FOLDS))


def relative_name(source: str, folder: Path) -> str:
    """A path as the study file must give it; the name of a dataset stays as it is."""
    return Path(os.path.relpath(source, folder)).as_posix() if Path(source).exists() else source
