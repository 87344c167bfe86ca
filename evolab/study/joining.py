"""The trial of an ensemble or a search, computed from the trials of the fits that it asks for."""

from collections.abc import Callable, Mapping
from dataclasses import astuple, dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from evolab.data.balancing import score_of
from evolab.nets.size import Size
from evolab.study.executors.clock import working_time
from evolab.study.members import member_arrays, member_table
from evolab.study.trial import Task, Trial, TrialData, lost_trial

if TYPE_CHECKING:
    from evolab.learners.composite import Composite, Fit, FitResult, Rounds


class Agenda:
    """The rounds that a composite learner has asked for on one split so far."""

    def __init__(self, composite: "Composite", rounds: "Rounds", task_of: Callable[["Fit"], Task]) -> None:
        self.composite, self._rounds, self._task_of = composite, rounds, task_of
        self.fits: list[Fit] = []
        self.parts: list[Task] = []  # one a fit; it predicts the test rows if it votes, and then its held-out rows
        self.seconds = 0.0  # spent on choosing the fits
        self._most = composite.most_fits()
        self._add(next(rounds))

    @property
    def to_come(self) -> int:
        """About how many trials its later rounds will add."""
        if self.ended:
            return 0
        return max(0, self._most - len(self.fits)) * _trials_in(self.parts[0])

    def advance(self, trials: Mapping[str, Trial]) -> list[Task]:
        """Tell the learner the results of the latest round, which `trials` has by key, and add its next round."""
        self.ended, start = True, working_time()  # an error leaves it ended
        fits = self._rounds.send(self.results(trials, len(self.parts) - len(self.latest)))
        self.seconds += working_time() - start
        self._add(fits)
        return self.latest

    def results(self, trials: Mapping[str, Trial], first: int = 0) -> list["FitResult"]:
        """What the learner may know of its fits, from the `first` on. That leaves out the test rows."""
        from evolab.learners.composite import FitResult

        found = [(fit, trials[part.key]) for fit, part in zip(self.fits[first:], self.parts[first:], strict=True)]
        return [
            FitResult(own.probabilities[len(own.probabilities) - len(fit.held_out) :], Size(*own.size), own.problem)
            for fit, own in found
        ]

    def _add(self, fits: list["Fit"]) -> None:
        self.latest = [self._task_of(fit) for fit in fits]
        self.fits += fits
        self.parts += self.latest
        self.ended = any(fit.votes for fit in fits)


@dataclass(frozen=True, eq=False)
class Join(Task):
    """The task of an ensemble or a search, which is computed from the trials of its `parts`."""

    agenda: Agenda = field(kw_only=True)

    @property
    def parts(self) -> list[Task]:
        """The tasks that it has asked for so far."""
        return self.agenda.parts

    @property
    def voters(self) -> list[Task]:
        """Those of its parts that predict the test rows."""
        return [part for fit, part in zip(self.agenda.fits, self.parts, strict=True) if fit.votes]

    @property
    def to_come(self) -> int:
        """About how many trials its later rounds will add."""
        return self.agenda.to_come


def run_join(data: TrialData, join: Join, trials: Mapping[str, Trial]) -> Trial:
    """Learn the weights and combine the votes. `trials` has those of `join.parts` by key."""
    from threadpoolctl import threadpool_limits

    start, agenda = working_time(), join.agenda
    composite, results = agenda.composite, agenda.results(trials)
    for fit, result in zip(agenda.fits, results, strict=True):
        if result.problem and not fit.may_fail:  # this is itself a candidate of a search
            return lost_trial(result.problem, 0.0)
    voters = [trials[part.key] for part in join.voters]
    votes = np.stack([trial.probabilities[: len(join.test)] for trial in voters])
    with threadpool_limits(1):
        composite.assemble(agenda.fits, results, data.labels[join.train], join.seed, join.metric)
        probabilities = composite.combine(votes, composite.weights_).astype(np.float32)
        composite.measure(votes)
    seconds, tables, members = agenda.seconds + working_time() - start, {}, {}
    if len(votes) > 1:
        members = member_arrays(votes, composite.weights_, composite.combine if composite.combines_subsets else None)
    if join.watched:
        truth, tables = data.labels[join.test], voters[0].tables
        if members:
            tables = {"members": member_table(composite, votes, lambda own: score_of(own, truth, join.metric))}
        tables = tables | composite.tables_
    times = [share * voter.latency for share, voter in zip(composite.run_shares(), voters, strict=True) if share]
    latency = float(sum(times)) if all(times) else 0.0  # a partial sum would make the whole look quick
    return Trial(probabilities, astuple(composite.size_), tables, seconds=seconds, members=members, latency=latency)


def _trials_in(task: Task) -> int:
    return 1 + sum(map(_trials_in, task.parts)) + task.to_come if isinstance(task, Join) else 1
