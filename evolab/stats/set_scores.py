"""Scores in which an image's part depends on the other test images: calibrated log loss and ROC AUC.

They need every class's probability, which is too much for a report to keep. So they are worked out once for each set of
rows on which a learner is scored, and `Outcomes` keeps each exact score with a byte for each image's part in it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from evolab.stats.design import Design
from evolab.stats.outcomes import SET_METRICS, Outcomes
from evolab.stats.roc import misranked
from evolab.stats.temperature import cross_validated_losses

FINENESS = 10  # a large part is kept to within 5%, which only an interval's width sees, and barely


def full_outcomes(
    design: Design, probabilities: Sequence[np.ndarray], tests: Sequence[np.ndarray], rivals: Iterable[int] = ()
) -> list[Outcomes]:
    """One learner's outcomes, from its probabilities (runs, rows, classes) for each of the first `tests`.

    Those may hold rows that the design leaves out. A rival that ran fewer splits meets the learner on these alone, so
    `rivals` gives the numbers of splits that the others ran.
    """
    results = [Outcomes.of(own, design.labels[test]) for own, test in zip(probabilities, tests, strict=False)]
    designs = [design.first(splits) for splits in sorted({min(len(results), n) for n in (*rivals, len(results))})]
    sets = {each.rows.tobytes(): each for each in designs}.values()  # further seeds leave the rows as they are
    shapes = [(*own.predicted.shape, len(sets), len(SET_METRICS)) for own in results]
    losses = [np.full(shape, np.nan, np.float32) for shape in shapes]
    parts = [np.zeros(shape, np.int8) for shape in shapes]
    for place, each in enumerate(sets):
        splits = range(len(each.tests))
        kept = [np.isin(tests[split], each.rows) for split in splits]
        for joined in [[split] for split in splits] if design.fixed else [list(splits)]:  # as `Design.pooled` does
            cuts = np.cumsum([kept[split].sum() for split in joined])[:-1]
            for run in range(len(probabilities[0])):
                loss, coded = _measured(each, np.concatenate([probabilities[s][run, kept[s]] for s in joined]))
                for split, own in zip(joined, np.split(coded, cuts), strict=True):
                    losses[split][run, kept[split], place], parts[split][run, kept[split], place] = loss, own
    return [replace(own, set_losses=losses[split], set_parts=parts[split]) for split, own in enumerate(results)]


def set_score(pooled: Outcomes, metric: str) -> tuple[np.ndarray, np.ndarray]:
    """Each replica's score, and each row's part in it up to a constant. Both are NaN if these rows have no score."""
    losses, parts = (array[..., SET_METRICS.index(metric)] for array in (pooled.set_losses, pooled.set_parts))
    whole = np.flatnonzero(np.isfinite(losses).all(axis=(0, 1)))
    if not len(whole):
        return np.full(len(losses), np.nan), np.full(losses.shape[:2], np.nan)
    loss = losses[:, 0, whole[0]].astype(np.float64)
    by_row = loss[:, None] * np.sinh(parts[..., whole[0]] / FINENESS)
    return (1 - loss, -by_row) if metric == "roc_auc" else (loss, by_row)


def _measured(design: Design, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One replica's loss (metrics,) on the design's rows, and their coded parts (rows, metrics)."""
    calibrated = cross_validated_losses(probabilities, design.truth, design.weights, design.unit_index)
    ranked = misranked(probabilities, design.truth, design.weights)
    losses = np.array([np.average(calibrated, weights=design.weights), design.balanced_weights @ ranked]).clip(min=0)
    relative = np.divide(np.c_[calibrated, ranked], losses, out=np.zeros((len(ranked), 2)), where=losses > 0)
    return losses, np.rint(FINENESS * np.arcsinh(relative)).clip(-127, 127).astype(np.int8)
