"""The trials that a study needs, each under a key that covers all that can change its result."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec.structs import replace

from evolab.data.dataset import Dataset
from evolab.fingerprints import digest
from evolab.learners.seeds import replica_seeds
from evolab.machine import process_memory
from evolab.study.definition.declarations import declared
from evolab.study.definition.resolving import blaming
from evolab.study.definition.schema import Study
from evolab.study.definition.specs import Spec, shell
from evolab.study.identity.revisions import Method, method_of
from evolab.study.identity.sources import code_of, named_files, versions
from evolab.study.joining import Join
from evolab.study.limits import check_limits
from evolab.study.protocols.layout import Split, Splits
from evolab.study.trial import Task, TrialData


@dataclass(frozen=True)
class Plan:
    """All tasks of a study."""

    runs: dict[str, dict[str, list[list[Task]]]]  # protocol, learner, split, replica
    tasks: dict[str, Task]  # by key; an ensemble comes after its parts
    owners: dict[str, str]  # the learner id that each key is counted under


def parts_of(task: Task) -> Iterator[Task]:
    """`task` and all that it is joined from."""
    if isinstance(task, Join):
        for part in task.parts:
            yield from parts_of(part)
    yield task


class Planner:
    """Makes the tasks of a study, and computes their keys."""

    def __init__(self, study: Study, dataset: Dataset, data: TrialData, device: str, metric: str) -> None:
        self.study, self.dataset, self.data, self.metric = study, dataset, data, metric
        self.defaults: dict[str, Any] = {"device": device, "n_jobs": study.threads}
        self._methods: dict[str, Method] = {}
        self._identities: dict[str, str] = {}
        self._trials = self._bytes = 0
        self._memory = process_memory()

    def plan(self, specs: dict[str, Spec], protocols: dict[str, Splits]) -> Plan:
        """A task for each learner on each of its splits, and for each fit that an ensemble needs."""
        fits = sum(count * _least_fits(specs[name]) for p in protocols.values() for name, count in p.learners.items())
        check_limits(fits, 0, self._memory)
        plan = Plan({}, {}, {})
        names = {digest(spec): name for name, spec in reversed(specs.items())}
        for protocol, splits in protocols.items():
            plan.runs[protocol] = {name: [] for name in splits.learners}
            for index, split in enumerate(splits.splits):
                roots = {}
                for name in splits.learners:
                    with blaming(name):
                        roots[name] = self._task(specs[name], split, True, self.study.report.activations and not index)
                parts = [part for root in roots.values() for part in parts_of(root)]
                for name, root in roots.items():
                    if index >= splits.learners[name]:
                        continue
                    # A learner is judged by all of its seeds that ensembles fit, not by whichever came first.
                    replicas = {p.key: p for p in parts if p.test is split.test and p.spec == root.spec}
                    runs = list(({root.key: root} | replicas).values())
                    plan.runs[protocol][name].append(runs)
                    for part in (part for run in runs for part in parts_of(run)):
                        plan.tasks.setdefault(part.key, part)
                        plan.owners.setdefault(part.key, names.get(digest(part.spec), name))
        return plan

    def fit_id(self, split: Split | Task) -> str:
        """Names the images that a fit learns from and predicts, their training labels, and its seed."""
        train, test = split.train, split.test
        arrays = (self.dataset.digests[train], self.data.labels[train], self.data.groups(train))
        contents = [digest(array.tobytes()) for array in (*arrays, self.dataset.digests[test])]
        # The letters keep a spreadsheet from reading it as a number.
        return "fit" + digest([contents, self.data.samples.shape[1:], self.data.classes, split.seed])[:20]

    def method_of(self, spec: Spec) -> Method:
        """As it was when it was planned, which an edit during the run does not change."""
        return self._methods[digest(spec)]

    def _task(self, spec: Spec, split: Split, watched: bool, activations: bool) -> Task:
        self._trials += 1
        self._bytes += 8 * (len(split.train) + len(split.test)) + 4 * len(split.test) * self.data.classes
        check_limits(self._trials, self._bytes, self._memory)
        activations = activations and watched
        truth = digest(self.data.labels[split.test].tobytes()) if watched else None
        covered = [self._identity(spec), self.fit_id(split), truth, activations, self.metric, split.curve_rows]
        shared = (spec, split.train, split.test, split.seed, self.defaults, watched, activations, self.metric)
        if not spec.joins:
            return Task(digest(covered), *shared, split.curve_rows)
        fits = shell(spec).plan(self.data.labels[split.train], self.data.groups(split.train), split.seed)
        seeds = replica_seeds(split.seed, spec.members, [member.joins for member in spec.members])
        parts = []
        for fit in fits:
            member, held_out = spec.members[fit.member], split.train[fit.held_out]
            plain = fit.votes and not len(held_out) and np.array_equal(fit.rows, np.arange(len(split.train)))
            test = held_out
            if fit.votes:
                test = split.test if plain else np.r_[split.test, held_out]
            member = replace(member, parameters=member.parameters | fit.overrides)
            inner = Split(split.train[fit.rows], test, seeds[fit.member], split.curve_rows)
            parts.append(self._task(member, inner, watched and plain and inner.seed == split.seed, activations))
        return Join(digest([covered, [part.key for part in parts]]), *shared, None, tuple(fits), tuple(parts))

    def _identity(self, spec: Spec) -> str:
        known = digest(spec)
        if known not in self._identities:
            code = code_of(spec)
            self._methods[known] = method_of(spec)
            uses_torch = "torch" in code.libraries or any(declared(part.kind).uses_torch for part in spec.walk())
            defaults = self.defaults if uses_torch else self.defaults | {"device": None}
            files = list(named_files(spec).values())
            self._identities[known] = digest([known, code.digest, versions(code.libraries), files, defaults])
        return self._identities[known]


def _least_fits(spec: Spec) -> int:
    counts = {id(member): _least_fits(member) for member in {id(m): m for m in spec.members}.values()}
    return sum(counts[id(member)] for member in spec.members) or 1
