"""The trials that a study needs, each under a key that covers all that can change its result."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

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
from evolab.study.identity.sources import Code, code_of, named_files, versions
from evolab.study.joining import Agenda, Join
from evolab.study.limits import check_limits
from evolab.study.protocols.layout import Split, Splits
from evolab.study.trial import Task, TrialData

if TYPE_CHECKING:
    from evolab.learners.composite import Fit


@dataclass(frozen=True)
class Plan:
    """The tasks of a study that are known so far. A search adds more as its results come in."""

    runs: dict[str, dict[str, list[list[Task]]]] = field(default_factory=dict)  # protocol, learner, split, replica
    tasks: dict[str, Task] = field(default_factory=dict)  # by key
    owners: dict[str, str] = field(default_factory=dict)  # the learner id that each key is counted under
    joins: dict[str, dict[str, Join]] = field(default_factory=dict)  # by key, the joins that it is a part of
    names: dict[str, str] = field(default_factory=dict)  # learner ids by the digests of their specs

    def add(self, task: Task, owner: str, whole: Join | None = None) -> list[Task]:
        """Enter `task`, which may be a part of `whole`, and its own parts. Returns those that are new, parts first."""
        joins = self.joins.setdefault(task.key, {})
        if whole:
            joins[whole.key] = whole
        if task.key in self.tasks:
            return []
        new = []
        if isinstance(task, Join):
            new = [each for part in task.parts for each in self.add(part, owner, task)]
        self.tasks[task.key] = task
        self.owners[task.key] = self.names.get(digest(task.spec), owner) if task.targets is None else owner
        return [*new, task]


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
        self._sources: dict[str, tuple[Code, Method]] = {}
        self._joins: dict[str, Join] = {}
        self._trials = self._bytes = 0
        self._memory = process_memory()

    def plan(self, specs: dict[str, Spec], protocols: dict[str, Splits]) -> Plan:
        """A task for each learner on each of its splits, and for the first round of each ensemble and search."""
        fits = 0
        for splits in protocols.values():
            for name, count in splits.learners.items():
                with blaming(name):
                    fits += count * _least_fits(specs[name])
        check_limits(fits, 0, self._memory)
        plan = Plan(names={digest(spec): name for name, spec in reversed(specs.items())})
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
                    replicas = {p.key: p for p in parts if p.spec == root.spec and _same_rows(p, root)}
                    runs = list(({root.key: root} | replicas).values())
                    plan.runs[protocol][name].append(runs)
                    for run in runs:
                        plan.add(run, name)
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

    def _task(
        self,
        spec: Spec,
        split: Split,
        watched: bool,
        activations: bool,
        may_fail: bool = False,
        targets: np.ndarray | None = None,
    ) -> Task:
        self._trials += 1
        self._bytes += 8 * (len(split.train) + len(split.test)) + 4 * len(split.test) * self.data.classes
        check_limits(self._trials, self._bytes, self._memory)
        activations = activations and watched
        truth = digest(self.data.labels[split.test].tobytes()) if watched else None
        covered = [
            self._identity(spec),
            self.fit_id(split),
            truth,
            activations,
            self.metric,
            split.curve_rows,
            may_fail,
            None if targets is None else digest(targets.tobytes()),
        ]
        shared = (spec, split.train, split.test, split.seed, self.defaults, watched, activations, self.metric)
        if not spec.joins:
            return Task(digest(covered), *shared, split.curve_rows, may_fail, targets)
        members = spec.fitted
        seeds = replica_seeds(split.seed, members, [member.joins for member in members])

        def part(fit: "Fit") -> Task:
            held_out, seed = split.train[fit.held_out], seeds[fit.member] if fit.seed is None else fit.seed
            plain = fit.votes and not len(held_out) and np.array_equal(fit.rows, np.arange(len(split.train)))
            test = held_out
            if fit.votes:
                test = split.test if plain else np.r_[split.test, held_out]
            member = replace(members[fit.member], parameters=members[fit.member].parameters | fit.overrides)
            inner = Split(split.train[fit.rows], test, seed, split.curve_rows)
            watches = watched and plain and seed == split.seed
            return self._task(member, inner, watches, activations, may_fail or fit.may_fail, fit.targets)

        composite, labels = shell(spec), self.data.labels[split.train]
        rounds = composite.plan_rounds(labels, self.data.groups(split.train), split.seed, self.metric)
        agenda = Agenda(composite, rounds, part)
        # Later rounds follow from the results of the first. Joins under one key must share them.
        key = digest([covered, [task.key for task in agenda.parts]])
        return self._joins.setdefault(key, Join(key, *shared, None, may_fail, agenda=agenda))

    def _identity(self, spec: Spec) -> str:
        known = digest(spec)
        if known not in self._identities:
            code, self._methods[known] = self._source(spec)
            uses_torch = "torch" in code.libraries or any(declared(part.kind).uses_torch for part in spec.walk())
            defaults = self.defaults if uses_torch else self.defaults | {"device": None}
            files = list(named_files(spec).values())
            self._identities[known] = digest([known, code.digest, versions(code.libraries), files, defaults])
        return self._identities[known]

    def _source(self, spec: Spec) -> tuple[Code, Method]:
        """Numbers name no code, so the candidates of a search read their source files once."""
        others = {name: value for name, value in spec.parameters.items() if not isinstance(value, int | float)}
        known = digest(replace(spec, parameters=others))
        if known not in self._sources:
            self._sources[known] = code_of(spec), method_of(spec)
        return self._sources[known]


def _same_rows(one: Task, other: Task) -> bool:
    return np.array_equal(one.train, other.train) and np.array_equal(one.test, other.test)


def _least_fits(spec: Spec) -> int:
    counts = {id(member): _least_fits(member) for member in {id(m): m for m in spec.members}.values()}
    fits = sum(counts[id(member)] for member in spec.members) or 1
    return fits * shell(spec).most_fits() if spec.tune else fits
