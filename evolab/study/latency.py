"""Timing a fitted model on single images, as its saved file would run: with its backbone, and with no feature cache."""

import json
import math
import platform
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

import numpy as np

from evolab.backbones.feature_cache import cache_path, read_description, without_cache, write_description
from evolab.backbones.precision import backbone_precision
from evolab.fingerprints import digest
from evolab.study.definition.resolving import cached_backbones
from evolab.study.trial import Task, Trial, TrialData

LEAST_CALLS, MOST_CALLS = 3, 20
ENOUGH_SECONDS, TOO_MANY_SECONDS = 0.05, 1.0
WAITING_SHARE = 0.1  # a call that computes for less of its time waits for something, and that counts
BATCH = 64  # images that a GPU extracts at once

_timed: dict[str, float] = {}  # a worker times each learner once


def with_times(trial: Trial, model: Any, data: TrialData, task: Task) -> Trial:
    """`trial`, with the seconds that the fitted `model` takes to predict one image, and to extract its features."""
    cached = cached_backbones(task.spec) if data.samples.ndim == 4 else []
    backbones = {digest(backbone): _backbone_seconds(*backbone, data, task) for backbone in cached}
    images = [np.array(data.samples[row : row + 1]) for row in task.test[:MOST_CALLS]]
    # Trees and nearest neighbours slow down with more training rows.
    key = digest([task.spec, task.defaults, images[0].shape, data.classes, round(math.log2(len(task.train)))])
    if key not in _timed:
        _timed[key] = 0.0
        # A module that squeezes away a batch of one has no such time, but it still has its results.
        with suppress(Exception), ExitStack() as stack:
            if not backbones:  # else only the part after them is timed here, on their cached features
                stack.enter_context(without_cache())
                stack.enter_context(backbone_precision(bfloat16=False))
            seconds = call_seconds(lambda call: model.predict_proba(images[call % len(images)]))
            _timed[key] = seconds + sum(own["alone"] for own in backbones.values())
    return replace(trial, latency=_timed[key], extraction={name: own["in_bulk"] for name, own in backbones.items()})


def _backbone_seconds(name: str, size: int | None, data: TrialData, task: Task) -> dict[str, float]:
    """Its time for an image "alone" and "in_bulk". That is kept on disk, since loading it takes longer than a trial."""
    from evolab.backbones.frozen import BackboneFeatures

    device = task.defaults["device"]
    backbone = BackboneFeatures(name, size, device).fit()
    machine = platform.node(), task.defaults
    path = cache_path(".description", backbone.digest_, backbone.config_, data.samples.shape[1:], machine)
    with suppress(OSError):
        if known := read_description(path):
            return known
    images = np.array(data.samples[task.train[: 1 if device == "cpu" else BATCH]])
    with without_cache():
        seconds = {"in_bulk": call_seconds(lambda _: backbone.transform(images)) / len(images)}
        with backbone_precision(bfloat16=False):
            seconds["alone"] = call_seconds(lambda _: backbone.transform(images[:1]))
    write_description(path, json.dumps(seconds))
    return seconds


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
        computing = time.process_time() - processor
        if interruptions() == before or computing < WAITING_SHARE * (end - start):
            undisturbed.append(end - start)
        else:
            disturbed.append(min(end - start, computing))
        if end - began > (ENOUGH_SECONDS if number >= LEAST_CALLS else TOO_MANY_SECONDS):
            break
    return float(np.median(undisturbed or disturbed))
