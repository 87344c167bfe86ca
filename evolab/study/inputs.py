"""A study's data: its own, or the declared stand-in."""

from dataclasses import dataclass
from functools import cached_property

import msgspec
import numpy as np

from evolab.data.audit.findings import REASONS, Audit, Related, audit
from evolab.data.audit.links import rows_sharing
from evolab.data.audit.names import signed_source
from evolab.data.audit.subject_names import subject_of
from evolab.data.dataset import Dataset, lot_of
from evolab.data.load import load
from evolab.data.named.catalogue import NAMED
from evolab.errors import UnavailableError
from evolab.study.definition.study_file import StudyFile
from evolab.study.progress import say
from evolab.study.protocols.layout import Layout
from evolab.study.trial import TrialData

SKIPPED_SHOWN = 20


@dataclass(frozen=True)
class Inputs:
    """A study's dataset, with what the audit has found in it."""

    dataset: Dataset
    audit: Audit
    stands_in_for: str | None = None

    @property
    def layout(self) -> Layout:
        """What the protocols need to know of the data."""
        split = self.dataset.split
        if split is None:
            test = np.zeros(len(self.dataset.labels), bool)
        else:
            test = split == ("test" if "test" in split else "validation")
        return Layout(self.dataset.labels, self.audit.units, test, self.dataset.classes, self._lots)

    @cached_property
    def _lots(self) -> np.ndarray | None:
        """Files that are named after one subject or one photo draw one lot: each more is a chance of being sealed."""
        dataset = self.dataset
        if dataset.lots is None or dataset.groups is not None or not dataset.auto_group:
            return dataset.lots
        sources = ((subject_of(name) if self.by_subject else None) or signed_source(name) for name in dataset.names)
        pairs = zip(sources, dataset.lots, strict=True)
        return np.array([lot_of(source) if source else lot for source, lot in pairs], np.uint32)

    @cached_property
    def by_subject(self) -> bool:
        """Whether the audit has grouped files by the subjects that their names give."""
        return any(each.reason == REASONS["subjects"] for each in self.audit.related)

    @property
    def groupings(self) -> list[Related]:
        """The user's own groups, then the audit's."""
        groups = self.dataset.groups
        own = () if groups is None else rows_sharing(groups)
        return [*([Related(self.dataset.grouped_by, own)] if own else []), *self.audit.related]

    @property
    def trial_data(self) -> TrialData:
        """What the workers need of the data."""
        return TrialData(self.dataset.images, self.dataset.labels, self.audit.units, len(self.dataset.classes))


def load_dataset(file: StudyFile, name: str | None = None) -> Dataset:
    """Load the study's data, or else the data `name` with the same settings."""
    settings = msgspec.structs.asdict(file.study.data)
    del settings["stand_in"]
    own = settings.pop("name")
    name = name or own
    return load(
        name if name in NAMED or name == file.options.data else file.locate(name),
        **settings,
        lots=bool(file.study.sealed),
    )


def load_inputs(file: StudyFile) -> Inputs:
    """Load and audit the study's data, or its stand-in if the data is unavailable. Say what was grouped."""
    data, stands_in_for = file.study.data, None
    try:
        dataset = load_dataset(file)
    except UnavailableError as error:
        if not data.stand_in or file.options.data or any(c.startswith("data.name") for c in file.options.set):
            raise
        say(f"{error}\nRunning on the stand-in {data.stand_in} instead: the results say nothing about {data.name}.")
        dataset, stands_in_for = load_dataset(file, data.stand_in), data.name
    name_skipped(dataset)
    inputs = Inputs(dataset, audit(dataset), stands_in_for)
    for each in inputs.groupings:
        count, noun = sum(map(len, each.sets)), "rows" if dataset.columns else "images"
        example = ", ".join(dataset.names[row] for row in each.sets[0][:3])
        say(
            f"{count:,} {noun} were grouped because {each.reason}, such as {example}. "
            "Each group stays on one side of every split."
        )
    return inputs


def name_skipped(dataset: Dataset) -> None:
    """Say which files could not be read, and why."""
    for skipped in dataset.skipped[:SKIPPED_SHOWN]:
        say(f"Skipped {skipped.name}: {skipped.reason}")
    if len(dataset.skipped) > SKIPPED_SHOWN:
        say(f"Skipped {len(dataset.skipped) - SKIPPED_SHOWN} more; `evolab inspect` names them all.")
