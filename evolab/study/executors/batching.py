"""Running the small searches of a learner's trials as one batch, since one alone leaves a GPU mostly idle.

What a search finds reaches its trial as a checkpoint. It is what the trial would have found alone, so no result
depends on which trials were batched, and a batch that fails costs only its time.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from evolab.data.rows import take
from evolab.folders import checkpoint_path
from evolab.study.definition.declarations import declared
from evolab.study.definition.specs import build
from evolab.study.executors.clock import working_time
from evolab.study.executors.jobs import Executor, Failure, Job
from evolab.study.progress import say
from evolab.study.trial import Task, Trial, TrialData, by_spec, run_task

MOST_RUNS = 20


@dataclass(frozen=True)
class HeadStart:
    """What a batch has found for one trial."""

    checkpoint: dict[str, np.ndarray]
    seconds: float  # its share of the batch's time

    def run_task(self, data: TrialData, task: Task) -> Trial:
        """Run the trial from this checkpoint, and count its share of the batch as its cost."""
        from evolab.nets.checkpoint import write

        write(checkpoint_path(task.key), self.checkpoint)
        trial = run_task(data, task)
        return replace(trial, seconds=trial.seconds + self.seconds)


def head_starts(
    executor: Executor, tasks: list[Task], time_limit: float | None, deadline: float | None
) -> dict[str, HeadStart]:
    """By key, for the tasks whose searches could be batched. One that was interrupted goes on from its own state."""
    batches = []
    for alike in by_spec(tasks):
        spec, device = alike[0].spec, alike[0].defaults["device"]
        on_that_device = spec.parameters.get("device", "auto") in ("auto", device)
        if on_that_device and declared(spec.kind).batches_on == device:
            fresh = [task for task in alike if not checkpoint_path(task.key).exists()]
            batches += [fresh[at : at + MOST_RUNS] for at in range(0, len(fresh), MOST_RUNS)]
    jobs = [Job(_search, batch, time_limit) for batch in batches if len(batch) > 1]
    starts: dict[str, HeadStart] = {}
    for _, answer in executor.run(jobs, deadline):
        if isinstance(answer, Failure):
            say(f"A batch of searches failed, so its trials will each search alone: {answer.cause}")
        else:
            starts |= answer
    return starts


def _search(data: TrialData, tasks: list[Task]) -> dict[str, HeadStart]:
    companies: dict[tuple, dict[str, Any]] = {}
    for task in tasks:
        model = build(task.spec, task.defaults).set_params(random_state=task.seed)
        search = model.batchable_search(take(data.samples, task.train), data.labels[task.train])
        if search.company is None:
            break  # the learner's other trials are about as large
        companies.setdefault(search.company, {})[task.key] = search
    starts: dict[str, HeadStart] = {}
    for searches in companies.values():
        start, batch = working_time(), list(searches.values())
        found = batch[0].checkpoints_together(batch)
        share = (working_time() - start) / len(searches)
        starts |= {key: HeadStart(own, share) for key, own in zip(searches, found, strict=True)}
    return starts
