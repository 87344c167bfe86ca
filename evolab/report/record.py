"""The facts that a report keeps. Every number and sentence in it is a function of these and the predictions."""

import io
import json
import zipfile
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from evolab.errors import InputError
from evolab.learners.declaration import ResultTable, Table
from evolab.report.format1.migration import migrated
from evolab.report.identities import Identities
from evolab.stats.diversity import LossSplit
from evolab.stats.intervals import Interval
from evolab.stats.outcomes import Outcomes
from evolab.study.definition.options import Options
from evolab.study.definition.schema import Study, parse_study
from evolab.study.protocols.kinds import ROUNDS
from evolab.study.protocols.layout import Layout

FORMAT = 4
README, RESULTS = "README.md", "results.json"
ROWS = "predictions/rows.npz"
IDENTITIES = "predictions/identities.npz"
FLAT_DEPTH, FLAT_LENGTH = 4, 500  # so that a learner's scores, or a comparison, are one line of results.json


class Grouped(Struct, frozen=True):
    """The images that were grouped for one reason."""

    reason: str  # completes "N images were grouped because ..."
    samples: int
    groups: int
    examples: list[list[int]]  # the first rows of a few groups


class DataFacts(Struct, frozen=True, omit_defaults=True):
    """The dataset and its audit."""

    name: str
    fingerprint: str
    samples: int
    classes: list[str]
    shape: list[int]
    class_counts: list[int]
    imbalanced: bool
    family: str | None
    stands_in_for: str | None
    skipped: list[tuple[str, str]]
    duplicates: list[list[int]]  # the rows of each set of copies
    conflicts: list[list[int]]
    grouped: list[Grouped] = []
    one_scene: list[str] = []  # classes most of whose images show one scene


class EnsembleFacts(Struct, frozen=True):
    """An ensemble's members, scored on the rows, with the weights and in the metric of the leaderboard."""

    alone: list[float]  # each member's score
    ceiling: Interval  # of a perfect choice among them
    split: LossSplit
    by_size: dict[int, Interval]  # by number of members; empty if it needs all of them


class LearnerFacts(Struct, frozen=True, omit_defaults=True):
    """One learner's size and tables under one protocol, as means over the splits."""

    parameters: int
    operations: int
    training_operations: int
    candidates: int  # settings tried on the training rows
    overlaps: list[str]
    tables: dict[str, Table]
    declared: tuple[ResultTable, ...] = ()  # how a plug-in wants its tables shown
    malformed: dict[str, str] = {}  # the fault of each table that could not be kept
    search_losses: list[float] = []  # where its search ended on each split; this alone is not a mean
    ensemble: EnsembleFacts | None = None  # formats 1 to 3 have none


class Failed(Struct, frozen=True):
    """Why a learner has no result."""

    cause: str
    not_run: bool


class ProtocolFacts(Struct, frozen=True):
    """One protocol's splits and learners."""

    kind: str
    settings: dict[str, int | float]
    splits: str  # fingerprint of the rows
    seeds: list[int]
    train_sizes: list[int]
    test_sizes: list[int]
    learners: dict[str, LearnerFacts]
    failures: dict[str, Failed]

    @property
    def leaks(self) -> bool:
        """Whether it tests on copies of its training images, on purpose."""
        return self.kind == "duplicated"

    @property
    def rounds_setting(self) -> str:
        """The setting that gives it more fits: "repeats", "seeds" or "draws"."""
        return ROUNDS.get(self.kind, "seeds")


class Record(Struct, frozen=True):
    """What was run, and on what."""

    evolab: str  # the version that ran the study
    study: str
    source: str
    options: Options
    definition: dict[str, Any]
    revisions: dict[str, int]  # of the built-in learners, and of evolab's other parts that the results rest on
    plugins: dict[str, str]  # by learner, a fingerprint of the user's own source
    data: DataFacts
    protocols: dict[str, ProtocolFacts]
    names: dict[int, str]  # of the rows that the report mentions
    inputs: dict[str, str]  # fingerprints of files that the study names
    pictures: list[str]

    def revision_of(self, part: str) -> int:
        """The revision that a learner or another part had."""
        return self.revisions.get(part, 1)  # format 1 names only its learners


@dataclass(frozen=True)
class Evidence:
    """A record with its predictions: all that a report follows from."""

    record: Record
    layout: Layout
    tests: dict[str, list[np.ndarray]]  # by protocol, each split's test rows
    leaks: dict[str, list[np.ndarray]]  # and which of them the training rows gave away
    outcomes: dict[str, dict[str, list[Outcomes]]]
    identities: Identities | None = None  # formats 1 and 2 have none

    @cached_property
    def study(self) -> Study:
        """The study as it was run."""
        return parse_study(self.record.definition)

    @property
    def noun(self) -> str:
        """What the samples are called."""
        return "row" if len(self.record.data.shape) == 1 else "image"

    def prediction_files(self) -> dict[str, bytes]:
        """One file a learner, so that changing one leaves the others' bytes alone."""
        layout = self.layout
        # Stored as differences, rising row numbers compress to almost nothing.
        rows = {"labels": layout.labels, "units": np.diff(layout.units, prepend=0), "official": layout.official_test}
        if layout.lots is not None:
            rows["lots"] = layout.lots
        files = {IDENTITIES: _packed(self.identities.arrays())} if self.identities else {}
        for protocol, learners in self.outcomes.items():
            rows[f"{protocol}.tests"] = np.diff(np.concatenate(self.tests[protocol]), prepend=0)
            rows[f"{protocol}.leaks"] = np.concatenate(self.leaks[protocol])
            for learner, results in learners.items():
                parts = [asdict(outcomes) for outcomes in results]
                joined = {name: np.concatenate([part[name] for part in parts], axis=1) for name in parts[0]}
                files[predictions_path(protocol, learner)] = _packed(joined)
        return {ROWS: _packed(rows)} | files


def predictions_path(protocol: str, learner: str) -> str:
    """Where a learner's predictions lie in the folder."""
    return f"predictions/{protocol}/{learner}.npz"


def read_results(folder: Path) -> dict[str, Any]:
    """A folder's results.json, in whichever format it has."""
    try:
        results = json.loads((folder / RESULTS).read_bytes())
        version = results["format"]
    except (FileNotFoundError, NotADirectoryError) as error:
        raise InputError(f"There is no report in {folder}: it has no {RESULTS}.") from error
    except (ValueError, KeyError, TypeError) as error:
        if b"\n<<<<<<<" in (folder / RESULTS).read_bytes():
            raise InputError(f"{folder / RESULTS} has a merge conflict. Run its study again with --force.") from error
        raise InputError(f"{folder / RESULTS} is damaged, or was not written by evolab.") from error
    if version not in range(1, FORMAT + 1):
        raise InputError(f"{folder} has report format {version}, and this evolab reads up to {FORMAT}. Upgrade evolab.")
    return results


def record_of(results: dict[str, Any]) -> Record:
    """The record in today's format, whichever `results` has."""
    facts = migrated(results["record"]) if results["format"] == 1 else results["record"]
    return msgspec.convert(facts | {"data": results["data"]}, Record, str_keys=True)


def read_evidence(folder: Path) -> Evidence:
    """The evidence of a stored report of any format."""
    results = read_results(folder)
    try:
        record = record_of(results)
        if any(Path(name).is_absolute() or ".." in Path(name).parts for name in results["files"]):
            raise KeyError("it lists a file outside its folder")
        rows = _unpacked(folder / ROWS)
        classes = tuple(record.data.classes)
        layout = Layout(rows["labels"], rows["units"].cumsum(), rows["official"], classes, rows.get("lots"))
        identities = Identities.from_arrays(_unpacked(folder / IDENTITIES)) if IDENTITIES in results["files"] else None
        evidence = Evidence(record, layout, {}, {}, {}, identities)
        for protocol, facts in record.protocols.items():
            cuts = np.cumsum(facts.test_sizes)[:-1]
            evidence.tests[protocol] = np.split(rows[f"{protocol}.tests"].cumsum(), cuts)
            evidence.leaks[protocol] = np.split(rows[f"{protocol}.leaks"], cuts)
            evidence.outcomes[protocol] = {}
            for learner in facts.learners:
                arrays = _unpacked(folder / predictions_path(protocol, learner))
                # Predictions from formats 1 to 3 have no sets, even in a report that was rendered again.
                joined = Outcomes(**arrays) if "set_losses" in arrays else Outcomes.without_sets(**arrays)
                own = cuts[cuts < joined.predicted.shape[1]]  # a learner may have run on the first splits only
                parts = zip(*(np.split(array, own, axis=1) for array in vars(joined).values()), strict=True)
                evidence.outcomes[protocol][learner] = [Outcomes(*part) for part in parts]
    except (msgspec.ValidationError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{folder / RESULTS} is damaged: {error}") from error
    return evidence


def to_json(value: Any, indent: str = "") -> str:
    """One key a line for readable diffs. A list of plain values, or a small table far down, takes a single line."""
    inner, flat = indent + " ", json.dumps(value, ensure_ascii=False, allow_nan=False)
    if len(indent) >= FLAT_DEPTH and len(flat) <= FLAT_LENGTH:
        return flat
    if isinstance(value, dict) and value:
        lines = [f"{inner}{to_json(str(key))}: {to_json(item, inner)}" for key, item in value.items()]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(value, list) and any(isinstance(item, dict | list) for item in value):
        return "[\n" + ",\n".join(inner + to_json(item, inner) for item in value) + f"\n{indent}]"
    return flat


def rounded(value: Any, digits: int) -> Any:
    """Plain data with floats cut to `digits` significant digits, and None for those that are not finite."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: rounded(item, digits) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [rounded(item, digits) for item in value]
    if isinstance(value, float):
        return float(f"{round(value, 12) + 0.0:.{digits}g}") if np.isfinite(value) else None
    return value


def _packed(arrays: dict[str, np.ndarray]) -> bytes:
    buffer = io.BytesIO()
    np.savez_compressed(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def _unpacked(path: Path) -> dict[str, np.ndarray]:
    try:
        with path.open("rb") as file:
            return dict(np.load(file))
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is missing or damaged.") from error
