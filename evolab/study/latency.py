"""Timing a fitted model on single images, as its saved file would run: with its backbone, and with no feature cache."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from evolab.backbones.feature_cache import without_cache
from evolab.backbones.precision import backbone_precision
from evolab.fingerprints import digest
from evolab.study.definition.resolving import cached_backbones
from evolab.study.trial import Task, TrialData

LEAST_CALLS, MOST_CALLS = 3, 20
ENOUGH_SECONDS, TOO_MANY_SECONDS = 0.05, 1.0
BATCH = 64  # images that a GPU extracts at once

# A worker times each learner once, since loading a backbone takes longer than many trials.
_timed: dict[str, float] = {}


def latency(model: Any, data: TrialData, task: Task) -> float:
    """The seconds that the fitted `model` takes to predict one image that is in memory, or 0 if it cannot."""
    images = [np.array(data.samples[row : row + 1]) for row in task.test[:MOST_CALLS]]
    # Trees and nearest neighbours slow down with more training rows.
    key = digest([task.spec, task.defaults, images[0].shape, data.classes, round(math.log2(len(task.train)))])
    if key not in _timed:
        _timed[key] = 0.0
        # A module that squeezes away a batch of one still has its results.
        with without_cache(), backbone_precision(bfloat16=False), suppress(Exception):
            _timed[key] = call_seconds(lambda call: model.predict_proba(images[call % len(images)]))
    return _timed[key]


def extraction_seconds(data: TrialData, task: Task) -> dict[str, float]:
    """For each backbone whose cached features the task reads, the seconds that extracting them takes an image."""
    from evolab.backbones.frozen import BackboneFeatures

    device, found = task.defaults["device"], {}
    images = np.array(data.samples[task.train[: 1 if device == "cpu" else BATCH]])

    def timed(backbone: BackboneFeatures) -> float:
        with without_cache():
            return call_seconds(lambda _: backbone.transform(images)) / len(images)

    for name, size in cached_backbones(task.spec):
        key = digest([name, size, device, images.shape[1:]])
        if key not in _timed:
            _timed[key] = timed(BackboneFeatures(name, size, device).fit())
        found[key] = _timed[key]
    return found


def call_seconds(call: Callable[[int], object]) -> float:
    """The median time of `call(number)` after a first call, leaving out what other programs take of the processor."""
    import resource  # Windows lacks it, and still reads stored trials

    def interruptions() -> int:
        return resource.getrusage(resource.RUSAGE_SELF).ru_nivcsw

    call(0)
    undisturbed: list[float] = []
    disturbed: list[float] = []
    began = time.perf_counter()
    for number in range(1, MOST_CALLS + 1):
        before, processor, start = interruptions(), time.process_time(), time.perf_counter()
        call(number)
        end = time.perf_counter()
        if interruptions() == before:
            undisturbed.append(end - start)
        else:
            disturbed.append(min(end - start, time.process_time() - processor))
        if end - began > (ENOUGH_SECONDS if number >= LEAST_CALLS else TOO_MANY_SECONDS):
            break
    return float(np.median(undisturbed or disturbed))
