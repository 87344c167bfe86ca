"""Extracting frozen features before the trials, whose workers would otherwise all extract the same ones."""

from contextlib import closing
from typing import Any

import numpy as np

from evolab.data.rows import take
from evolab.study.clock import working_time
from evolab.study.definition.lineup import backbones
from evolab.study.definition.nones import NONE_WORDS
from evolab.study.definition.specs import Spec
from evolab.study.executors.jobs import Executor, Failure, Job
from evolab.study.progress import Progress
from evolab.study.trial import Task, TrialData

SHARD_IMAGES = 64


def fill_feature_cache(
    executor: Executor, tasks: list[Task], device: str, deadline: float | None
) -> dict[str, Failure]:
    """Returns, by key, the failure of each task whose backbone failed."""
    users: dict[tuple[str, Any], list[Task]] = {}
    for task in tasks:
        if _reads_cached_features(task.spec):
            size = task.spec.parameters.get("size")
            for name in backbones(task.spec.kind, task.spec.parameters):
                users.setdefault((name, None if size in NONE_WORDS else size), []).append(task)
    failures: dict[str, Failure] = {}
    for (name, size), readers in users.items():
        rows = np.unique(np.concatenate([np.r_[task.train, task.test] for task in readers]))
        shards = np.array_split(rows, -(-len(rows) // SHARD_IMAGES))
        jobs = [Job(extract_features, (name, size, device, shard)) for shard in shards]
        with closing(Progress(f"batches of {name} features", [name] * len(jobs), executor.slots)) as progress:
            for _, answer in executor.run(jobs, deadline):
                if isinstance(answer, Failure):
                    failures |= {task.key: answer for task in readers}
                    break
                progress.advance(name, answer)
    return failures


def _reads_cached_features(spec: Spec) -> bool:
    head = spec.parameters.get("head", "logistic") if spec.kind == "transfer" else "logistic"
    return head == "logistic" or (head == "paper" and spec.parameters.get("augment") is False)


def extract_features(data: TrialData, shard: tuple[str, int | None, str, np.ndarray]) -> float:
    from evolab.backbones.frozen import BackboneFeatures

    name, size, device, rows = shard
    start, images = working_time(), take(data.samples, rows)
    BackboneFeatures(name, size, device).fit(images).transform(images)
    return working_time() - start
