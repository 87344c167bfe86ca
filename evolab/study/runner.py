"""Running a study: plan its trials, take what the store has, and compute the rest."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain, zip_longest

import numpy as np

from evolab.errors import InputError
from evolab.study.definition.declarations import IMPORTED
from evolab.study.definition.resolving import blaming, resolve_specs
from evolab.study.definition.specs import Spec, check_for_data, check_spec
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
from evolab.study.trial import Task, Trial, TrialData, lost_trial, run_task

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
        self.trials: dict[str, Trial] = {}
        self.failures: dict[str, Failure] = {}
        self.broken: set[str] = set()  # the learners that `check_learners` could not make
        self._look_up(self.plan.tasks.values())
        self._advance(self._joins(), joining=False)
        self.cached = frozenset(self.trials)

    def missing(self) -> list[Task]:
        """The tasks that have neither a trial nor a failure yet."""
        return [task for key, task in self.plan.tasks.items() if key not in self.trials and key not in self.failures]

    def to_come(self) -> Counter[str]:
        """By learner id, about how many more trials the searches will ask for. They are not in the plan yet."""
        counts = Counter[str]()
        for join in self._joins():
            if join.to_come and not any(part.key in self.failures for part in parts_of(join)):
                counts[self.plan.owners[join.key]] += join.to_come
        return counts

    def summary(self) -> str:
        """How many trials it has, in words."""
        known, later = f"{len(self.plan.tasks)} trials, {len(self.cached)} of them cached", self.to_come().total()
        return f"{known}, and about {later} more that follow from their results." if later else f"{known}."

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
                self.broken.update(job.argument)
                say(f"Cannot make {', '.join(job.argument)}: {answer.cause}")

    def complete(self, executor: Executor, deadline: float | None = None) -> None:
        """Compute and store the missing trials. Those unfinished at `deadline` fail with OUT_OF_TIME."""
        self.read_imported()
        self._advance(self._joins())
        if self._fits():
            self.check_learners(executor)
            if self.inputs.dataset.images.ndim == 4:
                for key, failure in fill_feature_cache(executor, self._fits(), self.device, deadline).items():
                    self._keep(self.plan.tasks[key], failure)
                self._advance(self._joins())
            self._fit(executor, self._fits(), deadline)
        self.read_imported()  # a search may have asked for more
        self._advance(self._joins())
        self.failures |= {task.key: OUT_OF_TIME for task in self._fits()}

    def read_imported(self) -> None:
        """Take the missing trials of imported predictions from their files, or raise `InputError`."""
        imported = importer(self.inputs.trial_data.classes)
        for task in self.missing():
            if task.spec.kind == IMPORTED:
                with blaming(self.plan.owners[task.key]):
                    self._keep(task, aimed(self.inputs.trial_data, task, imported(task, self.planner.fit_id(task))))

    def _fits(self) -> list[Task]:
        """The missing tasks that need a worker."""
        return [task for task in self.missing() if not isinstance(task, Join) and task.spec.kind != IMPORTED]

    def _joins(self) -> list[Join]:
        return [task for task in self.plan.tasks.values() if isinstance(task, Join)]

    def _look_up(self, tasks: Iterable[Task]) -> None:
        self.trials |= {task.key: trial for task in tasks if (trial := self._store.get(task.key))}

    def _advance(self, joins: Iterable[Join], joining: bool = True) -> list[Task]:
        """Take the joins, and those that wait for them, as far as the trials at hand allow. Returns the new fits."""
        data, waiting, fits = self.inputs.trial_data, deque(joins), []
        while waiting:
            join = waiting.popleft()
            if join.key in self.failures or not all(part.key in self.trials for part in join.agenda.latest):
                continue
            if not join.agenda.ended:
                answer = work(data, Job(lambda _, agenda: agenda.advance(self.trials), join.agenda), "cpu")
            elif joining and join.key not in self.trials:
                answer = work(data, Job(lambda _, ended: run_join(data, ended, self.trials), join), "cpu")
            else:
                continue
            if isinstance(answer, Trial | Failure):
                self._keep(join, answer)
                waiting += self.plan.joins[join.key].values()
            else:
                new = [task for part in answer for task in self.plan.add(part, self.plan.owners[join.key], join)]
                self._look_up(new)
                waiting += [task for task in (*new, join) if isinstance(task, Join)]
                fits += [task for task in new if not isinstance(task, Join) and task.key not in self.trials]
        return fits

    def _fit(self, executor: Executor, tasks: list[Task], deadline: float | None) -> None:
        """Run the tasks, and each later round of a search as soon as the round before it has finished."""
        owners, limit = self.plan.owners, self.file.study.time_limit
        starts = head_starts(executor, tasks, limit, deadline)
        queues: dict[str, list[Task]] = {}
        for task in tasks:
            queues.setdefault(owners[task.key], []).append(task)
        # Learners take turns, so that the time left is soon known; under a deadline, earlier ones finish first.
        order = deque(chain(*queues.values()) if deadline else filter(None, chain(*zip_longest(*queues.values()))))
        failed: list[tuple[Spec, Failure]] = []
        results = self._results()
        lost: set[tuple[str, str]] = set()

        def users(key: str) -> set[tuple[str, str]]:
            return results.get(key, set()).union(*map(users, self.plan.joins[key]))

        def left() -> Counter[str]:
            return Counter(owners[task.key] for task in self._fits()) + self.to_come()

        def jobs() -> Iterator[Job | None]:
            while True:
                if not order:
                    yield None
                    continue
                task = order.popleft()
                failure = next((failure for spec, failure in failed if spec == task.spec), None)
                if failure and users(task.key) <= lost:  # it would probably fail too, and no result needs it
                    self.failures[task.key] = failure
                    progress.advance(owners[task.key], None)
                else:
                    yield Job(starts[task.key].run_task if task.key in starts else run_task, task, limit)

        with closing(Progress("trials", list(left().elements()), executor.slots)) as progress:
            for job, answer in executor.run(jobs(), deadline):
                task = job.argument
                self._keep(task, answer)
                if task.key in self.failures:
                    failed.append((task.spec, answer))
                    lost |= users(task.key)
                progress.advance(owners[task.key], answer.seconds if isinstance(answer, Trial) else None)
                known = len(self.plan.tasks)
                later = self._advance(self.plan.joins[task.key].values())
                if deadline:
                    order.extendleft(reversed(later))
                else:
                    order.extend(later)
                if len(self.plan.tasks) > known:
                    progress.expect(left())

    def _results(self) -> dict[str, set[tuple[str, str]]]:
        """By key, each (protocol, learner) whose result on some split is that trial."""
        results: dict[str, set[tuple[str, str]]] = {}
        for protocol, learners in self.plan.runs.items():
            for name, runs in learners.items():
                for task in chain(*runs):
                    results.setdefault(task.key, set()).add((protocol, name))
        return results

    def _keep(self, task: Task, answer: Trial | Failure) -> None:
        if isinstance(answer, Failure) and answer.own_fault and task.may_fail:
            answer = lost_trial(answer.cause, answer.seconds)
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
            check_for_data(spec, data.samples.shape[1:], data.labels)
