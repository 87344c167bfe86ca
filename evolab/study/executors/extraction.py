"""Extracting frozen features before the trials, whose workers would otherwise all extract the same ones."""

from contextlib import closing
from typing import Any

import numpy as np

from evolab.data.rows import take
from evolab.study.definition.resolving import cached_backbones
from evolab.study.executors.clock import working_time
from evolab.study.executors.jobs import Executor, Failure, Job
from evolab.study.progress import Progress
from evolab.study.trial import Task, TrialData, by_spec

SHARD_IMAGES = 64


def fill_feature_cache(
    executor: Executor, tasks: list[Task], device: str, deadline: float | None
) -> dict[str, Failure]:
    """Returns, by key, the failure of each task whose backbone failed."""
    users: dict[tuple[str, Any], list[Task]] = {}
    for alike in by_spec(tasks):
        for features in cached_backbones(alike[0].spec):
            users.setdefault(features, []).extend(alike)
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


def extract_features(data: TrialData, shard: tuple[str, int | None, str, np.ndarray]) -> float:
    """Cache the features of a shard, which is (backbone, side, device, rows). Returns the seconds taken."""
    from evolab.backbones.frozen import BackboneFeatures

    name, size, device, rows = shard
    start, images = working_time(), take(data.samples, rows)
    BackboneFeatures(name, size, device).fit(images).transform(images)
    return working_time() - start
