from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics as reference

from evolab.errors import InputError
from evolab.stats.design import Design
from evolab.stats.intervals import estimate
from evolab.stats.metrics import METRICS, confusion, per_class, reliability, scores
from evolab.stats.outcomes import SET_METRICS, Outcomes

BY_IMAGE = [metric for metric in METRICS if metric not in SET_METRICS]
UNRECORDED = dict.fromkeys(SET_METRICS, np.nan)
CLASSES = 8
ROWS = np.arange(90)
LABELS = np.repeat(np.arange(7), [40, 20, 12, 8, 6, 3, 1])  # the last class has no image


def guesses(seed, runs=1):
    logits = np.random.default_rng(seed).normal(size=(runs, len(ROWS), CLASSES)) + 1.5 * np.eye(CLASSES)[LABELS]
    return np.exp(logits) / np.exp(logits).sum(axis=2, keepdims=True)


def design_of(tests, fixed):
    return Design("seeds" if fixed else "folds", LABELS, ROWS, CLASSES, tuple(tests), (60,) * len(tests))


def plain_scores(probabilities):
    predicted, every = probabilities.argmax(axis=1), np.arange(CLASSES)
    precision, recall, f1, _ = reference.precision_recall_fscore_support(
        LABELS, predicted, labels=np.unique(LABELS), average="macro", zero_division=0
    )
    confidence = np.rint(probabilities.max(axis=1) * 255) / 255
    bins = np.minimum(np.floor(confidence * 10 + 1e-9), 9)
    return {
        "accuracy": reference.accuracy_score(LABELS, predicted),
        "balanced_accuracy": recall,
        "top5": reference.top_k_accuracy_score(LABELS, probabilities, k=5, labels=every),
        "log_loss": reference.log_loss(LABELS, probabilities, labels=every),
        "macro_precision": precision,
        "macro_recall": recall,
        "macro_f1": f1,
        "calibration_error": sum(abs((confidence - (predicted == LABELS))[bins == b].sum()) for b in range(10)) / 90,
    } | UNRECORDED


def test_seeds_and_runs_are_scored_apart_and_averaged():
    seeds = [guesses(seed, runs=2) for seed in range(3)]
    plain = [plain_scores(run) for runs in seeds for run in runs]
    found = scores(design_of([ROWS] * 3, fixed=True), [Outcomes.of(runs, LABELS) for runs in seeds])
    assert found == pytest.approx(
        {name: np.mean([one[name] for one in plain]) for name in plain[0]}, rel=2e-4, nan_ok=True
    )


def test_rows_that_are_weighted_to_the_data_s_classes_score_as_that_many_copies():
    copies, probabilities = np.array([1, 1, 2, 3, 3, 5, 9, 0]), guesses(0, runs=2)
    sizes, copied = copies * np.bincount(LABELS, minlength=CLASSES), np.repeat(ROWS, copies[LABELS])
    weighted = replace(design_of([ROWS], fixed=True), class_sizes=sizes), [Outcomes.of(probabilities, LABELS)]
    repeated = design_of([copied], fixed=True), [Outcomes.of(probabilities[:, copied], LABELS[copied])]
    assert scores(*weighted) == pytest.approx(scores(*repeated), nan_ok=True)
    np.testing.assert_allclose(per_class(*weighted), per_class(*repeated))
    np.testing.assert_allclose(reliability(*weighted), reliability(*repeated))
    for metric in BY_IMAGE:  # a row and its copies are one unit, so they vary alike too
        assert vars(estimate(*weighted, metric)) == pytest.approx(vars(estimate(*repeated, metric)))


def test_folds_that_lack_classes_score_as_their_joined_predictions():
    probabilities, folds = guesses(0), [ROWS[start::4] for start in range(4)] * 2
    design = design_of(folds, fixed=False)
    results = [Outcomes.of(probabilities[:, fold], LABELS[fold]) for fold in folds]
    predicted, every = probabilities[0].argmax(axis=1), np.arange(CLASSES)

    assert scores(design, results) == pytest.approx(plain_scores(probabilities[0]), rel=2e-4, nan_ok=True)
    np.testing.assert_allclose(confusion(design, results), reference.confusion_matrix(LABELS, predicted, labels=every))
    expected = reference.precision_recall_fscore_support(LABELS, predicted, labels=every, zero_division=0)
    np.testing.assert_allclose(per_class(design, results), expected)


@pytest.mark.parametrize("metric", BY_IMAGE)
@pytest.mark.parametrize("tests", [[ROWS] * 3, [ROWS[::2], ROWS[1::2]], [np.array([0, 0, 50, 89])], [ROWS[:1]]])
def test_an_interval_surrounds_the_score(metric, tests):
    design = design_of(tests, fixed=len(tests) == 3)
    results = [Outcomes.of(guesses(seed, 2)[:, test], LABELS[test]) for seed, test in enumerate(tests)]
    interval = estimate(design, results, metric)
    assert interval.mean == scores(design, results)[metric]
    assert 0 <= interval.low <= interval.mean <= interval.high
    assert interval.low < interval.high


def test_reliability_lists_only_bins_that_hold_images():
    labels, probabilities = np.array([0, 1, 0, 0]), np.array([[[0.6, 0.4], [0.6, 0.4], [0.6, 0.4], [1, 0]]])
    design = Design("seeds", labels, np.arange(4), 2, (np.arange(4),), (4,))
    curve = reliability(design, [Outcomes.of(probabilities, labels)])
    np.testing.assert_allclose(curve, [[0.6, 1], [2 / 3, 1], [0.75, 0.25]])


def test_a_tie_gives_the_top_rank_to_the_predicted_class_only():
    outcomes = Outcomes.of(np.full((1, 300, 300), 1 / 300), np.arange(300))
    assert not outcomes.predicted.any()
    np.testing.assert_array_equal(outcomes.rank[0], np.arange(300).clip(max=255))


def test_a_zero_probability_costs_a_finite_loss():
    outcomes = Outcomes.of(np.array([[[1.0, 0.0], [1.0, 0.0]]]), np.array([0, 1]))
    np.testing.assert_allclose(outcomes.loss[0], [0, 16.12], atol=0.01)


def test_nan_probabilities_and_outcomes_of_other_splits_are_refused():
    with pytest.raises(InputError, match="NaN"):
        Outcomes.of(guesses(0) * np.nan, LABELS)
    with pytest.raises(InputError, match="Splits of"):
        scores(design_of([ROWS[:10]], fixed=True), [Outcomes.of(guesses(0), LABELS)])
