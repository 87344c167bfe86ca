"""Keeping one fit within a time budget: time the start of each training, and then shorten them all alike."""

import math
import time
import warnings
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from evolab.autostudy.cutting import PLANNED_SHARE
from evolab.autostudy.pilot import pilot_rows
from evolab.data.rows import Samples, take
from evolab.errors import InputError
from evolab.learners.composite import Composite, settings_of
from evolab.learners.overriding import with_settings
from evolab.progress_bar import Stage, clock_time, listening

REHEARSED_SHARE = 0.02  # of the budget, for each learner
LEAST_SECONDS, MOST_SECONDS = 2, 20  # and the bounds on that
FIRST_ROWS = 128
EXTRACTION = "images"


class _TimedEnough(BaseException):
    """Ends a rehearsal. It is no `Exception`, which a learner might take for a failed setting."""


@dataclass(frozen=True)
class Pace:
    """How long one fit on all rows takes."""

    fixed: float  # seconds
    parameter: str = ""  # the one that sets the length of its training, if it has one
    length: int = 0
    each: float = 0.0  # seconds for each epoch, step or generation
    least: int = 1

    def shortened(self, share: float) -> int:
        """This share of its length, but no less than it needs."""
        return min(self.length, max(self.least, int(share * self.length)))

    def seconds(self, share: float) -> float:
        """The time that the fit takes at this share of its length."""
        return self.fixed + self.each * self.shortened(share)


@dataclass
class Rehearsal:
    """The data of a fit, and its budget of `seconds`, which ends at `deadline` by time.monotonic."""

    samples: Samples
    labels: np.ndarray
    groups: np.ndarray
    metric: str
    seconds: float
    deadline: float

    def shorten(self, model: Any) -> list[str]:
        """Change `model` so that it fits in time, and say how. Raises `InputError` if even its least would not."""
        paces: dict[str, Pace] = {}
        timed = []
        for learner, overrides, count in self._parts(model, {}, 1.0):
            copy = with_settings(clone(learner), overrides)
            if settings_of(copy) not in paces:
                paces[settings_of(copy)] = self._pace(copy)
            pace = paces[settings_of(copy)]
            if pace.parameter in overrides:  # the composite sets it
                pace = Pace(pace.seconds(1))
            timed.append((settings_of(learner), pace, count))

        def seconds(share: float) -> float:
            return sum(count * pace.seconds(share) for _, pace, count in timed)

        left = self.deadline - time.monotonic()
        if seconds(0) > left:
            raise self.refusal("Even the shortest training", seconds(0))
        share = next((own for own in np.geomspace(1, 1e-6, 1000) if seconds(own) <= PLANNED_SHARE * left), 0)
        cuts = {name: pace for name, pace, _ in timed if pace.shortened(share) < pace.length}
        for learner in _learners_in(model):
            if cut := cuts.get(settings_of(learner)):
                learner.set_params(**{cut.parameter: cut.shortened(share)})
        return list(dict.fromkeys(f"{p.shortened(share):,} of {p.length:,} {p.parameter}" for p in cuts.values()))

    def extract(self, backbone: str, size: int | None, device: str) -> None:
        """Fill the feature cache, which the fit will read. Raises `InputError` as soon as that proves too slow."""
        from evolab.backbones.frozen import BackboneFeatures

        with listening(_Stopwatch(self)):
            BackboneFeatures(backbone, size, device).fit().transform(self.samples)

    @property
    def allowance(self) -> float:
        """The seconds for which one learner is timed."""
        return float(np.clip(REHEARSED_SHARE * self.seconds, LEAST_SECONDS, MOST_SECONDS))

    def refusal(self, what: str, seconds: float) -> InputError:
        """The error for work that needs `seconds` more, and so would end too late."""
        needed = self.seconds + (seconds / PLANNED_SHARE - (self.deadline - time.monotonic()))
        return InputError(
            f"{what} would take about {clock_time(seconds)}, which the budget of {clock_time(self.seconds)} does not "
            f"leave. Give --budget {math.ceil(needed / 60)}m or more, or choose a quicker learner."
        )

    def _parts(self, model: Any, overrides: dict[str, Any], count: float) -> Iterator[tuple[Any, dict, float]]:
        """Each plain learner in `model`, with the settings that it is given and the whole fits that it amounts to."""
        if not isinstance(model, Composite):
            yield model, overrides, count
            return
        for member, own, fits in model.workload(self.labels, self.groups):
            yield from self._parts(member, own, count * fits)

    def _pace(self, learner: Any) -> Pace:
        """A learner that counts its progress starts on all rows. Any other cannot be stopped, and gets ever more."""
        numbers, everything = np.unique(self.labels, return_inverse=True)[1], len(self.labels)
        rows = pilot_rows(numbers, FIRST_ROWS)
        pace = self._timed(learner, rows, 0)  # this also loads the libraries
        if pace.parameter:
            return self._timed(learner, np.arange(everything), self.allowance)
        pace, growth = self._timed(learner, rows), 1.0
        while len(rows) < everything and pace.fixed < self.allowance:
            before, rows = (pace.fixed, len(rows)), pilot_rows(numbers, 2 * len(rows))
            pace = self._timed(learner, rows)
            growth = float(np.clip(math.log(pace.fixed / before[0], len(rows) / before[1]), 0.5, 2))
        return replace(pace, fixed=pace.fixed * (everything / len(rows)) ** growth)

    def _timed(self, learner: Any, rows: np.ndarray, allowance: float = math.inf) -> Pace:
        watch = _Stopwatch(self, learner.get_params(deep=False), allowance)
        with listening(watch), suppress(_TimedEnough), warnings.catch_warnings(action="ignore"):
            clone(learner).fit(take(self.samples, rows), self.labels[rows], self.groups[rows], metric=self.metric)
        return replace(watch.pace(), least=getattr(learner, "snapshots", 1))


class _Stopwatch:
    """Listens to a fit, and ends it once a loop that one of `parameters` sets has run for `allowance` seconds."""

    def __init__(self, rehearsal: Rehearsal, parameters: Collection[str] = (), allowance: float = math.inf) -> None:
        self.rehearsal, self.parameters, self.allowance = rehearsal, parameters, allowance
        self.start = self.latest = time.monotonic()
        self.extracting = 0.0  # seconds that the real fit is spared, since it finds the features in the cache
        self.stage: Stage | None = None
        self.first = (0.0, 0.0)  # when the stage first advanced, and how far; that step is slow, and does not count
        self.loop = Pace(0.0)
        self.in_loop = 0.0

    def __call__(self, stages: tuple[Stage, ...]) -> None:
        now, own = time.monotonic(), stages[-1] if stages else None
        if own and own.unit == EXTRACTION and own.done:
            self.extracting += now - self.latest
        self.latest = now
        if own is None or not own.done:
            return
        if own is not self.stage:
            self.stage, self.first = own, (now, own.done)
        took, done = now - self.first[0], own.done - self.first[1]
        each = took / done if done else (now - own.start) / own.done
        if own.unit == EXTRACTION:
            left = each * (own.total - own.done)
            if took > self.rehearsal.allowance and now + left > self.rehearsal.deadline:
                raise self.rehearsal.refusal("Extracting the features", left)
        elif own.unit in self.parameters:
            self.loop, self.in_loop = Pace(0.0, own.unit, own.total, each), each * own.done
            if took >= self.allowance:
                raise _TimedEnough

    def pace(self) -> Pace:
        """What it has seen, once the fit has ended."""
        return replace(self.loop, fixed=max(1e-6, time.monotonic() - self.start - self.extracting - self.in_loop))


def _learners_in(model: Any) -> Iterator[Any]:
    """The plain learners in `model`, with every copy of a member."""
    if not isinstance(model, Composite):
        yield model
        return
    parameters = model.get_params(deep=False)
    for member in parameters.get("members") or [parameters["learner"]]:
        yield from _learners_in(member)
