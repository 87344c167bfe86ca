"""Timing a draft, and making the cuts that its budget asks for."""

import time
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from evolab.autostudy.budget import FULL_EPOCHS, fit_budget
from evolab.autostudy.draft import Draft
from evolab.autostudy.pilot import PILOT_EPOCHS, pilot_rows, time_backbone, time_learners
from evolab.lab import REPORT_SECONDS
from evolab.study.definition.resolving import backbones
from evolab.study.definition.schema import POINT, Study
from evolab.study.definition.sweeps import Sweeps
from evolab.study.executors.jobs import Executor, Failure
from evolab.study.inputs import Inputs
from evolab.study.progress import say
from evolab.study.runner import Run

PILOT_SHARE = 0.3  # of the budget, at most
PLANNED_SHARE = 0.85  # of the time left; estimates err, and workers idle at the end


@dataclass(frozen=True)
class Cut:
    """What the budget took from a draft."""

    thinned: bool = False  # it has fewer samples, so the data must be read again
    whole: Study | None = None  # with the learners and points that were left out, if the samples are all there
    extra: float = 0.0  # the estimated time of those, as a multiple of the rest

    def can_be_undone(self, spent: float, left: float) -> bool:
        """Whether what was left out fits into the seconds `left`, now that the rest is known to take `spent`."""
        return self.extra * spent < PLANNED_SHARE * left


def cut_to_budget(draft: Draft, inputs: Inputs, device: str, pool: Executor, start: float, seconds: float) -> Cut:
    """Make the draft fit into `seconds` from `start` (by time.monotonic)."""
    dataset, too_long = inputs.dataset, f"too slow for the budget of {seconds:g} s"
    say(f"{dataset.name}: {len(dataset.labels):,} samples in {len(dataset.classes)} classes. Timing the learners.")
    rows = pilot_rows(dataset.labels, int(min(256, seconds)))
    feature_seconds = 0.0
    if dataset.images.ndim == 4:
        feature_seconds = _time_backbones(draft, device, rows, pool) * (len(dataset.labels) - len(rows))

    budgeted = draft.budget_parameters()
    draft.set_epochs(budgeted, PILOT_EPOCHS)
    pilot = Run(draft.file, inputs, device)
    pilot.check_learners(pool)
    timed = time_learners(pilot, rows, pool, time.monotonic() + PILOT_SHARE * seconds)
    draft.drop([name for name, cost in timed.items() if cost is None], too_long)
    learners, counts = Sweeps(draft.study).learners, inputs.audit.class_counts
    costs = {name: cost for name, cost in timed.items() if cost and name in learners}
    for name, cost in costs.items():
        parameter = budgeted.get(name.partition(POINT)[0], "")  # a point that sweeps it keeps its own value
        costs[name] = replace(cost, by_epoch=learners[name].parameters.get(parameter) == PILOT_EPOCHS)
    points = [name for name in costs if name not in draft.study.learners]
    optional = [name for name in list(costs)[1:] if learners[name].match or not draft.study.questions]
    curve = any(own.sweep for own in learners.values())
    available = PLANNED_SHARE * pool.slots * (start + seconds - REPORT_SECONDS - time.monotonic())
    choice = fit_budget(costs, feature_seconds, counts, optional, available, points, curve)

    draft.set_epochs(budgeted, choice.epochs)
    shortened = [name for name, own in draft.study.learners.items() if name in budgeted and not own.like]
    if shortened and choice.epochs < FULL_EPOCHS:
        draft.note(f"The budget allowed {choice.epochs} of the usual {FULL_EPOCHS} epochs for {', '.join(shortened)}.")
    whole = draft.study
    draft.drop(choice.dropped, too_long)
    if choice.per_class < max(counts):
        _thin(draft, choice.per_class, float(inputs.layout.official_test.mean()))
        return Cut(thinned=True)
    if not choice.dropped:
        return Cut()
    times = {name: cost.seconds(choice.epochs) for name, cost in costs.items()}
    dropped = sum(times[name] for name in set(choice.dropped))
    return Cut(whole=whole, extra=dropped / (sum(times.values()) - dropped))


def _time_backbones(draft: Draft, device: str, rows: np.ndarray, pool: Executor) -> float:
    """Worker-seconds an image, for all backbones together. Learners do without one that fails, or are dropped."""
    seconds = 0.0
    for backbone in _readers(draft):
        timing = time_backbone(backbone, device, rows, pool)
        if not isinstance(timing, Failure):
            seconds += timing
            continue
        if draft.automatic:
            draft.use_pixels(backbone)
        draft.drop(_readers(draft).get(backbone, []), timing.cause.rstrip("."))
    return seconds


def _readers(draft: Draft) -> dict[str, list[str]]:
    """The learners of each backbone."""
    readers: dict[str, list[str]] = {}
    for name, own in draft.study.learners.items():
        for backbone in backbones(own.kind, own.parameters):
            readers.setdefault(backbone, []).append(name)
    return readers


def _thin(draft: Draft, per_class: int, test_share: float) -> None:
    data = msgspec.structs.replace(draft.study.data, per_class=max(2, round(per_class * (1 - test_share))))
    if test_share:
        data = msgspec.structs.replace(data, test_per_class=max(2, round(per_class * test_share)))
    draft.change(data=data)
    draft.note(f"The budget allowed at most {per_class:,} samples a class, the first by name.")
