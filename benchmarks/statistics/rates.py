"""Widths and error rates over many studies, at a fixed number of fits and under the stopping rule."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from benchmarks.statistics.learners import PAIRS
from benchmarks.statistics.studies import FOLDS, Case, Study
from evolab.stats.comparison import Comparison, compare
from evolab.stats.intervals import estimate
from evolab.stats.outlook import Outlook
from evolab.study.protocols.kinds import MOST_ROUNDS

MOST = {"folds": MOST_ROUNDS["repeats"], "seeds": MOST_ROUNDS["seeds"], "draws": MOST_ROUNDS["draws"]}
UNTIL_DECIDED, FIRST_VERDICT = "until decided", "until the first verdict"


@dataclass(frozen=True)
class Row:
    """One pair of learners in one case, at some number of rounds or under a stopping rule."""

    case: Case
    rounds: int | str
    pair: tuple[str, str]
    gap: float
    width: float  # the mean half-width, over the one that would have covered the truth 95% of the time
    coverage: float
    false_alarms: float | None  # for twins, which are equally good
    decided: float


def compared(case: Case, study: Study, pair: tuple[str, str], metric: str, rounds: int) -> Comparison:
    design, results = study
    splits = rounds * FOLDS if case.scheme == "folds" else rounds
    return compare(design, results[pair[0]][:splits], results[pair[1]][:splits], metric)


def rows_of(case: Case, metric: str) -> tuple[list[Row], float]:
    """The rows, and the share of single learners' intervals that hold their true score."""
    most = MOST[case.scheme]
    found: dict[tuple[int | str, tuple[str, str]], list[Comparison]] = {}
    scores: dict[str, list] = {}
    for study in case.studies():
        for pair in PAIRS[case.lineup]:
            at = cache(partial(compared, case, study, pair, metric))
            ends: dict[int | str, Comparison] = {rounds: at(rounds) for rounds in case.rounds if rounds < most}
            if case.rounds[-1] == most:
                ends[UNTIL_DECIDED] = _stopped(at, case.rounds[0], most, lambda outlook: outlook.open)
                ends[FIRST_VERDICT] = _stopped(at, case.rounds[0], most, _has_no_verdict)
            for rounds, comparison in ends.items():
                found.setdefault((rounds, pair), []).append(comparison)
        splits = case.rounds[0] * (FOLDS if case.scheme == "folds" else 1)
        for name in PAIRS[case.lineup][1]:
            scores.setdefault(name, []).append(estimate(study[0], study[1][name][:splits], metric))

    rows = []
    for (rounds, pair), comparisons in found.items():
        # Where a rule stops depends on the result, so the truth is taken from a fixed number of rounds.
        unbiased = found[max(each for each in case.rounds if each < most), pair]
        twins = pair[1].startswith("twin")
        truth = 0.0 if twins else float(np.mean([each.difference for each in unbiased]))
        needed = np.quantile([abs(each.difference - truth) for each in comparisons], 0.95)
        width = np.mean([(each.high - each.low) / 2 for each in comparisons]) / max(needed, 1e-9)
        verdicts = np.array([each.verdict for each in comparisons])
        alarms = float(np.isin(verdicts, ["better", "worse"]).mean()) if twins else None
        coverage = float(np.mean([each.low <= truth <= each.high for each in comparisons]))
        rows.append(Row(case, rounds, pair, truth, float(width), coverage, alarms, np.mean(verdicts != "undecided")))
    truths = {name: np.mean([each.mean for each in own]) for name, own in scores.items()}
    return rows, min(np.mean([each.low <= truths[name] <= each.high for each in own]) for name, own in scores.items())


def _has_no_verdict(outlook: Outlook) -> bool:
    return outlook.comparison.verdict == "undecided" and outlook.rounds < outlook.most


def _stopped(at: Callable[[int], Comparison], rounds: int, most: int, goes_on: Callable[[Outlook], bool]) -> Comparison:
    while goes_on(outlook := Outlook(at(rounds), rounds, most)):
        rounds = outlook.next_rounds
    return outlook.comparison
