"""An ensemble's trial, computed from the trials of its members."""

from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from evolab.data.balancing import score_of
from evolab.study.definition.specs import shell
from evolab.study.executors.clock import working_time
from evolab.study.trial import Task, Trial, TrialData


@dataclass(frozen=True, eq=False)
class Join(Task):
    """An ensemble's task, which is computed from the trials of its `parts`."""

    fits: tuple[Any, ...] = ()
    parts: tuple[Task, ...] = ()  # one a fit; it predicts the test rows if it votes, and then its held-out rows


def run_join(data: TrialData, join: Join, trials: list[Trial]) -> Trial:
    """Learn the ensemble's weights and combine its votes. `trials` are those of `join.parts`."""
    from threadpoolctl import threadpool_limits

    from evolab.nets.size import Size

    start = working_time()
    ensemble, tested = shell(join.spec), len(join.test)
    answers = [(fit.votes, trial.probabilities) for fit, trial in zip(join.fits, trials, strict=True)]
    held_out = [rows[tested:] if voting else rows for voting, rows in answers]
    votes = np.stack([rows[:tested] for voting, rows in answers if voting])
    with threadpool_limits(1):
        sizes = [Size(*trial.size) for trial in trials]
        ensemble.assemble(list(join.fits), held_out, sizes, data.labels[join.train], join.seed, join.metric)
        probabilities = ensemble.combine(votes, ensemble.weights_).astype(np.float32)
    tables = {}
    if join.watched:
        truth = data.labels[join.test]
        described = ensemble.describe(votes, lambda predicted: score_of(predicted.argmax(axis=1), truth, join.metric))
        tables = (described or trials[0].tables) | ensemble.tables_
    return Trial(probabilities, astuple(ensemble.size_), tables, seconds=working_time() - start)
