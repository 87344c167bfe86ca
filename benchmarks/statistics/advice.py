"""Does the advice on an undecided question come true? It is followed, with further fits and further images."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from benchmarks.statistics.learners import PAIRS
from benchmarks.statistics.rates import MOST, compared
from benchmarks.statistics.studies import Case, Study, cross_validate
from evolab.stats.outlook import Outlook

SPARE = 30  # times the images of a study, which are at hand for following its advice


def followed(case: Case, metric: str, count: int) -> Iterator[tuple[str, bool | None]]:
    """For each undecided comparison, what was advised and whether that decided it; None if it could not be tried."""
    rounds, most = case.rounds[0], MOST[case.scheme]
    rng = np.random.default_rng(2)
    larger = replace(case, images=SPARE * case.images, rounds=(most,), count=count)
    supplies = (_shuffled(larger, rng) for _ in range(count)) if case.scheme == "folds" else larger.studies()
    for supply in supplies:
        first = _study(case, supply, case.images, rounds)
        for pair in PAIRS[case.lineup]:
            comparison = compared(case, first, pair, metric, rounds)
            if comparison.verdict != "undecided":
                continue
            remedy = Outlook(comparison, rounds, most).remedy()
            if remedy is None or remedy.images > SPARE:
                yield "images", None
                continue
            later = _study(case, supply, round(remedy.images * case.images), remedy.rounds)
            verdict = compared(case, later, pair, metric, remedy.rounds).verdict
            yield "images" if remedy.images > 1 else "fits", verdict != "undecided"


def _shuffled(case: Case, rng: np.random.Generator) -> tuple:
    order = rng.permutation(case.images)
    return (*(array[order] for array in case.population.cut(case.images, rng)), int(rng.integers(2**31)))


def _study(case: Case, supply: tuple, images: int, rounds: int) -> Study:
    """On the first `images`, so that a larger study holds the smaller one."""
    if case.scheme == "folds":
        *arrays, seed = supply
        return cross_validate(*(array[:images] for array in arrays), case.lineup, rounds, np.random.default_rng(seed))
    design, results = supply
    kept = {name: [outcomes.where(slice(images)) for outcomes in own[:rounds]] for name, own in results.items()}
    return replace(design.first(rounds), tests=(np.arange(images),) * rounds), kept
