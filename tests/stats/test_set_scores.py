from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn.metrics import roc_auc_score

from evolab.errors import InputError
from evolab.report.record import _packed
from evolab.stats.comparison import compare
from evolab.stats.contributions import contributions
from evolab.stats.design import Design
from evolab.stats.intervals import estimate
from evolab.stats.metrics import scores
from evolab.stats.outcomes import SET_METRICS
from evolab.stats.set_scores import full_outcomes
from evolab.stats.temperature import cross_validated_losses
from tests.stats.set_simulation import error_rates

ROWS = np.arange(300)
LABELS = np.random.default_rng(0).choice(4, len(ROWS), p=[0.5, 0.3, 0.15, 0.05])


def guesses(seed, labels=LABELS, skill=1.5, sharpness=3):
    classes = labels.max() + 1
    logits = np.random.default_rng(seed).normal(size=(len(labels), classes)) + skill * np.eye(classes)[labels]
    return softmax(sharpness * logits, axis=1)


def design_of(tests, scheme="seeds", labels=LABELS):
    return Design(scheme, labels, np.arange(len(labels)), labels.max() + 1, tuple(tests), (60,) * len(tests))


def area(probabilities, rows, labels=LABELS, weights=None):
    columns = range(probabilities.shape[1])
    return np.mean([roc_auc_score(labels[rows] == k, probabilities[rows, k], sample_weight=weights) for k in columns])


@pytest.mark.parametrize("class_sizes", [None, np.array([1, 5, 2, 9])])
@pytest.mark.parametrize("digits", [1, 9])
@pytest.mark.parametrize("classes", [2, 4])
def test_roc_auc_is_that_of_scikit_learn_with_ties_and_weights(classes, digits, class_sizes):
    labels = LABELS % classes
    design, found = replace(design_of([ROWS], labels=labels), class_sizes=class_sizes), guesses(1, labels).round(digits)
    expected = area(found, ROWS, labels, design.weights)
    if classes == 2:
        expected = roc_auc_score(labels, found[:, 1], sample_weight=design.weights)
    assert scores(design, full_outcomes(design, [found[None]], [ROWS]))["roc_auc"] == pytest.approx(expected)


def test_an_image_s_part_in_roc_auc_is_what_leaving_it_out_changes():
    labels = LABELS % 2
    design, found = design_of([ROWS], labels=labels), guesses(1, labels)
    parts = contributions(design, full_outcomes(design, [found[None]], [ROWS]), "roc_auc")
    changes = [parts.value - area(found, np.delete(ROWS, row), labels) for row in range(20)]
    np.testing.assert_allclose(parts.cells[:20], changes, rtol=0.1, atol=5e-5)


def test_calibrated_log_loss_is_near_the_least_at_any_temperature_of_the_learner():
    logits, design = np.log(guesses(1)), design_of([ROWS])
    least = minimize_scalar(lambda s: -log_softmax(s * logits, axis=1)[ROWS, LABELS].mean(), bounds=(0.1, 2)).fun
    found = [
        scores(design, full_outcomes(design, [guesses(1, sharpness=sharpness)[None]], [ROWS]))["calibrated_log_loss"]
        for sharpness in (0.1, 3, 8)
    ]
    assert least < min(found) <= max(found) < least + 0.01
    assert np.ptp(found) < 1e-3


def test_no_label_of_a_group_moves_the_temperature_at_which_the_group_is_scored():
    units, found, other = ROWS // 50, guesses(1), LABELS.copy()
    other[1:50] = found[1:50].argmin(axis=1)
    before, after = (cross_validated_losses(found, labels, np.ones(300), units) for labels in (LABELS, other))
    assert after[0] == pytest.approx(before[0], rel=1e-9)
    assert np.abs(after[50:] - before[50:]).mean() > 0.1


def test_rows_that_are_left_out_take_no_part():
    kept, found = ROWS % 3 > 0, guesses(1)
    design = design_of([ROWS[kept]])
    (whole,) = full_outcomes(design, [found[None]], [ROWS])
    assert scores(design, [whole.where(kept)]) == scores(
        design, full_outcomes(design, [found[None, kept]], [ROWS[kept]])
    )


@pytest.mark.parametrize("metric", SET_METRICS)
def test_a_set_that_was_never_scored_has_no_score_instead_of_a_wrong_one(metric):
    (whole,) = full_outcomes(design_of([ROWS]), [guesses(1)[None]], [ROWS])
    with pytest.raises(InputError, match="not recorded"):
        estimate(design_of([ROWS[:200]]), [whole.where(slice(200))], metric)


@pytest.mark.parametrize(
    ("scheme", "tests"),
    [("draws", [ROWS, ROWS, ROWS[40:], ROWS[80:]]), ("folds", [ROWS[::2], ROWS[1::2]] * 2), ("seeds", [ROWS] * 4)],
)
def test_a_learner_with_further_rounds_is_exact_on_all_of_them_and_on_those_of_a_rival(scheme, tests):
    design, fits = design_of(tests, scheme), [guesses(seed) for seed in range(4)]
    own = [fit[None, test] for fit, test in zip(fits, tests, strict=True)]
    longer, shorter = (full_outcomes(design, own[:splits], tests, [2, 4]) for splits in (4, 2))
    expected = np.mean([area(fit, tests[-1]) for fit in fits])
    if scheme == "folds":
        expected = roc_auc_score(LABELS[design.rows], np.concatenate(own, axis=1)[0], multi_class="ovr")
    assert scores(design, longer)["roc_auc"] == pytest.approx(expected)
    assert [compare(design, longer, shorter, metric).difference for metric in SET_METRICS] == [0, 0]


@pytest.mark.parametrize("metric", SET_METRICS)
@pytest.mark.parametrize("found", [np.eye(4)[LABELS], np.full((300, 4), 0.25), np.eye(4)[(LABELS + 1) % 4]])
def test_a_perfect_a_blind_and_an_always_wrong_learner_have_intervals(metric, found):
    design = design_of([ROWS])
    interval = estimate(design, full_outcomes(design, [found[None]], [ROWS]), metric)
    assert 0 <= interval.low <= interval.mean <= interval.high < 17
    assert interval.low < interval.high


def test_one_tested_class_has_no_roc_auc():
    rows = ROWS[LABELS == 0]
    found = scores(design_of([rows]), full_outcomes(design_of([rows]), [guesses(1)[None, rows]], [rows]))
    assert (np.isnan(found["roc_auc"]), np.isfinite(found["calibrated_log_loss"])) == (True, True)


def test_a_hundred_classes_add_under_two_bytes_an_image():
    rows = np.arange(10_000)
    labels = rows % 100
    (own,) = full_outcomes(design_of([rows], labels=labels), [guesses(1, labels, skill=3)[None]], [rows])
    assert len(_packed({"set_losses": own.set_losses, "set_parts": own.set_parts})) < 2 * len(rows)


@pytest.mark.parametrize("scheme", ["seeds", "draws", "folds"])
def test_intervals_cover_and_twins_are_rarely_called_different(scheme):
    for coverage, gap_coverage, false_alarms, power in error_rates(scheme, 2, 600, studies=60).values():
        assert min(coverage, gap_coverage) >= 0.88
        assert false_alarms <= 0.1
        assert power > 0.4
