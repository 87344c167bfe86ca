"""Short timed fits that say how long a study will take on this machine."""

import time
import uuid
from dataclasses import dataclass, replace

import numpy as np

from evolab.data.splits import classes_in_turn
from evolab.study.executors.extraction import extract_features
from evolab.study.executors.jobs import Executor, Failure, Job
from evolab.study.joining import Join
from evolab.study.runner import Run
from evolab.study.trial import Task, run_task

PILOT_EPOCHS = 3
TEST_ROWS = 8


@dataclass(frozen=True)
class Cost:
    """One learner's worker-seconds for the planned study."""

    fixed: float  # however many rows there are
    scaling: float  # with all of the rows, and with PILOT_EPOCHS where `by_epoch`
    by_epoch: bool = False

    def seconds(self, epochs: int, share: float = 1.0) -> float:
        """With these epochs, on this share of the rows."""
        return self.fixed + self.scaling * share * (epochs / PILOT_EPOCHS if self.by_epoch else 1)


def time_backbone(name: str, device: str, rows: np.ndarray, executor: Executor) -> float | Failure:
    """Worker-seconds an image. Every worker loads the weights first, so that loading is not counted."""
    jobs = [Job(extract_features, (name, None, device, rows[slot : slot + 1])) for slot in range(executor.slots)]
    for _, answer in list(executor.run(jobs[: len(rows)])):
        if isinstance(answer, Failure):
            return answer
    start = time.monotonic()
    shards = [shard for shard in np.array_split(rows, executor.slots) if len(shard)]
    list(executor.run(Job(extract_features, (name, None, device, shard)) for shard in shards))
    return (time.monotonic() - start) * len(shards) / len(rows)


def pilot_rows(labels: np.ndarray, count: int) -> np.ndarray:
    """Rows that take the classes in turn. Unseeded, so that cached features speed the pilot as they do the study."""
    return classes_in_turn(labels, None)[: max(count, 3 * len(np.unique(labels)))]


def time_learners(run: Run, rows: np.ndarray, executor: Executor, deadline: float) -> dict[str, Cost | None]:
    """Fit each learner on `rows` and on half of them. None where the pilot ran out of time."""
    fits: dict[str, list[Task]] = {}
    for key, task in run.plan.tasks.items():
        if not isinstance(task, Join):
            fits.setdefault(run.plan.owners[key], []).append(task)
    sizes = (len(rows) // 2, len(rows))
    jobs = {
        (name, size): Job(
            run_task,
            replace(
                tasks[0], key=uuid.uuid4().hex, train=rows[:size], test=rows[:TEST_ROWS], watched=True, targets=None
            ),
        )
        for name, tasks in fits.items()
        for size in sizes
    }
    answers = {id(job): answer for job, answer in executor.run(jobs.values(), deadline)}
    costs: dict[str, Cost | None] = {}
    for name, tasks in fits.items():
        small, large = (answers.get(id(jobs[name, size])) for size in sizes)
        trained = sum(len(task.train) for task in tasks)
        if isinstance(small, Failure) or isinstance(large, Failure):
            costs[name] = Cost(0, 0)  # the study itself will say why
        elif small is None or large is None:
            costs[name] = None
        elif epochs := large.tables.get("training", {}).get("seconds"):
            costs[name] = Cost(0.2 * len(tasks), 1.15 * min(epochs) * len(epochs) * trained / len(rows))
        else:
            # First calls are slow, so the slope is not trusted to be less than half of the average rate.
            slope = max((large.seconds - small.seconds) / (sizes[1] - sizes[0]), 0.5 * large.seconds / sizes[1])
            costs[name] = Cost(max(0.0, large.seconds - slope * sizes[1]) * len(tasks), slope * trained)
    return costs
