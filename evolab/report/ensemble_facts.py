"""What a report keeps of each ensemble's members: a few figures, since their predictions would multiply its size."""

import dataclasses
from collections.abc import Iterable, Mapping

import numpy as np
from msgspec.structs import replace

from evolab.data.balancing import BALANCED_ACCURACY
from evolab.report.analysis import lead_metric, scored
from evolab.report.collect import undiagnosed
from evolab.report.record import EnsembleFacts, Evidence, rounded
from evolab.stats.design import Design
from evolab.stats.diversity import Ballot, LossSplit, best_choice, split_loss
from evolab.stats.intervals import Interval, estimate
from evolab.stats.outcomes import Outcomes
from evolab.study.joining import Join
from evolab.study.runner import Run
from evolab.study.trial import Task, Trial

DIGITS = 6


def with_ensembles(evidence: Evidence, run: Run) -> Evidence:
    """With the facts of each learner that has several members."""
    protocols = dict(evidence.record.protocols)
    for protocol, facts in protocols.items():
        design, learners = scored(evidence, protocol)[0], dict(facts.learners)
        for name in learners.keys() - undiagnosed(evidence.study, protocol, learners):
            runs = run.plan.runs[protocol][name]
            counts = {len(_arrays(task, run.trials).get("weights", ())) for tasks in runs for task in tasks}
            if len(counts) == 1 and counts != {0}:
                found = _facts(design.first(len(runs)), runs, run.trials, lead_metric(evidence))
                learners[name] = replace(learners[name], ensemble=found)
        protocols[protocol] = replace(facts, learners=learners)
    return dataclasses.replace(evidence, record=replace(evidence.record, protocols=protocols))


def _meeting(task: Task) -> Task:
    """The task in which members meet, if any do. One with a single voter, such as a search, has that voter's."""
    return _meeting(task.voters[0]) if isinstance(task, Join) and len(task.voters) == 1 else task


def _arrays(task: Task, trials: Mapping[str, Trial]) -> dict[str, np.ndarray]:
    return trials[_meeting(task).key].members


def _facts(design: Design, runs: list[list[Task]], trials: Mapping[str, Trial], metric: str) -> EnsembleFacts:
    # The leaderboard leaves out leaked rows, and those that a later draw has trained on.
    kept = [np.isin(tasks[0].test, design.rows) for tasks in runs]
    splits = [[_ballot(task, trials, keep) for task in tasks] for tasks, keep in zip(runs, kept, strict=True)]
    design = dataclasses.replace(design, tests=tuple(fits[0].rows for fits in splits))

    def score(classes: Iterable[list[np.ndarray]]) -> Interval:
        """From the classes that each split's fits predict."""
        certain = (np.vstack(own)[..., None] == np.arange(design.classes) for own in classes)
        results = [
            Outcomes.of(own.astype(np.float32), design.labels[test])
            for own, test in zip(certain, design.tests, strict=True)
        ]
        return Interval(*rounded(dataclasses.astuple(estimate(design, results, metric)), DIGITS))

    arrays = [[_arrays(task, trials) for task in tasks] for tasks in runs]
    count, by_size = len(splits[0][0].votes), {}
    if all("smaller" in own for fits in arrays for own in fits):
        for place, size in enumerate(arrays[0][0]["sizes"].tolist()):
            pairs = zip(arrays, kept, strict=True)
            by_size[size] = score(
                [own["smaller"][place][:, np.flatnonzero(keep)] for own in fits] for fits, keep in pairs
            )
        by_size[count] = score([fit.answer.argmax(axis=1) for fit in fits] for fits in splits)
    alone = [score([fit.votes[m].argmax(axis=1) for fit in fits] for fits in splits).mean for m in range(count)]
    ceiling = score([best_choice(fit, design.labels) for fit in fits] for fits in splits)

    row_weights = np.zeros(len(design.labels))
    row_weights[design.rows] = design.weights
    if metric == BALANCED_ACCURACY:
        row_weights[design.rows] /= np.bincount(design.truth, design.weights)[design.truth]
    split = split_loss(splits, design.labels, row_weights)
    return EnsembleFacts(alone, ceiling, LossSplit(*rounded(dataclasses.astuple(split), DIGITS)), by_size)


def _ballot(task: Task, trials: Mapping[str, Trial], kept: np.ndarray) -> Ballot:
    meeting, arrays = _meeting(task), _arrays(task, trials)
    votes = (
        [trials[voter.key].probabilities for voter in meeting.voters] if isinstance(meeting, Join) else arrays["votes"]
    )
    # A slice copies nothing. After the test rows, a voter may have predicted held-out training rows.
    rows = slice(len(kept)) if kept.all() else np.flatnonzero(kept)
    answer = trials[task.key].probabilities[rows]
    return Ballot(task.test[rows], [vote[rows] for vote in votes], arrays["weights"], answer)
