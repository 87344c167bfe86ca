"""Running the small searches of an `es_mlp`'s trials as one batch, since one alone leaves a GPU mostly idle.

What a search finds reaches its trial as a checkpoint. It is what the trial would have found alone, so no result
depends on which trials were batched, and a batch that fails costs only its time.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from evolab.data.rows import take
from evolab.folders import checkpoint_path
from evolab.study.clock import working_time
from evolab.study.definition.specs import build
from evolab.study.executors.jobs import Executor, Failure, Job
from evolab.study.identity.digests import digest
from evolab.study.progress import say
from evolab.study.trial import Task, Trial, TrialData, run_task

BATCHING_DEVICE = "cuda"
MOST_RUNS = 20


@dataclass(frozen=True)
class HeadStart:
    checkpoint: dict[str, np.ndarray]
    seconds: float  # its share of the batch's time

    def run_task(self, data: TrialData, task: Task) -> Trial:
        from evolab.nets.checkpoint import write

        write(_checkpoint(task), self.checkpoint)
        trial = run_task(data, task)
        return replace(trial, seconds=trial.seconds + self.seconds)


def head_starts(
    executor: Executor, tasks: list[Task], time_limit: float | None, deadline: float | None
) -> dict[str, HeadStart]:
    """By key, for the tasks whose searches could be batched. One that was interrupted goes on from its own state."""
    alike: dict[str, list[Task]] = {}
    for task in tasks:
        device = task.spec.parameters.get("device", "auto")
        on_gpu = task.defaults["device"] == BATCHING_DEVICE and device in ("auto", BATCHING_DEVICE)
        if on_gpu and task.spec.kind == "es_mlp" and not task.spec.tune and not _checkpoint(task).exists():
            alike.setdefault(digest(task.spec), []).append(task)
    batches = [group[at : at + MOST_RUNS] for group in alike.values() for at in range(0, len(group), MOST_RUNS)]
    jobs = [Job(_search, batch, time_limit) for batch in batches if len(batch) > 1]
    starts: dict[str, HeadStart] = {}
    for _, answer in executor.run(jobs, deadline):
        if isinstance(answer, Failure):
            say(f"A batch of searches failed, so its trials will each search alone: {answer.cause}")
        else:
            starts |= answer
    return starts


def _checkpoint(task: Task) -> Path:
    return checkpoint_path(task.key)


def _search(data: TrialData, tasks: list[Task]) -> dict[str, HeadStart]:
    from evolab.learners.mlp.weight_search import WeightSearch, found_together
    from evolab.nets.checkpoint import as_arrays

    companies: dict[tuple, dict[str, WeightSearch]] = {}
    for task in tasks:
        model = build(task.spec, task.defaults).set_params(random_state=task.seed)
        search = model.batchable_search(take(data.samples, task.train), data.labels[task.train])
        if search.company is None:
            break  # the learner's other trials are about as large
        companies.setdefault(search.company, {})[task.key] = search
    starts: dict[str, HeadStart] = {}
    for searches in companies.values():
        start = working_time()
        found = found_together(list(searches.values()))
        share = (working_time() - start) / len(searches)
        starts |= {key: HeadStart(as_arrays({"found": own}), share) for key, own in zip(searches, found, strict=True)}
    return starts
