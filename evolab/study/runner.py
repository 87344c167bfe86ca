"""Running a study: plan its trials, take what the store has, and compute the rest."""

from collections.abc import Iterator
from contextlib import closing
from itertools import chain, zip_longest

import numpy as np

from evolab.errors import InputError
from evolab.study.definition.declarations import IMPORTED
from evolab.study.definition.resolving import blaming, resolve_specs
from evolab.study.definition.specs import Spec, check_spec
from evolab.study.definition.study_file import StudyFile
from evolab.study.executors.batching import head_starts
from evolab.study.executors.extraction import fill_feature_cache
from evolab.study.executors.jobs import START_SECONDS, Executor, Failure, Job, work
from evolab.study.external.imported import aimed, importer
from evolab.study.inputs import Inputs
from evolab.study.joining import Join, run_join
from evolab.study.limits import check_size
from evolab.study.plan import Planner, parts_of
from evolab.study.progress import Progress, say
from evolab.study.protocols.splitting import make_splits
from evolab.study.store import Store
from evolab.study.trial import Task, Trial, TrialData, run_task

OUT_OF_TIME = Failure("the time budget ran out", not_run=True)


class Run:
    """A planned study, and the trials that it has so far."""

    def __init__(self, file: StudyFile, inputs: Inputs, device: str) -> None:
        self.file, self.inputs, self.device = file, inputs, device
        check_size(file.study, int(np.sum(~inputs.layout.official_test)), len(inputs.dataset.classes))
        self.specs = resolve_specs(file)
        self.protocols = make_splits(file.study, inputs.layout, file.options.confirm)
        metric = file.study.metric_for(inputs.audit.imbalanced)
        self.planner = Planner(file.study, inputs.dataset, inputs.trial_data, device, metric)
        self.plan = self.planner.plan(self.specs, self.protocols)
        self._store = Store()
        self.trials = {key: trial for key in self.plan.tasks if (trial := self._store.get(key))}
        self.cached = frozenset(self.trials)
        self.failures: dict[str, Failure] = {}

    def missing(self) -> list[Task]:
        """The tasks that have neither a trial nor a failure yet."""
        return [task for key, task in self.plan.tasks.items() if key not in self.trials and key not in self.failures]

    def failure_of(self, protocol: str, learner: str) -> Failure | None:
        """The first failure among the trials that this learner needs in this protocol."""
        parts = [part for runs in self.plan.runs[protocol][learner] for run in runs for part in parts_of(run)]
        return next((self.failures[part.key] for part in parts if part.key in self.failures), None)

    def check_learners(self, executor: Executor) -> None:
        """Refuse bad parameters before anything trains. A learner whose trials are all stored has none."""
        owners = {self.plan.owners[task.key] for task in self.missing()}
        specs = {name: spec for name, spec in self.specs.items() if name in owners}
        limit = self.file.study.time_limit and self.file.study.time_limit + START_SECONDS
        # Every worker does it, so that they all import their libraries at the same time.
        copies = min(executor.slots, len(self.missing()))
        answers = list(executor.run([Job(_check_specs, specs, limit)] * copies))
        if any(answer and not answer.refused for _, answer in answers):
            # One of them broke. Its trials will fail alone, but the others' parameters are still to be checked.
            answers = list(executor.run(Job(_check_specs, {name: spec}, limit) for name, spec in specs.items()))
        for job, answer in answers:
            if answer and answer.refused:
                raise InputError(answer.cause)
            if answer:
                say(f"Cannot make {', '.join(job.argument)}: {answer.cause}")

    def complete(self, executor: Executor, deadline: float | None = None) -> None:
        """Compute and store the missing trials. Those unfinished at `deadline` fail with OUT_OF_TIME."""
        fits = [task for task in self.missing() if not isinstance(task, Join) and task.spec.kind != IMPORTED]
        if fits:
            self.check_learners(executor)
            if self.inputs.dataset.images.ndim == 4:
                self.failures |= fill_feature_cache(executor, fits, self.device, deadline)
            self._fit(executor, [task for task in fits if task.key not in self.failures], deadline)
        imported = importer(self.inputs.trial_data.classes)
        for task in self.missing():
            if task.spec.kind == IMPORTED:
                with blaming(self.plan.owners[task.key]):
                    self._keep(task, aimed(self.inputs.trial_data, task, imported(task, self.planner.fit_id(task))))
            elif not isinstance(task, Join):
                self.failures[task.key] = OUT_OF_TIME
            elif all(part.key in self.trials for part in task.parts):
                self._keep(task, work(self.inputs.trial_data, Job(self._join, task), "cpu"))

    def _join(self, data: TrialData, join: Join) -> Trial:
        return run_join(data, join, [self.trials[part.key] for part in join.parts])

    def _fit(self, executor: Executor, tasks: list[Task], deadline: float | None) -> None:
        owners, limit = self.plan.owners, self.file.study.time_limit
        starts = head_starts(executor, tasks, limit, deadline)
        queues: dict[str, list[Task]] = {}
        for task in tasks:
            queues.setdefault(owners[task.key], []).append(task)
        # Learners take turns, so that the time left is soon known; under a deadline, earlier ones finish first.
        order = chain(*queues.values()) if deadline else filter(None, chain(*zip_longest(*queues.values())))
        failed: list[tuple[Spec, Failure]] = []
        users = self._users()
        lost: set[tuple[str, str]] = set()

        def jobs() -> Iterator[Job]:
            for task in order:
                failure = next((failure for spec, failure in failed if spec == task.spec), None)
                if failure and users[task.key] <= lost:  # it would probably fail too, and no result needs it
                    self.failures[task.key] = failure
                    progress.advance(owners[task.key], None)
                else:
                    yield Job(starts[task.key].run_task if task.key in starts else run_task, task, limit)

        with closing(Progress("trials", [owners[task.key] for task in tasks], executor.slots)) as progress:
            for job, answer in executor.run(jobs(), deadline):
                self._keep(job.argument, answer)
                if isinstance(answer, Failure):
                    failed.append((job.argument.spec, answer))
                    lost |= users[job.argument.key]
                progress.advance(owners[job.argument.key], getattr(answer, "seconds", None))

    def _users(self) -> dict[str, set[tuple[str, str]]]:
        """By key, each (protocol, learner) whose result needs that trial."""
        users: dict[str, set[tuple[str, str]]] = {}
        for protocol, learners in self.plan.runs.items():
            for name, runs in learners.items():
                for part in chain.from_iterable(map(parts_of, chain(*runs))):
                    users.setdefault(part.key, set()).add((protocol, name))
        return users

    def _keep(self, task: Task, answer: Trial | Failure) -> None:
        if isinstance(answer, Failure):
            if answer.trace and answer not in self.failures.values():
                say(f"{self.plan.owners[task.key]} raised an error:\n{answer.trace}")
            self.failures[task.key] = answer
        else:
            self._store.put(task.key, answer)
            # Read back, so that a fresh trial and a cached one are the same to the last bit.
            self.trials[task.key] = self._store.get(task.key) or answer


def _check_specs(data: TrialData, specs: dict[str, Spec]) -> None:
    for name, spec in specs.items():
        with blaming(name):
            check_spec(spec)
