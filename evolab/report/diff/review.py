"""Two reports of each study, lined up learner by learner and judged."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from evolab.report.analysis import lead_metric, scored
from evolab.report.diff.gate import ScoreChange, judge
from evolab.report.diff.pairing import Pair, Tested, pair_up
from evolab.report.diff.row_map import RowMap, map_rows
from evolab.report.diff.sides import Folders
from evolab.report.record import Evidence, read_evidence, read_results
from evolab.study.definition.schema import Study, table_of


@dataclass(frozen=True)
class Side:
    """One report."""

    results: dict[str, Any]
    evidence: Evidence

    @property
    def learners(self) -> dict[str, list[str]]:
        """Each learner that has a result, with the protocols under which it has one."""
        found: dict[str, list[str]] = {}
        for protocol, learners in self.evidence.outcomes.items():
            for name in learners:
                found.setdefault(name, []).append(protocol)
        return found

    def leaks(self, protocol: str) -> bool:
        """Whether the protocol tests on training images on purpose."""
        return self.evidence.record.protocols[protocol].leaks

    def tested(self, protocol: str) -> dict[str, Tested]:
        """Each learner's results, without the test images that it had trained on."""
        design, results = scored(self.evidence, protocol)
        found = {name: Tested(design.first(len(own)), own) for name, own in results.items()}
        if self.leaks(protocol):
            unseen = [~leaked for leaked in self.evidence.leaks[protocol]]
            found = {name: own.where(unseen[: len(own.results)]) for name, own in found.items()}
        return {name: own for name, own in found.items() if own.results}


@dataclass(frozen=True)
class Review:
    """A study that has a report on both sides. Protocols go by their new names."""

    old: Side
    new: Side
    row_map: RowMap
    protocols: dict[str, str]  # the old name of each one that both sides have
    renamed: dict[str, str]  # the new name of each learner that has one
    pairs: dict[tuple[str, str], Pair]  # by protocol and learner
    changes: dict[tuple[str, str], ScoreChange] = field(default_factory=dict)  # of the pairs that are not unchanged

    @property
    def old_names(self) -> list[str]:
        """The learners that had a result, by their new names."""
        return [self.renamed.get(name, name) for name in self.old.learners]

    @property
    def failed(self) -> list[str]:
        """The learners that had a result, and now fail or are left out under a protocol where they did not."""
        before, after = (side.evidence.record.protocols for side in (self.old, self.new))
        known = {(now, name) for now, was in self.protocols.items() for name in before[was].failures}
        names = [name for now, facts in after.items() for name in facts.failures if (now, name) not in known]
        return [name for name in self.old_names if name in names]

    @property
    def uncompared(self) -> list[str]:
        """The learners in which a loss would go unnoticed. A removed one counts only if nothing else lines up."""
        kept = self.new.learners.keys() if self.pairs else self.old.learners.keys()
        return [name for name in self.old.learners if name in kept - set(self.failed) and not self._is_compared(name)]

    @property
    def fails(self) -> bool:
        """Whether the gate stops this study."""
        return bool(self.failed or self.uncompared) or any(change.fails for change in self.changes.values())

    def is_leaky(self, protocol: str) -> bool:
        """Whether it leaks on either side."""
        return self.new.leaks(protocol) or self.old.leaks(self.protocols[protocol])

    def _is_compared(self, learner: str) -> bool:
        """A leaky protocol has too few unseen images to stand in for an honest one."""
        was_honest = not all(map(self.old.leaks, self.old.learners[learner]))
        return any(name == learner and not (was_honest and self.is_leaky(protocol)) for protocol, name in self.pairs)


@dataclass(frozen=True)
class Diff:
    """All studies of a diff, by name."""

    reviews: dict[str, Review]
    added: dict[str, Side]
    removed: list[str]
    nothing_compared: bool  # no study has a report on both sides, and these are not a project's first reports

    @property
    def stopped(self) -> list[str]:
        """The studies that fail the gate."""
        return [name for name, review in self.reviews.items() if review.fails]

    @property
    def fails(self) -> bool:
        """Whether the gate does."""
        return self.nothing_compared or bool(self.stopped)


def diff_reports(folders: Folders, max_drop: float | None = None) -> Diff:
    """Without a `max_drop`, each learner's limit follows from its luck."""
    both = {name: (old, new) for name, (old, new) in folders.pairs.items() if old and new}
    reviews = {
        name: _lined_up(_read(old), _read(new))
        for name, (old, new) in both.items()
        if folders.named or read_results(old) != read_results(new)
    }
    changed = [(own, key) for own in reviews.values() for key, pair in own.pairs.items() if not pair.unchanged]
    for review, key in changed:
        metric, margin = lead_metric(review.new.evidence), review.new.evidence.study.margin
        review.changes[key] = judge(review.pairs[key], metric, margin, len(changed), max_drop)
    added = {name: _read(new) for name, (old, new) in folders.pairs.items() if new and not old}
    removed = [name for name, (_, new) in folders.pairs.items() if not new]
    first_reports = bool(added) and not removed and not folders.named
    return Diff(reviews, added, removed, not both and not first_reports)


def _read(folder: Path) -> Side:
    return Side(read_results(folder), read_evidence(folder))


def _lined_up(old: Side, new: Side) -> Review:
    row_map, protocols = map_rows(old.evidence, new.evidence), dict(_counterparts(old.evidence, new.evidence))
    pairs, renamed = {}, _renamed(old.evidence.study, new.evidence.study)
    for now, was in protocols.items():
        before = {renamed.get(name, name): own for name, own in old.tested(was).items()}
        for name, after in new.tested(now).items():
            if name in before and (pair := pair_up(before[name], after, row_map)):
                pairs[now, name] = pair
    return Review(old, new, row_map, protocols, renamed, pairs)


def _renamed(old: Study, new: Study) -> dict[str, str]:
    """Where one learner of a kind has gone and one has come, it is taken to be the same."""
    gone = {name: table.kind for name, table in old.learners.items() if name not in new.learners}
    come = {name: table.kind for name, table in new.learners.items() if name not in old.learners}
    single = [kind for kind in gone.values() if [*gone.values()].count(kind) == [*come.values()].count(kind) == 1]
    return {was: now for was, kind in gone.items() for now in come if come[now] == kind and kind in single}


def _counterparts(old: Evidence, new: Evidence) -> Iterator[tuple[str, str]]:
    """By name. A protocol that has become a learning curve, or the reverse, is found at the point of its own size."""
    before = old.record.protocols
    points = {(table_of(name), facts.settings.get("per_class")): name for name, facts in before.items()}
    for name, facts in new.record.protocols.items():
        was = name if name in before else points.get((table_of(name), facts.settings.get("per_class")))
        if was:
            yield name, was
